source("common.R")
suppressMessages({library(survey); library(ordinal)})
wvs <- dataset("wvs", "poverty"); nhanes <- dataset("nhanes", "HUQ010"); recs <- dataset("recs", "YearMade")
tight <- list(reltol = 1e-15, maxit = 5000)
out <- list()

# A binary outcome gives svyglm's exact derivatives, so it pins each design's variance closely.
binary <- function(design) {
  m <- svyglm(I(poverty > 1) ~ age + gender, design, family = quasibinomial, control = glm.control(1e-14, 100))
  c(result(coef(m), vcov(m), NA, c(2, 3, 1), c(1, 1, -1)), df = degf(design))
}
stratified <- svydesign(~psu, strata = ~stratum, weights = ~weight, nest = TRUE, data = wvs)
out$stratified <- binary(stratified)
out$weights_only <- binary(svydesign(~1, weights = ~weight, data = wvs))
out$strata_only <- binary(svydesign(~1, strata = ~stratum, weights = ~weight, data = wvs))
out$fpc <- binary(svydesign(~psu, strata = ~stratum, weights = ~weight, fpc = ~psus, nest = TRUE, data = wvs))
out$two_stage <- binary(svydesign(~ psu + household, strata = ~stratum, weights = ~weight, fpc = ~ psus + households, nest = TRUE, data = wvs))
out$domain <- binary(subset(stratified, age > 40 & cluster != 3))
lonely <- svydesign(~psu, strata = ~stratum, weights = ~weight, nest = TRUE, data = subset(wvs, stratum > 0 | psu == 0))
for (choice in c("adjust", "certainty", "average")) {
  options(survey.lonely.psu = choice)
  out[[choice]] <- binary(lonely)
}
out$jkn <- binary(as.svrepdesign(stratified, "JKn", mse = TRUE))

m <- svyglm(I(poverty > 1) ~ age + gender + country, stratified, family = quasibinomial, control = glm.control(1e-14, 100))
out$wald_country <- drop(regTermTest(m, ~country)$Ftest) * 3
test <- regTermTest(m, ~country, method = "LRT")
out$rao_scott_country <- test$chisq / sum(test$lambda)
out$rank_test <- drop(svyranktest(age ~ poverty, stratified, test = "KruskalWallis")$p.value)
# R's ranks of tied values depend on the order of the rows, so these have no ties.
few <- subset(update(stratified, untied = shift + seq_along(shift) / 1e5), age > 60)
out$table_one <- unname(c(
  svyranktest(untied ~ poverty, few, test = "KruskalWallis")$p.value,
  svychisq(~ religion + poverty, few)$p.value, svychisq(~ third + poverty, update(few, third = household %% 3))$p.value
))
out$percent <- unname(100 * coef(svymean(~poverty, stratified)))

# svyolr's Hessian is numerical, so it is near only if the predictors are of ordinary size.
adults <- subset(svydesign(~SDMVPSU, strata = ~SDMVSTRA, weights = ~WTINT2YR, nest = TRUE, data = nhanes), RIDAGEYR >= 18)
m <- svyolr(HUQ010 ~ I(RIDAGEYR / 50) + factor(RIAGENDR) + factor(RIDRETH3), adults, control = tight)
out$nhanes <- c(result(coef(m), vcov(m)), df = degf(adults))

replicated <- svrepdesign(weights = ~NWEIGHT, repweights = "BRRWT[0-9]+", type = "Fay", rho = 0.5, mse = TRUE, data = recs)
refit <- function(w, data) {
  data$w <- w / mean(w)
  coef(clm(YearMade ~ size + Region + MSAStatus, weights = w, data = data, control = clm.control(gradTol = 1e-9)))
}
m <- withReplicates(replicated, refit)
out$recs <- result(coef(m), vcov(m), NA, c(8:13, 1:7))
store(out, "surveys", c("survey", "ordinal"))
