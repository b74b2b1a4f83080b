source("common.R")
suppressMessages({library(survey)})
out <- list()

# D1 on five completed data sets, made by a rule that the test repeats.
bfi <- dataset("bfi")
bfi <- head(bfi[complete.cases(bfi[c("N1", "E1")]), ], 900)
completed <- lapply(1:5, function(k) {
  lost <- is.na(bfi$education) | seq_len(nrow(bfi)) %% 3 == 0
  bfi$education <- ifelse(lost, (seq_len(nrow(bfi)) * k) %% 7 %% 5 + 1, bfi$education)
  bfi
})
fits <- function(f) mice::as.mira(lapply(completed, function(d) glm(f, binomial, d, control = glm.control(1e-14, 100))))
d1 <- mice::D1(fits(I(N1 > 3) ~ factor(education) + age), fits(I(N1 > 3) ~ age))$result
out$d1 <- list(statistic = d1[1], df = d1[2], df_denom = d1[3], p_value = d1[4])

wvs <- dataset("wvs")
wvs$high <- as.numeric(wvs$poverty > 1)
design <- svydesign(~psu, strata = ~stratum, weights = ~weight, data = wvs, nest = TRUE)
out$replicate_df <- degf(as.svrepdesign(design, type = "JKn"))
# With the group in the model, the mean prediction in a group is its observed mean.
by <- svyby(~high, ~gender, design, svymean)
out$by_gender <- list(estimate = unname(coef(by)), std_error = unname(SE(by)))

# The best fit whose cumulative curves do not cross, by R's own barrier method.
wages <- dataset("wages")
x <- cbind(1, wages$education / 10, wages$experience / 20)
y <- findInterval(wages$wage, c(6.3, 6.45, 12)) + 1
parts <- function(b) {
  below <- cbind(0, plogis(x %*% matrix(b, ncol(x))), 1)
  list(upper = below[cbind(seq_along(y), y + 1)], lower = below[cbind(seq_along(y), y)])
}
loss <- function(b) with(parts(b), -sum(log(upper - lower)))
slope <- function(b) with(parts(b), -c(crossprod(x, sapply(1:3, function(k) {
  ((y == k) * upper * (1 - upper) - (y == k + 1) * lower * (1 - lower)) / (upper - lower)
}))))
gaps <- kronecker(diff(diag(3)), unique(x))
best <- c(rbind(c(-1, 0, 1), 0, 0))
for (mu in 10^-(2:8)) {
  best <- constrOptim(best, loss, slope, gaps, 0, mu = mu, outer.eps = 1e-12, control = list(maxit = 5000, reltol = 1e-15))$par
}
out$not_crossing <- list(loglik = -loss(best), least_gap = min(gaps %*% best))

store(out, "answers", c("survey", "mice", "mitml"))
