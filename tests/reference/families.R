# Records families.json from MASS and glmmTMB. Run it in this folder, with the data sets as CSV
# files in the folder that its argument names.
library(splines)
folder <- commandArgs(TRUE)[1]
read <- function(name) read.csv(file.path(folder, paste0(sub("/", "-", name), ".csv")))
case <- function(data, formula, family, params, bse, llf, own, ...) {
  list(data = data, formula = formula, family = family, params = as.list(params),
       bse = unname(bse), llf = as.numeric(llf), own = unname(own), ...)
}
tmb <- function(data, formula, family, object, own) {
  fit <- glmmTMB::glmmTMB(as.formula(formula), read(data), family = object)
  case(data, formula, family, glmmTMB::fixef(fit)$cond, sqrt(diag(vcov(fit)$cond)), logLik(fit), own(fit))
}
nb <- function(data, formula) {
  fit <- MASS::glm.nb(as.formula(formula), read(data))
  case(data, formula, "nb", coef(fit), sqrt(diag(vcov(fit))), logLik(fit), fit$theta)
}
ordinal <- function(link, method) {
  formula <- "rating ~ temp + contact + bottle"
  d <- transform(read("ordinal/wine"), rating = ordered(rating))
  fit <- MASS::polr(as.formula(formula), d, Hess = TRUE, method = method, control = list(reltol = 1e-14))
  errors <- sqrt(diag(vcov(fit)))
  case("ordinal/wine", formula, sprintf("ordinal(%s)", link), coef(fit), errors[1:3], logLik(fit),
       fit$zeta, own_bse = unname(errors[-(1:3)]), proba = unname(fitted(fit)[1:3, ]))
}
cases <- list(
  nb("MASS/quine", "Days ~ Eth * Age + Lrn"),
  nb("MASS/Insurance", "Claims ~ factor(District) + offset(log(Holders))"),
  tmb("MASS/quine", "Days ~ Eth + Age", "tweedie", glmmTMB::tweedie(),
      function(fit) c(glmmTMB::family_params(fit), sigma(fit))),
  tmb("betareg/GasolineYield", "yield ~ factor(batch) + I(temp / 100)", "beta", glmmTMB::beta_family(), sigma),
  tmb("MASS/Boston", "medv ~ ns(lstat, 2) + rm", "t", glmmTMB::t_family(),
      function(fit) c(glmmTMB::family_params(fit), sigma(fit))),
  ordinal("logit", "logistic"), ordinal("probit", "probit"), ordinal("cloglog", "cloglog")
)
jsonlite::write_json(cases, "families.json", auto_unbox = TRUE, digits = 9)
