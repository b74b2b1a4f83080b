# Shared by the reference scripts, which take the folder of exported data as their argument.
invisible(Sys.setlocale("LC_COLLATE", "C"))
options(contrasts = c("contr.treatment", "contr.treatment"))

dataset <- function(name, outcome = NULL) {
  data <- read.csv(file.path(commandArgs(TRUE)[1], paste0(name, ".csv")), stringsAsFactors = TRUE, na.strings = "")
  if (!is.null(outcome)) data[[outcome]] <- ordered(data[[outcome]])
  data
}

# Estimates in jaxord's order and with its signs.
result <- function(estimate, covariance, loglik = NA, order = seq_along(estimate), sign = 1) {
  list(
    estimate = unname(estimate[order] * sign),
    std_error = unname(sqrt(diag(as.matrix(covariance)))[order]),
    loglik = as.numeric(loglik)
  )
}

store <- function(results, name, packages) {
  results$versions <- lapply(setNames(nm = packages), function(p) as.character(packageVersion(p)))
  jsonlite::write_json(results, paste0(name, ".json"), digits = I(12), auto_unbox = TRUE, pretty = TRUE, na = "null")
}
