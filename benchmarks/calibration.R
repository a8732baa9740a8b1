# Prints how often R gam's test of non-linearity rejects for the first term, at the 5% level.
# Arguments: a file of draws (x, z, y as doubles), the rows in each draw, the formula, the family.
suppressMessages(library(gam))
arguments <- commandArgs(TRUE)
rows <- as.integer(arguments[2])
values <- readBin(arguments[1], "double", file.size(arguments[1]) / 8)
draws <- array(values, c(rows, 3, length(values) / rows / 3), list(NULL, c("x", "z", "y"), NULL))
p_values <- apply(draws, 3, function(draw) {
  fit <- suppressWarnings(gam(as.formula(arguments[3]), get(arguments[4]), as.data.frame(draw)))
  summary(fit)$anova[2, 3]
})
cat(mean(p_values < 0.05))
