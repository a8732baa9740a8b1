# Records survival.json: Rscript survival.R. The data are simulated here.
library(survival)
set.seed(1)
n <- 120
d <- data.frame(x = round(rnorm(n), 2), z = round(runif(n), 2), g = sample(c("a", "b", "c"), n, TRUE),
                s = sample(1:2, n, TRUE), id = rep(1:30, 4), w = sample(1:4, n, TRUE) / 2)
time <- rexp(n, exp(d$x + (d$g == "b") + rnorm(30, sd = 0.7)[d$id]))
end <- rexp(n, 0.4)
d$stop <- ceiling(10 * pmin(time, end))
d$event <- as.integer(time < end)
d$start <- floor(d$stop * runif(n) * (runif(n) < 0.5))
times <- c(2, 5, 9.5)
record <- function(formula, weighted = FALSE) {
  d$v <- if (weighted) d$w else 1
  formula <- as.formula(formula)
  fit <- coxph(formula, d, weights = v, robust = FALSE, model = TRUE)
  clustered <- coxph(formula, d, weights = v, cluster = id)
  curves <- lapply(1:2, function(i) summary(survfit(fit, d[i, ], conf.type = "log-log"), times))
  list(formula = deparse1(formula), weighted = weighted, params = coef(fit), bse = sqrt(diag(vcov(fit))),
       llf = fit$loglik[2], bic = BIC(fit), martingale = resid(fit), clustered = sqrt(diag(vcov(clustered))),
       concordance = concordance(fit)$concordance, zph = cox.zph(fit)$table[, "chisq"],
       survival = lapply(curves, `[[`, "surv"), lower = lapply(curves, `[[`, "lower"))
}
fits <- list(record("Surv(stop, event) ~ x + z + g"), record("Surv(stop, event) ~ x + g + strata(s)", TRUE),
             record("Surv(start, stop, event) ~ x + g + strata(s)"), record("Surv(stop, event) ~ x + offset(w)"))
sets <- coxph(Surv(stop, event) ~ x + z + strata(id), d)
frail <- coxph(Surv(stop, event) ~ x + g + frailty(id, "gaussian", sparse = FALSE, eps = 1e-8), d)
lines <- coxph(Surv(stop, event) ~ x + z, d)
clocks <- sapply(c("km", "rank", "identity", "log"), simplify = FALSE, function(transform) {
  test <- cox.zph(lines, transform)
  list(zph = test$table[, "chisq"], time = sort(test$x), x = sort(test$y[, "x"]))
})
jsonlite::write_json(
  list(data = d, times = times, fits = fits, clocks = clocks,
       sets = list(params = coef(sets), bse = sqrt(diag(vcov(sets)))),
       frailty = list(params = coef(frail)[1:3], bse = sqrt(diag(vcov(frail)))[1:3],
                      sd = sqrt(frail$history[[1]]$theta))),
  "survival.json", dataframe = "columns", auto_unbox = TRUE, digits = 7)
