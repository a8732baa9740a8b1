"""The jobs for additive models: fitting, and choosing among fits."""

from timing.job import jobs, ours, python, r, twice

FOUR = "y ~ s(x1, 5) + s(x2, 5) + s(x3, 8) + s(x4, 4) + g"
MIXED = "y ~ s(x1, df=5) + ns(x2, 4) + lo(x3, span=0.3) + cut(x4, 4)"
WAGE = "wage ~ s(year, 4) + s(age, 5) + education"
DIAMONDS = "log(price) ~ s(carat, 8) + s(depth, 4) + s(table, 4) + cut + color + clarity"
FLIGHTS = "I(arr_delay > 15) ~ s(sched_dep_time, 6) + s(distance, 4) + s(month, 6) + carrier"
PARAMETRIC = "y ~ poly(x1, 3) + bs(x2, df=6) + ns(x3, 4) + x4 * g"
AUTO = "y ~ s(x1, AUTO) + s(x2, AUTO) + s(x3, AUTO) + s(x4, AUTO) + g"


def smooths(count):
    return "y ~ " + " + ".join(f"s(x{j + 1}, 4)" for j in range(count))


def our_gam(formula, family="gaussian"):
    formula = formula.replace("AUTO", 'df="auto"')
    return f"gf.gam({formula!r}, d, {family!r})"


def r_gam(formula, family="gaussian"):
    return f"gam({formula}, {family}, d)"


def r_bam(formula, family="gaussian"):
    formula = formula.replace("AUTO", 'bs="cr", k=20').replace("re(id)", 's(id, bs="re")')
    return f"bam({formula}, {family}, d, discrete=TRUE)"


def fixed(name, title, data, formula, targets, family="gaussian", limit=10):
    mine = ours(our_gam(formula, family), "out.fittedvalues")
    peer = r("gam", r_gam(formula, family), "fitted(out)")
    return jobs(f"gam/{name}", title, data, targets, mine, peer, limit=limit)


def gamrs(family, answer=""):
    """Describe gamrs's fit of four chosen smooths and a factor, with its default 10 functions."""
    setup = (
        "import pandas as pd; from gamrs import Gam, CrTerm, ParametricTerm\n"
        "X = pd.get_dummies(d.drop(columns='y'), drop_first=True, dtype=float)\n"
        "terms = [CrTerm(c) if c[0] == 'x' else ParametricTerm(c) for c in X]"
    )
    call = f"Gam(terms=terms, family={family}).fit(X, d.y.astype(float))"
    return python("gamrs", setup, call, answer, tolerance=0.1)


def automatic(name, title, data, formula, targets, family="gaussian"):
    mine = ours(our_gam(formula, family), "out.fittedvalues")
    peer = r("mgcv::bam", r_bam(formula, family), "fitted(out)", tolerance=0.1)
    others = [gamrs(repr(family), "out.predict(X)")] if formula == AUTO else []
    return jobs(f"auto/{name}", title, data, targets, mine, peer, *others, limit=15)


def pygam(name, title, family, model, sizes):
    """Compare with one fit at pyGAM's default penalty, without its search for a better one."""
    setup = "from pygam import *; X = d.drop(columns='y').assign(g=d.g.cat.codes).to_numpy()"
    call = f"{model}(s(0) + s(1) + s(2) + s(3) + f(4)).fit(X, d.y)"
    mine = ours(our_gam(FOUR, family), "out.fittedvalues")
    peer = python("pyGAM", setup, call, "out.predict_mu(X)", tolerance=0.3)
    return jobs(f"pygam/{name}", title, family, dict.fromkeys(sizes, 5), mine, peer)


def statsmodels(name, title, sizes):
    """Compare with one fit of GLMGam at a given penalty, on ten B-splines for each smooth."""
    setup = "from statsmodels.gam.api import BSplines, GLMGam"
    splines = "BSplines(d[['x1', 'x2', 'x3', 'x4']], df=[10] * 4, degree=[3] * 4)"
    call = f"GLMGam.from_formula('y ~ g', d, smoother={splines}, alpha=[1e-3] * 4).fit()"
    mine = ours(our_gam(FOUR), "out.fittedvalues")
    peer = python("statsmodels", setup, call, "out.fittedvalues", tolerance=0.3)
    return jobs(f"statsmodels/{name}", title, "gaussian", twice(*sizes), mine, peer)


def estimator(name, title, data, model, linear_model, method):
    """Compare with a pipeline of B-splines and a linear model at its default penalty."""
    columns, use = "X = d.filter(like='x')", f".fit(X, d.y).{method}(X)"
    mine = ours(
        f"{model}('s(x1, 8) + s(x2, 8) + s(x3, 8) + s(x4, 8)'){use}",
        setup=f"from gamformula.sklearn import {model}; {columns}",
    )
    steps = f"preprocessing.SplineTransformer(8), linear_model.{linear_model}()"
    peer = python(
        "scikit-learn splines",
        f"from sklearn import linear_model, pipeline, preprocessing; {columns}",
        f"pipeline.make_pipeline({steps}){use}",
        tolerance=0.1,
    )
    return jobs(f"gam/{name}", f"{model}: {title}", data, twice(3000), mine, peer)


FOUR_TARGETS = {300: 2, 3000: 6, 100_000: 20, 1_000_000: 20}
AUTO_TARGETS = twice(3000, 20_000, 100_000, 1_000_000)
LADDERS = [f"~ 1 + x{j} + s(x{j}, 4) + s(x{j}, 8)" for j in range(1, 5)]
CV_GLM = "cv.glm(d, glm(y ~ poly(x1, degree), data=d), K={})$delta[1]"

JOBS = [
    *fixed("wage", "Wage: two s() and a factor", "Wage", WAGE, {3000: 2}),
    *fixed(
        "four", "Four s() and a factor", "gaussian", FOUR, FOUR_TARGETS | {100_000: 25}, limit=30
    ),
    *fixed("logistic", "The same, logistic", "binomial", FOUR, FOUR_TARGETS, "binomial", limit=45),
    *fixed("poisson", "The same, Poisson", "poisson", FOUR, twice(3000), "poisson"),
    *fixed("ties", "Four s() of 30 distinct values", "ties", FOUR, twice(3000, 100_000)),
    *fixed("skew", "Four s() of skewed predictors", "skew", FOUR, twice(3000, 100_000)),
    *fixed("mixed", "s + ns + lo + cut", "gaussian", MIXED, {3000: 10, 100_000: 100}, limit=12),
    *jobs(
        "gam/surface",
        "lo() of two predictors",
        "gaussian",
        twice(3000),
        ours(our_gam("y ~ lo(x1, x3, normalize=FALSE)"), "out.fittedvalues"),
        r("gam", r_gam("y ~ lo(x1, x3)"), "fitted(out)"),
    ),
    *fixed("fifty", "Fifty s()", "wide", smooths(50), twice(10_000)),
    *fixed("levels", "s() and 2,000 levels", "levels", "y ~ s(x1, 5) + id", twice(10_000), limit=5),
    *fixed("diamonds", "diamonds: three s(), three factors", "diamonds", DIAMONDS, twice(53_940)),
    *fixed("flights", "flights: logistic", "flights", FLIGHTS, twice(327_346), "binomial", 20),
    *jobs(
        "gam/parametric",
        "poly + bs + ns + an interaction",
        "gaussian",
        twice(300, 100_000),
        ours(our_gam(PARAMETRIC), "out.fittedvalues"),
        r("stats::lm", f"lm({PARAMETRIC}, d)", "fitted(out)"),
    ),
    *jobs(
        "gam/glm",
        "The same, logistic",
        "binomial",
        twice(300, 100_000),
        ours(our_gam(PARAMETRIC, "binomial"), "out.fittedvalues"),
        r("stats::glm", f"glm({PARAMETRIC}, binomial, d)", "fitted(out)"),
    ),
    *automatic("four", "Four automatic s() and a factor", "gaussian", AUTO, AUTO_TARGETS),
    *automatic("logistic", "The same, logistic", "binomial", AUTO, AUTO_TARGETS, "binomial"),
    *automatic("te", "te()", "gaussian", "y ~ te(x1, x2)", twice(3000, 100_000)),
    *automatic("by", "s(by=) a factor", "gaussian", "y ~ g + s(x1, AUTO, by=g)", twice(10_000)),
    *automatic("re", "re() of 2,000 levels", "levels", "y ~ s(x1, AUTO) + re(id)", twice(10_000)),
    *pygam("four", "Four s() and a factor", "gaussian", "LinearGAM", (300, 3000, 100_000)),
    *pygam("logistic", "The same, logistic", "binomial", "LogisticGAM", (300, 3000)),
    *statsmodels("four", "Four s() and a factor", (300, 3000)),
    *estimator("sklearn", "fit and predict", "gaussian", "GAMRegressor", "Ridge", "predict"),
    *estimator(
        "classifier",
        "fit and probabilities",
        "binomial",
        "GAMClassifier",
        "LogisticRegression",
        "predict_proba",
    ),
    *jobs(
        "select/folds",
        "Ten-fold cross-validation of a polynomial",
        "gaussian",
        twice(400, 100_000),
        ours("gf.cross_validate('y ~ poly(x1, 5)', d).error"),
        r("boot::cv.glm", CV_GLM.format(10), tolerance=0.03, setup="degree = 5"),
    ),
    *jobs(
        "select/loo",
        "The same, leaving one out",
        "gaussian",
        twice(400),
        ours("gf.cross_validate('y ~ poly(x1, 5)', d, folds='loo').error"),
        r("boot::cv.glm", CV_GLM.format(400), setup="degree = 5"),
    ),
    *jobs(
        "select/tune",
        "Tune the degree, 1 to 10, by ten folds",
        "gaussian",
        twice(3000),
        ours("gf.tune('y ~ poly(x1, k)', d, {'k': range(1, 11)})", "out.table['error'].min()"),
        r(
            "boot::cv.glm",
            f"for (degree in 1:10) error[degree] = {CV_GLM.format(10)}",
            "min(error)",
            0.01,
            setup="error = c()",
        ),
    ),
    *jobs(
        "select/step",
        "Stepwise search over four ladders",
        "gaussian",
        twice(3000),
        ours(f"gf.step({our_gam('y ~ x1 + x2 + x3 + x4')}, {LADDERS})", "out.fit.fittedvalues"),
        r(
            "gam::step.Gam",
            f"step.Gam(gam(y ~ x1 + x2 + x3 + x4, data=d), list({', '.join(LADDERS)}), trace=0)",
            "fitted(out)",
        ),
    ),
]
