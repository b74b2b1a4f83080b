source("common.R")
suppressMessages(library(mlogit))
travel <- dataset("travel")
travel$choice <- travel$choice == "yes"
indexed <- function(data) dfidx(data, idx = c("individual", "mode"), choice = "choice")
long <- indexed(travel)
out <- list()
named <- function(m) list(estimate = as.list(coef(m)), std_error = as.list(sqrt(diag(vcov(m)))), loglik = as.numeric(logLik(m)))

m <- mlogit(choice ~ wait + gcost | income, long, reflevel = "car", tol = 1e-14, ftol = 1e-15)
out$conditional <- named(m)
out$shares_dearer_air <- as.list(colMeans(predict(m, indexed(transform(travel, gcost = gcost * ifelse(mode == "air", 1.2, 1))))))
ragged <- indexed(subset(travel, choice | (individual + as.integer(mode)) %% 5 > 0))
out$ragged <- named(mlogit(choice ~ wait + gcost, ragged, reflevel = "car", tol = 1e-14, ftol = 1e-15))
out$nested <- named(mlogit(choice ~ wait + gcost, long, reflevel = "car", tol = 1e-14, ftol = 1e-15, steptol = 1e-15,
                           nests = list(public = c("train", "bus"), other = c("car", "air"))))
store(out, "choices", "mlogit")
