source("common.R")
suppressMessages(library(Hmisc))
control <- c(0.08, 0.12, 0.13, 0.17, 0.22, 0.1, 0.18)
ratio <- 1 / 1.6
below <- plogis(qlogis(cumsum(control)[-7]) - log(ratio))
treated <- diff(c(0, below, 1))
average <- function(fraction) (1 - fraction) * control + fraction * treated
out <- list(
  equal = posamsize(average(1 / 2), ratio, power = 0.9)$n,
  two_to_one = posamsize(average(2 / 3), ratio, fraction = 2 / 3, power = 0.8)$n,
  power_at_400 = popower(average(1 / 2), ratio, 400)$power,
  dichotomised_at_600 = power.prop.test(300, sum(control[1:2]), sum(treated[1:2]))$power
)
store(out, "trials", "Hmisc")
