source("common.R")
suppressMessages({library(ordinal); library(VGAM); library(splines)})
wvs <- dataset("wvs", "poverty"); bfi <- na.omit(dataset("bfi", "N1")); soup <- dataset("soup", "SURENESS")
housing <- dataset("housing", "Sat"); brfss <- dataset("brfss", "GenHealth")
tight <- clm.control(gradTol = 1e-9, relTol = 1e-10, maxIter = 500)
out <- list()

# clm puts thresholds first; jaxord puts slopes, then scale, then thresholds.
from_clm <- function(m) {
  k <- length(m$alpha)
  result(coef(m), vcov(m), logLik(m), c(seq_along(coef(m))[-(1:k)], 1:k))
}
f <- poverty ~ religion + degree + country + age + gender
for (link in c("logit", "probit", "cloglog", "loglog")) out[[link]] <- from_clm(clm(f, data = wvs, link = link, control = tight))
out$splines <- from_clm(clm(poverty ~ bs(age, df = 5) + country * gender, data = wvs, control = tight))
out$offset <- from_clm(clm(poverty ~ age + gender + offset(shift), data = wvs, control = tight))
out$counts <- from_clm(clm(Sat ~ Infl + Type + Cont, weights = Freq, data = housing, control = tight))
out$scale <- from_clm(clm(N1 ~ N2 + E1 + age, scale = ~ N2 + gender, data = bfi, control = tight))
out$brfss <- from_clm(clm(GenHealth ~ BMI + Sex + Race + AgeCategory + Smoking + PhysicalActivity, data = brfss, control = tight))
for (structure in c("equidistant", "symmetric")) {
  m <- clm(N1 ~ N2 + E1 + age, data = bfi, threshold = structure, control = tight)
  k <- ncol(m$tJac)
  map <- rbind(cbind(matrix(0, 3, k), diag(3)), cbind(m$tJac, matrix(0, 5, 3)))
  out[[structure]] <- result(drop(map %*% coef(m)), map %*% vcov(m) %*% t(map), logLik(m))
}
m <- clm(N1 ~ N2 + age, nominal = ~ gender + E1, data = bfi, control = tight)
out$partial <- result(coef(m), vcov(m), logLik(m), c(16, 17, 6:15, 1:5), rep(c(1, -1, 1), c(2, 10, 5)))

# clm stands in 1e5 for infinity, which the Cauchy's tails notice, so cauchit comes from vglm.
fine <- vglm.control(epsilon = 1e-13, maxit = 500)
from_vglm <- function(m, k, sign) {
  p <- length(coef(m)) - k
  result(coef(m), vcov(m), logLik(m), c(k + seq_len(p), 1:k), rep(sign, c(p, k)))
}
out$cauchit <- from_vglm(vglm(f, cumulative("cauchitlink", parallel = TRUE), wvs, control = fine), 2, c(-1, 1))
m <- vglm(f, multinomial(refLevel = 2), wvs, control = fine)
out$multinomial <- result(coef(m), vcov(m), logLik(m))
g <- N1 ~ N2 + E1 + age + gender
out$adjacent <- from_vglm(vglm(g, acat(parallel = TRUE), bfi, control = fine), 5, c(1, -1))
out$adjacent_partial <- from_vglm(vglm(g, acat(parallel = FALSE ~ 1 + gender), bfi, control = fine), 5, c(1, -1))

# With the logit link, a binary fit to the stacked stages gives the observed information too.
stacked <- function(at_risk) do.call(rbind, lapply(1:5, function(k) {
  rows <- bfi[at_risk(as.integer(bfi$N1), k), ]
  transform(rows, stage = factor(k, 1:5), above = as.integer(N1) > k)
}))
for (against in c("lower", "higher")) {
  long <- stacked(if (against == "lower") function(y, k) y <= k + 1 else function(y, k) y >= k)
  m <- glm(above ~ 0 + stage + N2 + E1 + age + gender, binomial, long, control = glm.control(1e-14, 100))
  m <- update(m, start = coef(m))
  out[[against]] <- from_vglm(m, 5, c(1, -1))
}

m <- glm(!above ~ 0 + stage + N2 + E1 + age + gender, binomial("cloglog"), long, control = glm.control(1e-15, 200))
out$higher_cloglog <- from_vglm(m, 5, c(-1, 1))

set.seed(1)
m <- rrvglm(g, multinomial(refLevel = 1), bfi, Rank = 1, Index.corner = 5, epsilon = 1e-12, maxit = 500)
parts <- Coef(m)
out$stereotype <- list(estimate = unname(c(parts@C, parts@A[1:4], parts@B1)), loglik = logLik(m))

m <- clmm(SURENESS ~ PROD + DAY + (1 | RESP), data = transform(soup, RESP = factor(RESP)), nAGQ = 11,
          control = clmm.control(gradTol = 1e-8, rel.tol = 1e-14))
sd <- sqrt(VarCorr(m)$RESP[1])
out$random_intercept <- result(c(coef(m), sd), vcov(m), logLik(m), c(6, 7, 1:5, 8))
out$random_intercept$modes <- head(ranef(m)$RESP[, 1])
out$laplace <- list(loglik = as.numeric(logLik(update(m, nAGQ = 1))))
store(out, "models", c("ordinal", "VGAM"))
