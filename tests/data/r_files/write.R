# The R files that the tests read: `Rscript write.R` in this folder, with bit64, haven and tibble.
health <- c("Poor", "Fair", "Très bon", "Don't know")
survey <- tibble::tibble(
  id = 1:4,
  health = factor(health[c(3, 1, 4, NA)], health, ordered = TRUE),
  region = factor(c("South", "North", "South", "North"), c("South", "North")),
  age = haven::labelled(c(30, 999, 45.5, NA), c("Don't know" = 999), label = "Age in years"),
  party = haven::labelled_spss(c(1L, 2L, 9L, 8L), c(Left = 1L, Right = 2L, Lost = 8L, Refused = 9L), na_values = 8L),
  count = c(2L, NA, 0L, 7L),
  smoker = c(TRUE, NA, FALSE, TRUE),
  note = c("é", NA, "NA", "x"),
  day = as.Date(c("2020-02-29", NA, "1960-01-01", "2021-12-31"))
)
saveRDS(survey, "survey.rds")
cars <- data.frame(weight = c(2.5, 3), row.names = c("Mazda", "Volvo"))
cars$serial <- bit64::as.integer64(c("3000000001", NA))
cars$centred <- scale(cars$weight, scale = FALSE)
cars$doors <- haven::labelled(c("t", "f"), c(two = "t", four = "f"))
save(survey, cars, health, file = "two.rda")
