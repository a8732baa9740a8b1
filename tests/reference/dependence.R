# Records dependence.json from lme4, sandwich and nlme. Run it in this folder, with the data sets as
# CSV files in the folder that its argument names.
library(lme4); library(sandwich); library(nlme)
folder <- commandArgs(TRUE)[1]
read <- function(name) read.csv(file.path(folder, paste0(sub("/", "-", name), ".csv")))
case <- function(data, formula, options, params, covariance, ...) {
  list(data = data, formula = formula, options = options, params = I(unname(params)),
       bse = I(unname(sqrt(diag(as.matrix(covariance))))), ...)
}
mixed <- function(data, formula, family = "gaussian", nodes = 1) {
  d <- read(data)
  fit <- if (family == "gaussian") lmer(as.formula(formula), d) else
    glmer(as.formula(formula), d, family, nAGQ = nodes)
  parts <- subset(as.data.frame(VarCorr(fit)), grp != "Residual" & is.na(var2))
  case(data, formula, list(family = family), fixef(fit), vcov(fit), sd = I(sort(parts$sdcor)))
}
robust <- function(data, formula, errors, how, family = "gaussian") {
  d <- read(data)
  fit <- if (family == "gaussian") lm(as.formula(formula), d) else glm(as.formula(formula), family, d)
  case(data, formula, list(family = family, errors = errors), coef(fit), how(fit, d))
}
rho <- function(fit) unname(coef(fit$modelStruct$corStruct, unconstrained = FALSE))
lake <- gls(value ~ time, read("datasets/LakeHuron"), corAR1(form = ~time))
mares <- lme(follicles ~ sin(2 * pi * Time), read("nlme/Ovary"), ~ 1 | Mare, corAR1())
sleep <- read("lme4/sleepstudy")
slopes <- lmer(Reaction ~ Days + (Days | Subject), sleep)
result <- list(cases = list(
  mixed("lme4/sleepstudy", "Reaction ~ Days + (Days | Subject)"),
  mixed("lme4/sleepstudy", "Reaction ~ Days + (Days || Subject)"),
  mixed("lme4/sleepstudy", "Reaction ~ Days + (0 + Days | Subject)"),
  mixed("lme4/Penicillin", "diameter ~ 1 + (1 | plate) + (1 | sample)"),
  mixed("lme4/Pastes", "strength ~ 1 + (1 | batch/cask)"),
  mixed("geepack/ohio", "resp ~ age + smoke + (1 | id)", "binomial", 25),
  mixed("lme4/cbpp", "cbind(incidence, size - incidence) ~ factor(period) + (1 | herd)", "binomial", 25),
  robust("lme4/sleepstudy", "Reaction ~ Days", "robust", function(fit, d) vcovHC(fit)),
  robust("lme4/sleepstudy", "Reaction ~ Days", "robust(type=HC1)", function(fit, d) vcovHC(fit, "HC1")),
  robust("lme4/cbpp", "incidence ~ period", "robust(type=HC2)", function(fit, d) vcovHC(fit, "HC2"), "poisson"),
  robust("lme4/cbpp", "incidence ~ period + size", "cluster(herd)", function(fit, d) vcovJK(fit, d$herd)),
  robust("sandwich/PetersenCL", "y ~ x", "cluster(firm, year, type=HC1)",
         function(fit, d) vcovCL(fit, d[c("firm", "year")], "HC1")),
  robust("datasets/LakeHuron", "value ~ time", "hac(4, time)",
         function(fit, d) NeweyWest(fit, 4, prewhite = FALSE)),
  case("datasets/LakeHuron", "value ~ time", list(errors = "ar1(time)"), coef(lake), vcov(lake), rho = rho(lake)),
  case("nlme/Ovary", "follicles ~ sin(2 * pi * Time) + (1 | Mare)", list(errors = "ar1(1 | Mare)"),
       fixef(mares), vcov(mares), rho = rho(mares))
), effects = unname(as.matrix(ranef(slopes)$Subject)), correlation = attr(VarCorr(slopes)$Subject, "correlation")[2],
  chi_square = anova(update(slopes, . ~ Days + (1 | Subject)), slopes)$Chisq[2])
jsonlite::write_json(result, "dependence.json", auto_unbox = TRUE, digits = 8)
