source("common.R")
library(brglm2)
wine <- dataset("wine", "rating")
out <- list()
m <- brmultinom(rating ~ temp + contact, data = wine, type = "AS_mean", epsilon = 1e-12, maxit = 1000)
out$multinomial <- list(estimate = c(coef(m)), std_error = c(summary(m)$standard.errors))
m <- bracl(rating ~ temp + contact, data = wine, parallel = TRUE, type = "AS_mean", epsilon = 1e-12, maxit = 1000)
out$adjacent <- result(coef(m), vcov(m), NA, c(5, 6, 1:4), rep(c(-1, 1), c(2, 4)))

# With two levels the cumulative model is binary regression, where links other than logit tell
# the adjusted scores from the Jeffreys penalty.
for (link in c("logit", "probit", "cloglog", "cauchit")) {
  m <- glm(I(rating <= 2) ~ temp + contact, binomial(link), wine, method = "brglmFit", type = "AS_mean", epsilon = 1e-12, maxit = 1000)
  out[[link]] <- result(coef(m), vcov(m), NA, c(2, 3, 1), c(-1, -1, 1))
}
store(out, "brglm2", "brglm2")
