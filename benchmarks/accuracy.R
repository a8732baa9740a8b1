# Prints the mean, over the draws in a CSV file, of mgcv's root mean square error against eta.
# Arguments: the file, the formula, the family, and whether a constant error is left out.
suppressMessages(library(mgcv))
arguments <- commandArgs(TRUE)
draws <- read.csv(arguments[1])
errors <- sapply(split(draws, draws$seed), function(draw) {
  fit <- gam(as.formula(arguments[2]), eval(str2lang(arguments[3])), draw, method = "REML")
  error <- fit$linear.predictors - draw$eta
  if (as.logical(arguments[4])) sd(error) else sqrt(mean(error^2))
})
cat(mean(errors))
