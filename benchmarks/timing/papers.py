"""Jobs for what a paper reports: regressions with their errors, and the tables made from a fit."""

from timing.additive import AUTO, our_gam, r_bam
from timing.job import jobs, ours, r, twice
from timing.studies import CHOSEN, CUBIC
from timing.survival import LINES as HAZARDS

LINES = "y ~ x1 + x2 + x3 + x4 + g"
SIZES = twice(5_000, 100_000)
SLOPES = "out.params[1:], out.bse[1:]"


def regression(name, title, data, family, peer, call, answer=SLOPES, sizes=SIZES):
    """Time a fit of lines with its errors. The peer's ``call`` gives its table of slopes."""
    mine = ours(f"[fit for fit in [{our_gam(LINES, family)}] if len(fit.bse)][0]", answer)
    theirs = r(peer, call, "out[, 1], out[, 2]" if "bse" in answer else "out[, 1]", 0.05)
    return jobs(f"lines/{name}", f"{title}, with errors", data, sizes, mine, theirs, limit=40)


def sandwich(name, title, errors, covariance):
    mine = ours(f"gf.gam({LINES!r}, d, errors={errors!r}).bse")
    peer = r("sandwich", f"{{fit = lm({LINES}, d); sqrt(diag({covariance}))}}", tolerance=0.01)
    return jobs(f"errors/{name}", f"Lines with {title}", "levels", SIZES, mine, peer)


def result(name, title, data, fits, call, peer, r_call, answers=("", ""), sizes=SIZES):
    """Time a use of a fit whose covariance has been formed, as R's has."""
    mine = ours(call, answers[0], f"fit = {fits[0]}; fit.bse")
    theirs = r(peer, r_call, answers[1], 0.05, f"library(mgcv); fit = {fits[1]}")
    return jobs(f"result/{name}", title, data, sizes, mine, theirs, limit=30)


def effect(name, title, call, r_arguments):
    """Time a method of a logistic fit beside marginaleffects' function of the same name."""
    peer = "marginaleffects", f"{call.partition('(')[0]}(fit, {r_arguments})"
    return result(name, title, "binomial", LOGISTIC, f"fit.{call}", *peer, EFFECT)


def glmmtmb(formula, family):
    return f"coef(summary(glmmTMB({formula}, d, {family})))$cond[-1, ]"


LOGISTIC = our_gam(LINES, "binomial"), f"glm({LINES}, binomial, d)"
SMOOTHS = our_gam(AUTO), r_bam(AUTO)
COX = f"gf.gam({HAZARDS!r}, d)", f"coxph({HAZARDS}, d, x=TRUE)"
EFFECT = "np.r_[out['fit'], out['se']]", "c(out$estimate, out$std.error)"
COUNTS = "y ~ x + z + (1 | id)"

JOBS = [
    *regression(
        "nb", "Negative binomial", "nb", "nb", "MASS", f"coef(summary(glm.nb({LINES}, d)))[-1, ]"
    ),
    *regression(
        "ordinal",
        "Five ordered classes",
        "ordinal",
        "ordinal",
        "MASS",
        f"coef(summary(polr(factor(y) {LINES[2:]}, d, Hess=TRUE)))[1:6, ]",
        "out.params, out.bse",
    ),
    *regression("beta", "Beta", "beta", "beta", "glmmTMB", glmmtmb(LINES, "beta_family")),
    *regression("tweedie", "Tweedie", "tweedie", "tweedie", "glmmTMB", glmmtmb(LINES, "tweedie")),
    *regression(
        "quantile",
        "The 0.9 quantile",
        "gaussian",
        "quantile(0.9)",
        "quantreg",
        f"coef(summary(rq({LINES}, 0.9, d, method='fn'), se='nid'))[-1, ]",
        "out.params[1:]",
    ),
    *jobs(
        "groups/counts",
        "Negative binomial in groups of 10, with errors",
        "count groups",
        twice(20_000),
        ours(f"(fit := {our_gam(COUNTS, 'nb')}).params[1:], fit.bse[1:]", "np.concatenate(out)"),
        r("glmmTMB", glmmtmb(COUNTS, "nbinom2"), "c(out[, 1:2])", 0.01),
        limit=40,
    ),
    *sandwich("robust", "HC3 errors", "robust", "vcovHC(fit)"),
    *sandwich(
        "clusters", "errors in 2,000 clusters", "cluster(id, type='HC1')", "vcovCL(fit, d$id)"
    ),
    *sandwich("hac", "Newey-West errors", "hac(12)", "NeweyWest(fit, 12, prewhite=FALSE)"),
    *jobs(
        "errors/ar1",
        "Lines with AR(1) errors in 2,000 series",
        "levels",
        SIZES,
        ours(f"gf.gam({LINES!r}, d, errors='ar1(1 | id)').bse"),
        r("nlme", f"sqrt(diag(vcov(gls({LINES}, d, corAR1(form=~ 1 | id)))))", tolerance=0.01),
    ),
    *jobs(
        "errors/serial",
        "Four chosen smooths with AR(1) errors, beside a fit at a given rho",
        "serial",
        SIZES,
        ours(f"gf.gam({CHOSEN!r}, d, errors='ar1(1)')", "out.fittedvalues"),
        r("mgcv::bam", f"bam({CUBIC}, data=d, discrete=TRUE, rho=0.6)", "fitted(out)", 0.1),
    ),
    *jobs(
        "auto/select",
        "Four automatic s() that can vanish",
        "gaussian",
        SIZES,
        ours(f"gf.gam({CHOSEN!r}, d, select=True)", "out.fittedvalues"),
        r("mgcv::bam", f"bam({CUBIC}, data=d, discrete=TRUE, select=TRUE)", "fitted(out)", 0.1),
    ),
    *jobs(
        "auto/pasted",
        "Four s(bs='cr', k=20) and a factor",
        "gaussian",
        SIZES,
        ours(our_gam(CUBIC), "out.fittedvalues"),
        r("mgcv::bam", r_bam(AUTO), "fitted(out)", 0.1),
    ),
    *effect("comparisons", "Average risk differences", "avg_comparisons('g')", "variables='g'"),
    *effect("predictions", "Average risks in each level", "avg_predictions(by='g')", "by='g'"),
    *effect("slopes", "The slope at each row", "slopes('x1')", "variables='x1'"),
    *result(
        "tidy",
        "tidy() and glance()",
        "binomial",
        LOGISTIC,
        "fit.tidy(), fit.glance()",
        "broom",
        "list(tidy(fit), glance(fit))",
    ),
    *result(
        "design",
        "The design matrix of four smooths",
        "gaussian",
        SMOOTHS,
        "fit.design_matrix(d)",
        "mgcv",
        "predict(fit, d, type='lpmatrix')",
    ),
    *result(
        "centiles",
        "Three centiles at each row",
        "nb",
        (our_gam(LINES, "nb"), f"MASS::glm.nb({LINES}, d)"),
        "fit.predict_quantiles(d, [0.03, 0.5, 0.97])",
        "stats",
        "sapply(c(0.03, 0.5, 0.97), qnbinom, size=fit$theta, mu=predict(fit, d, 'response'))",
        ("out.to_numpy()", "out"),
    ),
    *result(
        "survival",
        "Survival of 20 rows at 10 times, with intervals",
        "survival",
        COX,
        "fit.survival(d.head(20), np.arange(1, 11) / 5, interval='confidence')",
        "survival",
        "summary(survfit(fit, head(d, 20)), 1:10 / 5)",
        ("out['fit'].to_numpy().T", "out$surv"),
    ),
    *result(
        "hazards",
        "The test of proportional hazards",
        "survival",
        COX,
        "fit.check_hazards()",
        "survival",
        "cox.zph(fit)",
    ),
]
