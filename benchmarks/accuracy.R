# Prints the mean, over the draws in a CSV file, of mgcv's root mean square error against eta.
# Arguments: the file, the formula, the family or a quantile for qgam, and whether a constant error is left out.
suppressMessages(library(mgcv))
arguments <- commandArgs(TRUE)
draws <- read.csv(arguments[1])
errors <- sapply(split(draws, draws$seed), function(draw) {
  formula <- as.formula(arguments[2])
  family <- eval(str2lang(arguments[3]))
  if (is.null(draw$status)) draw$status <- 1
  if (is.numeric(family)) {
    capture.output(fit <- qgam::qgam(formula, draw, family))
  } else {
    fit <- gam(formula, family, draw, weights = status, method = "REML")
  }
  error <- fit$linear.predictors - draw$eta
  if (as.logical(arguments[4])) sd(error) else sqrt(mean(error^2))
})
cat(mean(errors))
