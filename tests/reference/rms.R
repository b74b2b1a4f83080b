source("common.R")
suppressMessages(library(rms))
out <- list()
m <- orm(wage ~ education + experience + gender, dataset("wages"), eps = 1e-12, gradtol = 1e-9)
k <- m$non.slopes
out$orm <- result(coef(m), vcov(m, intercepts = "all"), -m$deviance[2] / 2, c(k + 1:3, 1:k), rep(c(1, -1), c(3, k)))
out$ranks <- as.list(lrm(poverty ~ country + gender, dataset("wvs", "poverty"))$stats[c("C", "Dxy", "Gamma", "Tau-a", "R2")])
store(out, "rms", "rms")
