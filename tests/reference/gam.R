# Records what R's gam package gives for every kind of term, family and link.
# Run from this folder: Rscript gam.R
suppressMessages(library(gam))

case <- function(data, formula, family = "gaussian", link = NULL, weights = NULL) {
  source <- strsplit(data, "/")[[1]]
  frame <- get(data(list = source[2], package = source[1], envir = environment()))
  frame <- na.omit(frame[unique(c(all.vars(as.formula(formula)), weights))])
  frame$.w <- if (is.null(weights)) 1 else frame[[weights]]
  law <- do.call(family, as.list(link))
  tight <- gam.control(epsilon = 1e-11, bf.epsilon = 1e-11, maxit = 200, bf.maxit = 500)
  fit <- gam(as.formula(formula), law, frame, weights = .w, control = tight)
  rows <- round(seq(1, nrow(frame), length.out = 8))
  result <- list(
    data = data, formula = formula, family = family, link = link, weights = weights,
    deviance = deviance(fit), df_resid = df.residual(fit), aic = fit$aic,
    null_deviance = fit$null.deviance, rows = rows - 1,
    scale = summary(fit)$dispersion, link_values = unname(fit$additive.predictors[rows]),
    params = as.list(coef(fit))
  )
  if (is.null(fit$smooth)) {
    reference <- glm(as.formula(formula), law, frame, weights = .w, epsilon = 1e-12)
    result$link_values <- unname(reference$linear.predictors[rows])
    result$null_deviance <- reference$null.deviance
    result$bse <- I(unname(coef(summary(reference))[, 2]))
    result$pvalues <- I(unname(coef(summary(reference))[, 4]))
    result$hat <- unname(hatvalues(reference)[rows])
    result$cook <- unname(cooks.distance(reference)[rows])
    result$aic <- AIC(reference)
    result$bic <- BIC(reference)
    for (type in c("deviance", "pearson", "working", "response")) {
      result$residuals[[type]] <- unname(residuals(reference, type)[rows])
    }
  } else {
    result$npar_df <- I(unname(fit$nl.df))
    result$npar_squares <- I(unname(fit$nl.chisq))
    result$sum_sq <- summary(fit)$parametric.anova[["Sum Sq"]]
  }
  Filter(Negate(is.null), result)
}

cases <- list(
  case("datasets/mtcars", "mpg ~ wt * factor(cyl) + poly(hp, 2)"),
  case("MASS/Boston", "log(medv) ~ bs(lstat, df = 6) + ns(rm, 3) + cut(age, 4)", weights = "rad"),
  case("MASS/birthwt", "low ~ age + ns(lwt, 2) + factor(race)", "binomial"),
  case("MASS/birthwt", "low ~ age + lwt + smoke", "binomial", "cloglog"),
  case("MASS/menarche", "cbind(Menarche, Total - Menarche) ~ poly(Age, 3)", "binomial", "probit"),
  case("MASS/Insurance", "Claims ~ factor(District) + offset(log(Holders))", "poisson"),
  case("datasets/quakes", "stations ~ mag + depth", "poisson", "sqrt"),
  case("datasets/trees", "Volume ~ Girth + Height", "Gamma"),
  case("datasets/trees", "Volume ~ log(Girth) + log(Height)", "inverse.gaussian", "log", "Height"),
  case("datasets/trees", "Volume ~ 0 + Girth + Height", "gaussian"),
  case("MASS/Boston", "medv ~ s(lstat, 6) + s(rm) + s(crim, 3) + chas"),
  case("MASS/Boston", "medv ~ s(lstat, 2.5) + lo(rm, span = 0.4) + ns(dis, 3)", weights = "rad"),
  case("MASS/Boston", "medv ~ s(lstat) + s(rm, 3)", "gaussian", "log"),
  case("MASS/Boston", "medv ~ s(lstat) + rm", "gaussian", "inverse"),
  case("MASS/Boston", "medv ~ s(lstat) + lo(rm)", "Gamma"),
  case("MASS/Boston", "medv ~ s(lstat) + rm", "Gamma", "identity"),
  case("MASS/Boston", "medv ~ s(lstat) + s(rm, 3)", "inverse.gaussian", "log"),
  case("datasets/faithful", "waiting ~ s(eruptions)", "inverse.gaussian"),
  case("MASS/Pima.te", "type ~ s(glu) + s(bmi, 3) + lo(age)", "binomial"),
  case("MASS/Pima.te", "type ~ s(glu, 3) + s(age, 3)", "binomial", "probit"),
  case("MASS/Pima.te", "type ~ s(glu, 3) + s(age, 3)", "binomial", "cloglog"),
  case("MASS/menarche", "cbind(Menarche, Total - Menarche) ~ s(Age, 3)", "quasibinomial"),
  case("datasets/quakes", "stations ~ s(mag) + s(depth, 6)", "poisson"),
  case("datasets/quakes", "stations ~ s(mag) + lo(depth)", "poisson", "identity"),
  case("datasets/quakes", "stations ~ s(depth) + offset(mag)", "quasipoisson")
)
made_with <- paste(R.version.string, "with gam", packageVersion("gam"))
jsonlite::write_json(
  list(made_with = made_with, cases = cases), "gam.json", auto_unbox = TRUE, digits = 10, na = "null"
)
