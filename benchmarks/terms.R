# Prints the mean root mean square error against eta over the draws in a CSV file, and the least
# CPU time of a fit. Arguments: the file, the call, the family.
suppressMessages({library(mgcv); library(scam)})
arguments <- commandArgs(TRUE)
draws <- read.csv(arguments[1])
family <- get(arguments[3])()
results <- sapply(split(draws, draws$seed), function(data) {
  time <- system.time(fit <- suppressWarnings(eval(parse(text = arguments[2]))))
  c(sqrt(mean((fit$linear.predictors - data$eta)^2)), time[["user.self"]] + time[["sys.self"]])
})
cat(mean(results[1, ]), min(results[2, ]))
