# Records predictors.json: Rscript predictors.R. The data are simulated here.
library(glmmTMB)
set.seed(1)
n <- 240
d <- data.frame(x = round(rnorm(n), 2), z = round(runif(n), 2), g = sample(c("a", "b", "c"), n, TRUE),
                id = rep(1:24, 10), w = sample(1:3, n, TRUE), trials = 6)
eta <- 0.5 * d$x + 0.4 * (d$g == "b")
own <- rnorm(24, sd = 0.6)[d$id]
spread <- exp(1.5 * d$z - 1)
kept <- runif(n) > plogis(2 * d$z - 2)
d$y <- signif(eta + own + spread * rnorm(n), 4)
d$heavy <- signif(eta + spread * rt(n, 3), 4)
d$amount <- signif(rgamma(n, 3 / spread, 3 / spread / exp(eta)), 4)
d$share <- signif(rbeta(n, 8 / spread * plogis(eta), 8 / spread * plogis(-eta)), 4)
d$cost <- signif(rgamma(n, rpois(n, exp(eta / 2) / spread), scale = exp(eta / 2) * spread), 4)
d$count <- rnbinom(n, 2 / spread, mu = exp(eta + 1.5))
d$sparse <- d$count * kept
d$nested <- rpois(n, exp(eta + own + 1)) * kept
d$hits <- rbinom(n, 6, plogis(eta)) * kept
d$class <- c("p", "q", "r")[max.col(cbind(0, eta, 2 * d$z - 1) - log(matrix(rexp(3 * n), n)))]
asked <- function(formula, family, ...) list(formula = formula, options = list(family = family, ...))
tmb <- function(formula, family, theirs, ..., REML = FALSE) {
  given <- list(...)
  fit <- glmmTMB(as.formula(formula), d, theirs, REML = REML,
                 dispformula = as.formula(c(given$dispersion, "~ 1")[1]),
                 ziformula = as.formula(c(given$zero_inflation, "~ 0")[1]))
  used <- c("cond", if (!is.null(given$dispersion)) "disp", if (!is.null(given$zero_inflation)) "zi")
  table <- do.call(rbind, coef(summary(fit))[used])
  means <- predict(fit, d[1:4, ], type = "response", se.fit = TRUE)
  c(asked(formula, family, ...),
    list(estimates = table[, 1], errors = table[, 2], llf = logLik(fit)[1], aic = AIC(fit), means = means$fit,
         mean_errors = means$se.fit, sd = sqrt(as.numeric(VarCorr(fit)$cond$id))))
}
fixed <- list(
  tmb("y ~ x + g", "gaussian", gaussian(), dispersion = "~ z + g + offset(x / 5)"),
  tmb("heavy ~ x + g", "t", t_family(), dispersion = "~ z"),
  tmb("amount ~ x + g", "Gamma(link=log)", Gamma("log"), dispersion = "~ z"),
  tmb("share ~ x + g", "beta", beta_family(), dispersion = "~ z + x"),
  tmb("cost ~ x + g", "tweedie", tweedie(), dispersion = "~ z"),
  tmb("count ~ x + g", "nb", nbinom2(), dispersion = "~ z"),
  tmb("sparse ~ x + g + offset(z)", "nb", nbinom2(), dispersion = "~ z", zero_inflation = "~ z + offset(x)"),
  tmb("cbind(hits, trials - hits) ~ x + g", "binomial", binomial(), zero_inflation = "~ z"))
mixed <- list(
  tmb("y ~ x + g + (1 | id)", "gaussian", gaussian(), dispersion = "~ z", REML = TRUE),
  tmb("nested ~ x + g + (1 | id)", "poisson", poisson(), zero_inflation = "~ z"))
inflated <- function(family, theirs) {
  fit <- pscl::zeroinfl(sparse ~ x + g | z, d, dist = theirs, reltol = 1e-14)
  weighted <- pscl::zeroinfl(sparse ~ x + g | z, d[rep(1:n, d$w), ], dist = theirs, reltol = 1e-14)
  c(asked("sparse ~ x + g", family, zero_inflation = "~ z"),
    list(estimates = coef(fit), errors = sqrt(diag(vcov(fit))), llf = logLik(fit)[1], theta = fit$theta,
         pearson = resid(fit)[1:20], weighted = coef(weighted), expected = colSums(predict(fit, type = "prob"))[1:6],
         clustered = sqrt(diag(sandwich::vcovCL(fit, d$id, type = "HC0")))))
}
classes <- nnet::multinom(class ~ x + z + g, d, weights = w, trace = FALSE, reltol = 1e-14, Hess = TRUE)
jsonlite::write_json(
  list(data = d, fixed = fixed, mixed = mixed, inflated = list(inflated("poisson", "poisson"), inflated("nb", "negbin")),
       classes = list(estimates = c(t(coef(classes))), errors = sqrt(diag(vcov(classes))), llf = logLik(classes)[1],
                      aic = AIC(classes), shares = unname(fitted(classes)[1:4, ]),
                      null = deviance(update(classes, . ~ 1)))),
  "predictors.json", dataframe = "columns", auto_unbox = TRUE, digits = 7)
