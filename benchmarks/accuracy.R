# Prints the mean, over the draws in a CSV file, of mgcv's root mean square error against eta.
# Arguments: the file, the formula, the family.
suppressMessages(library(mgcv))
arguments <- commandArgs(TRUE)
draws <- read.csv(arguments[1])
errors <- sapply(split(draws, draws$seed), function(draw) {
  fit <- gam(as.formula(arguments[2]), get(arguments[3]), draw, method = "REML")
  sqrt(mean((fit$linear.predictors - draw$eta)^2))
})
cat(mean(errors))
