# Fits mgcv's models of several predictors for predictors.py: Rscript predictors.R in.csv out.csv kind
library(mgcv)
arguments <- commandArgs(TRUE)
tables <- read.csv(arguments[1])
first <- y ~ s(x) + s(z)
other <- ~ s(x) + s(z)
# ziplss is a hurdle model, so its second predictor is another quantity. Its mean is compared.
fit <- function(d) switch(arguments[3],
  gaussian = { m <- fitted(gam(list(first, other), gaulss(), d)); cbind(m[, 1], -log(m[, 2])) },
  Gamma = { m <- gam(list(first, other), gammals(), d); cbind(predict(m)[, 1], -predict(m, type = "response")[, 2]) },
  poisson = { m <- predict(gam(list(first, other), ziplss(), d)); rate <- exp(m[, 1])
              cbind(m[, 1], log(-expm1(-exp(m[, 2])) * rate / -expm1(-rate))) },
  multinomial = predict(gam(list(first, other), multinom(2), d)))
write.csv(do.call(rbind, lapply(split(tables, tables$seed), fit)), arguments[2], row.names = FALSE)
