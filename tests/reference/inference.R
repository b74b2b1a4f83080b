source("common.R")
suppressMessages({library(ordinal); library(marginaleffects); library(sandwich); library(splines)})
wvs <- dataset("wvs", "poverty"); bfi <- dataset("bfi", "N1")
tight <- clm.control(gradTol = 1e-9, relTol = 1e-10, maxIter = 500)
out <- list()

m <- clm(poverty ~ religion + degree + country + age + gender, data = wvs, control = tight)
out$drop1 <- drop1(m, test = "Chisq")$LRT[-1]
out$profile <- unname(confint(profile(m, nsteps = 40, control = tight)))
free <- clm(poverty ~ 1, nominal = ~ religion + degree + country + age + gender, data = wvs, control = tight)
out$parallel_lr <- 2 * as.numeric(logLik(free) - logLik(m))
# clm lists the two cutpoints of each column together, with the thresholds first.
equal <- kronecker(diag(length(coef(free)) / 2)[-1, ], t(c(1, -1)))
gaps <- equal %*% coef(free)
out$parallel_wald <- drop(t(gaps) %*% solve(equal %*% vcov(free) %*% t(equal), gaps))

loglik <- function(f) as.numeric(logLik(clm(f, data = wvs, control = tight)))
main <- loglik(poverty ~ country + age)
out$type_two <- 2 * c(main - loglik(poverty ~ age), main - loglik(poverty ~ country), loglik(poverty ~ country * age) - main)

binary <- glm(I(poverty > 1) ~ age + gender, binomial, wvs, control = glm.control(1e-14, 100))
binary <- update(binary, start = coef(binary))
order <- c(2, 3, 1)
out$robust <- unname(sqrt(diag(vcovCL(binary, type = "HC0")))[order])
out$cluster <- unname(sqrt(diag(vcovCL(binary, cluster = ~cluster, type = "HC0")))[order])
out$binary <- lapply(list(leverage = hatvalues(binary), cooks_distance = cooks.distance(binary),
                          pearson = residuals(binary, "pearson"), deviance = residuals(binary)), function(v) unname(head(v)))

# The grouped tests, from their definitions in Fagerland and Hosmer (2013, 2016).
p <- predict(m, wvs[names(wvs) != "poverty"])$fit
score <- round(drop(p %*% 0:2), 11)
chi2 <- function(group) { expected <- rowsum(p, group); sum((table(group, wvs$poverty) - expected)^2 / expected) }
wvs$decile <- cut(score, c(-Inf, quantile(score, 1:9 / 10, type = 1), Inf))
out$hosmer_lemeshow <- chi2(wvs$decile)
out$lipsitz <- 2 * as.numeric(logLik(update(m, . ~ . + decile)) - logLik(m))
pattern <- interaction(wvs[c("religion", "degree", "country", "gender")], drop = TRUE)
out$pulkstenis_robinson <- chi2(interaction(pattern, score > ave(score, pattern, FUN = function(s) quantile(s, 0.5, type = 1)), drop = TRUE))

curved <- clm(poverty ~ age + I(age^2) + gender + country + age:gender, data = wvs, control = tight)
options(marginaleffects_numDeriv = list(method = "Richardson"))
pick <- function(r, ...) { r <- as.data.frame(r); r <- r[do.call(base::order, unname(r[c(..., "group")])), ]; list(estimate = r$estimate, std_error = r$std.error) }
out$slopes <- pick(avg_slopes(curved, eps = 1e-2), "term", "contrast")
out$by <- pick(avg_predictions(curved, by = c("group", "gender")), "gender")
out$at <- pick(avg_predictions(curved, variables = list(age = c(30, 60))), "age")
out$step <- pick(avg_comparisons(curved, variables = list(age = 10)))
out$ratio <- pick(avg_comparisons(curved, variables = "gender", comparison = "ratioavg"))

out$kruskal <- kruskal.test(age ~ poverty, wvs)$p.value
out$chi_squared <- chisq.test(wvs$degree, wvs$poverty)$p.value

# Five completed data sets, made by a rule that the test repeats.
fits <- lapply(1:5, function(k) {
  data <- bfi[!is.na(bfi$N1), ]
  data$education <- ifelse(is.na(data$education), (seq_len(nrow(data)) * k) %% 5 + 1, data$education)
  clm(N1 ~ education + age, data = data, control = tight)
})
pooled <- mice::pool.scalar(sapply(fits, function(f) coef(f)["education"]), sapply(fits, function(f) vcov(f)["education", "education"]),
                            n = nobs(fits[[1]]), k = 7)
out$pooled <- list(estimate = pooled$qbar, std_error = sqrt(pooled$t), df = pooled$df)
store(out, "inference", c("ordinal", "marginaleffects", "sandwich", "mice"))
