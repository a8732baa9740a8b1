# Records mgcv's fits of the formulas in its help pages, and of distributed lags, on simulated data.
# Run from this folder: Rscript terms.R
suppressMessages({library(mgcv); library(jsonlite)})
set.seed(1)
n <- 300
d <- as.data.frame(round(matrix(runif(4 * n), n, dimnames = list(NULL, paste0("x", 0:3))), 3))
d$fac <- factor(rep(1:3, length.out = n))
d$site <- factor(sample(10, n, TRUE))
eta <- with(d, 2 * sin(pi * x0) + exp(x1) + 2.5 * sin(6 * x2) + 3 * (x0 - 0.5) * x1)
d$y <- round(eta + rnorm(10)[d$site] * 0.3 + rnorm(n), 3)
d$count <- rpois(n, exp(eta / 3))
d$hit <- rbinom(n, 1, plogis(eta - 3))
d$amount <- round(rgamma(n, 5, 5 / exp(eta / 3)), 3)
bs <- "cr"
k <- 12
case <- function(formula, family = "gaussian", select = FALSE, exact = FALSE) {
  chosen <- if (family == "Gamma") Gamma("log") else get(family)()
  fit <- gam(as.formula(formula), chosen, d, method = "REML", select = select)
  link <- predict(fit, se.fit = TRUE)
  list(formula = formula, family = family, select = select, exact = exact, df = sum(fit$edf),
       fit = as.vector(link$fit[1:40]), se = as.vector(link$se.fit[1:40]))
}
cases <- list(
  case("y ~ s(x0) + s(x1) + s(x2) + s(x3)"),
  case("y ~ s(x0) + s(x1) + s(x2) + s(x3)", select = TRUE),
  case("hit ~ s(x0) + s(x1) + s(x2)", "binomial"),
  case("amount ~ s(x0) + s(x1) + s(x2) + s(x3)", "Gamma"),
  case("y ~ te(x0, x1, k=7) + s(x2) + s(x3)"),
  case("y ~ s(x0) + s(x1) + s(x2) + s(x3) + ti(x1, x2, k=6)"),
  case("y ~ s(x0, x1, k=40) + s(x2) + s(x3)"),
  case("y ~ s(x0, k=4, fx=TRUE, bs='tp') + s(x1, k=12) + s(x2, k=15)"),
  case("count ~ s(x0, bs='cr') + s(x1, bs='cr') + s(x2, bs='cr') + s(x3, bs='cr')", "poisson"),
  case("count ~ s(x0, bs=bs) + s(x1, bs=bs) + s(x2, bs=bs, k=k)", "poisson"),
  case("y ~ s(x0, x2)"),
  case("y ~ s(x2, by=x1)"),
  case("y ~ fac + s(x2, by=fac) + s(x0)"),
  case("y ~ fac + s(x2) + s(x2, by=fac) + s(x0)"),
  case(paste("y ~ s(x2, by=as.numeric(fac == 1)) + s(x2, by=as.numeric(fac == 2)) +",
             "s(x2, by=as.numeric(fac == 3)) + s(x0) - 1")),
  case("y ~ s(site, bs='re') + s(x0) + s(x1) + s(x2) + s(x3)"),
  case("y ~ te(x0, x1) + s(x2)"),
  case("y ~ ti(x0) + ti(x1) + ti(x0, x1) + s(x2)"),
  case("y ~ ti(x0) + ti(x0, x1, mc=c(0, 1)) + s(x2)"),
  case("y ~ s(x0, bs='ts') + s(x2, bs='cs') + s(x3, bs='ts')"),
  case("y ~ s(x0, bs='cc') + s(x2, bs='ps', m=c(2, 3), k=10)"),
  case("y ~ s(x2, bs='cc', k=8) + s(x0, m=1, k=10)"),
  case("y ~ te(x2, x0, bs=c('cc', 'cr'), k=c(7, 5))"),
  case("y ~ s(x0, x1, x2, k=50)"),
  case("y ~ fac + s(x0, x2, by=fac, k=20)"),
  case("y ~ s(x0, bs='cr', k=5, fx=TRUE) + s(x2, bs='cr', k=8)", exact = TRUE),
  case("y ~ te(x0, x2, k=c(4, 6))", exact = TRUE),
  case("y ~ te(x0, x2, k=4, fx=TRUE)", exact = TRUE),
  case("y ~ te(x0, x1, x2, k=4)", exact = TRUE),
  case("y ~ fac + te(x0, x2, by=fac, k=4)", exact = TRUE),
  case("y ~ te(x0, x2, by=x1, k=5)", exact = TRUE)
)

# A series whose effect bends in x and fades with the lag, as sums over matrix arguments.
x <- round(as.vector(arima.sim(list(ar = 0.7), 800)), 2)
lags <- 0:12
X <- embed(x, length(lags))
L <- matrix(lags, nrow(X), length(lags), byrow = TRUE)
deaths <- rpois(nrow(X), exp(3 + rowSums((0.01 * X^2 + 0.04 * X) * exp(-L / 3))))
lagged <- function(formula) {
  fit <- gam(formula, poisson, method = "REML")
  rows <- function(value) {
    predict(fit, list(X = matrix(value, 1, length(lags)), L = L[1, , drop = FALSE]), "lpmatrix")
  }
  change <- rbind(rows(-2) - rows(0), rows(2) - rows(0))
  list(df = sum(fit$edf), fit = as.vector(change %*% coef(fit)),
       se = as.vector(sqrt(diag(change %*% vcov(fit) %*% t(change)))))
}
series <- list(x = x, deaths = c(rep(0, max(lags)), deaths),
               surface = lagged(deaths ~ te(X, L, k = c(6, 5))),
               line = lagged(deaths ~ s(L, by = X, bs = "cr", k = 6)))
write_json(list(data = d, cases = cases, series = series), "terms.json", dataframe = "columns",
           auto_unbox = TRUE, digits = I(6))
