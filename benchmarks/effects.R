# Times marginaleffects' average slope for benchmarks/effects.py: Rscript effects.R DATA.csv FORMULA
suppressMessages({library(marginaleffects); library(mgcv); library(splines)})
arguments <- commandArgs(TRUE)
d <- read.csv(arguments[1], stringsAsFactors = TRUE)
formula <- as.formula(arguments[2])
fit <- if (grepl(" s\\(", arguments[2])) bam(formula, binomial, d) else glm(formula, binomial, d)
times <- c()
while (length(times) < 3 && sum(times) < 20) {
  times <- c(times, sum(system.time(slope <- avg_slopes(fit, variables = "x1"))[1:2]))
}
cat(min(times), slope$estimate, slope$std.error)
