# Time one peer: Rscript peers.R NAME DATA.csv FORMULA. Prints its seconds, answer and memory.
arguments <- commandArgs(TRUE)
invisible(Sys.setlocale("LC_COLLATE", "C"))
d <- data.table::fread(arguments[2], stringsAsFactors = TRUE, data.table = FALSE, na.strings = "")
f <- as.formula(arguments[3])
codes <- d$y
d$y <- ordered(d$y)
terms <- attr(terms(f), "term.labels")

# Each peer returns the function to time, which returns a number that jaxord must match.
with_errors <- function(fit) { vcov(fit); as.numeric(logLik(fit)) }
rms_fit <- function(fitter, ...) function() { fit <- fitter(f, d, ...); vcov(fit); -tail(fit$deviance, 1) / 2 }
clm_fit <- function(formula = f, ...) function() with_errors(ordinal::clm(formula, data = d, ...))
resampled <- function(fit) function() sd(replicate(100, fit(d[sample(nrow(d), replace = TRUE), ])))
nominal <- function(free) clm_fit(reformulate(c("1", setdiff(terms, free)), "y"), nominal = reformulate(free))

peers <- list(
  "rms::lrm" = function() rms_fit(rms::lrm),
  "rms::orm" = function() rms_fit(rms::orm),
  "rms::orm cauchit" = function() rms_fit(rms::orm, family = "cauchit"),
  "ordinal::clm" = function() clm_fit(),
  "ordinal::clm probit" = function() clm_fit(link = "probit"),
  "ordinal::clm cloglog" = function() clm_fit(link = "cloglog"),
  "ordinal::clm partial" = function() nominal(terms[1:2]),
  "ordinal::clm free" = function() nominal(terms),
  "ordinal::clm scale" = function() clm_fit(scale = ~ x1 + x3),
  "ordinal::clm equidistant" = function() clm_fit(threshold = "equidistant"),
  "stats::glm stages" = function() function() {
    rows <- rep(seq_len(nrow(d)), pmin(codes, max(codes) - 1))
    stage <- sequence(pmin(codes, max(codes) - 1))
    x <- cbind(model.matrix(~ 0 + factor(stage)), model.matrix(f, d)[rows, -1])
    -glm.fit(x, codes[rows] > stage, family = binomial())$deviance / 2
  },
  "nnet::multinom" = function() function() with_errors(nnet::multinom(f, d, trace = FALSE, Hess = TRUE)),
  "MASS::polr" = function() function() with_errors(MASS::polr(f, d, Hess = TRUE)),
  "brglm2::brmultinom" = function() function() coef(brmultinom(f, data = d, type = "AS_mean"))[1, 3],
  "brglm2::bracl" = function() function() -coef(bracl(f, data = d, parallel = TRUE, type = "AS_mean"))[["x1"]],
  "stats::glm.fit cutpoints" = function() function() {
    x <- model.matrix(f, d)
    sum(sapply(seq_len(max(codes) - 1), function(k) glm.fit(x, codes > k, family = binomial())$coefficients[2]))
  },
  "ordinal::drop1" = function() { fit <- clm(f, data = d); function() sum(drop1(fit, test = "Chisq")$LRT[-1]) },
  "ordinal::confint one slope" = function() { fit <- clm(f, data = d); function() confint(profile(fit, which.beta = 1))[1, 1] },
  "marginaleffects::avg_slopes" = function() {
    fit <- ordinal::clm(f, data = d)
    function() subset(as.data.frame(avg_slopes(fit)), term == "x1")$estimate[1]
  },
  "nnet::multinom 100 replicates" = function() resampled(function(rows) coef(nnet::multinom(f, rows, trace = FALSE))[1, 2]),
  "ordinal::clm 100 replicates" = function() resampled(function(rows) coef(clm(reformulate(terms[-2], "y"), nominal = ~x1, data = rows))[["x0"]]),
  "survey::svyolr" = function() function() coef(svyolr(f, svydesign(~psu, strata = ~stratum, weights = ~weight, nest = TRUE, data = d)))[[2]],
  "survey::svyolr replicates" = function() function() {
    # svyolr finds no starting values with weights as large as these, so they are scaled to mean 1.
    weights <- grep("WEIGHT|BRRWT", names(d))
    d[weights] <- d[weights] / mean(d$NWEIGHT)
    design <- svrepdesign(weights = ~NWEIGHT, repweights = "BRRWT[0-9]+", type = "Fay", rho = 0.5, mse = TRUE, data = d)
    coef(svyolr(f, design))[[1]]
  },
  "mlogit::mlogit" = function() function() {
    d$y <- codes == 1
    with_errors(mlogit(f, dfidx(d, idx = c("case", "option"), choice = "y")))
  }
)

suppressMessages(library(sub("::.*", "", arguments[1]), character.only = TRUE))
set.seed(1)
work <- suppressWarnings(peers[[arguments[1]]]())
before <- sum(gc(reset = TRUE)[, 2])
times <- c()
while (length(times) < 15 && sum(times) < 3) {
  start <- Sys.time()
  answer <- suppressWarnings(work())
  times <- c(times, as.numeric(Sys.time() - start, units = "secs"))
}
usage <- gc()
cat(jsonlite::toJSON(list(seconds = min(times), answer = answer, megabytes = sum(usage[, ncol(usage)]) - before), auto_unbox = TRUE, digits = NA))
