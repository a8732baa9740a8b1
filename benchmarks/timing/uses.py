"""The jobs that use an additive model once it is fitted."""

from timing.additive import AUTO, FOUR, PARAMETRIC, our_gam, r_bam, r_gam
from timing.job import FILE, R_FILE, jobs, ours, r, twice

SMALLER = "y ~ s(x1, 5) + x2 + x3 + g"
BY = "y ~ g + s(x1, AUTO, by=g)"
GRID = "grid = d.iloc[[0] * 200].assign(x1=np.linspace(0.01, 0.99, 200))"
R_GRID = "grid = transform(d[rep(1, 200), ], x1=seq(0.01, 0.99, length=200))"
CURVE = ("out['fit'], out['se'].mean()", "out$fit, mean(out$se.fit)")
# mgcv's help pages get bands, slopes and differences from the matrix X of a linear function.
CONTRAST = "list(fit=X %*% coef(fit), se.fit=sqrt(rowSums(X %*% fit$Vp * X)))"
MATRIX = "METHOD(fit, {}, type='lpmatrix')"


def using(name, title, targets, call, answer, peer, setup=""):
    """Time a use of a fresh fit of four smooths. The fit, and what it forms lazily, count too."""
    mine = ours(call.replace("FIT", our_gam(FOUR)), answer, setup)
    return jobs(f"use/{name}", title, "gaussian", targets, mine, peer)


def predicting(name, title, targets, our_call, r_call, answers=("out", "out"), formula=AUTO):
    """Time predictions alone, from a fit to the first 3,000 rows, by each METHOD of mgcv."""
    setup = f"new = d; d = d.head(3000); fit = {our_gam(formula)}; one = new.head(1); {GRID}"
    r_setup = f"new = d; d = head(d, 3000); fit = {r_bam(formula)}; one = head(new, 1); {R_GRID}"
    peers = [
        r(f"mgcv::{method}", r_call.replace("METHOD", method), answers[1], 0.25, r_setup)
        for method in ("predict.gam", "predict.bam")
    ]
    mine = ours(our_call, answers[0], setup)
    return jobs(f"predict/{name}", title, "gaussian", targets, mine, *peers)


JOBS = [
    *using(
        "summary",
        "Fit, printed summary and standard errors",
        {3000: 2, 100_000: 15},
        "(str((fit := FIT).summary()), fit.predict(se_fit=True))",
        "out[1]['fit'], out[1]['se'].mean()",
        r(
            "gam",
            f"{{fit = {r_gam(FOUR)}; print(summary(fit)); predict(fit, se.fit=TRUE)}}",
            "out$fit, mean(out$se.fit)",
            tolerance=0.05,
        ),
    ),
    *using(
        "anova",
        "Two fits and their printed anova",
        twice(3000),
        f"str(table := gf.anova({our_gam(SMALLER)}, FIT))",
        "table.table['Resid. Dev']",
        r(
            "gam",
            f"print(anova({r_gam(SMALLER)}, {r_gam(FOUR)}, test='F'))",
            "out[['Resid. Dev']]",
        ),
    ),
    *using(
        "effects",
        "Fit, and each curve with its band",
        twice(3000),
        "[fit.partial_effect(term) for fit in [FIT] for term in fit.terms]",
        "np.ptp(out[0]['fit'])",
        r("gam", f"preplot({r_gam(FOUR)})", "diff(range(out[[1]]$y))", tolerance=0.01),
    ),
    *jobs(
        "use/diagnostics",
        "Automatic fit, hat values and concurvity",
        "gaussian",
        twice(3000),
        ours(f"((fit := {our_gam(AUTO)}).hatvalues.sum(), fit.concurvity())", "out[0]"),
        r("mgcv::bam", f"list(sum((fit = {r_bam(AUTO)})$edf), concurvity(fit))", "out[[1]]", 0.2),
    ),
    *jobs(
        "use/check",
        "Automatic fit, and a test for pattern left",
        "gaussian",
        twice(3000),
        ours(f"{our_gam(AUTO)}.check()", ""),
        r("mgcv::k.check", f"k.check({r_bam(AUTO)})", ""),
    ),
    *jobs(
        "use/influence",
        "Logistic GLM, intervals, residuals and Cook's distances",
        "binomial",
        twice(3000),
        ours(
            f"[(fit := {our_gam(PARAMETRIC, 'binomial')}).conf_int(), fit.cov_params(), "
            "fit.residuals(), fit.cooks_distance()]",
            "*out",
        ),
        r(
            "stats::glm",
            f"list(confint.default(fit <- glm({PARAMETRIC}, binomial, d)), vcov(fit), "
            "residuals(fit), cooks.distance(fit))",
            "out[[1]], out[[2]], out[[3]], out[[4]]",
        ),
    ),
    *using(
        "update",
        "Update a fit with more terms",
        twice(3000),
        "fit.update('. ~ . + s(x4, 4)')",
        "out.fittedvalues",
        r("gam", "update(fit, . ~ . + s(x4, 4))", "fitted(out)", setup=f"fit = {r_gam(SMALLER)}"),
        f"fit = {our_gam(SMALLER)}",
    ),
    *using(
        "simulate",
        "Simulate 100 responses for each row",
        twice(3000),
        "fit.simulate(100)",
        "out.mean(axis=1), out.std(axis=1).mean()",
        r(
            "stats::simulate",
            "simulate(fit, 100)",
            "rowMeans(out), mean(apply(out, 1, sd))",
            0.2,
            f"library(gam); fit = {r_gam(FOUR)}",
        ),
        f"fit = {our_gam(FOUR)}",
    ),
    *jobs(
        "use/save",
        "Automatic fit, saved to a file",
        "gaussian",
        twice(3000),
        ours(f"{our_gam(AUTO)}.save(file)", "gf.load(file).predict(d)", FILE),
        r(
            "mgcv::bam",
            f"saveRDS({r_bam(AUTO)}, file, compress=FALSE)",
            "predict(readRDS(file), d)",
            0.1,
            R_FILE,
        ),
    ),
    *jobs(
        "use/load",
        "Load that file, and predict 100 rows",
        "gaussian",
        twice(3000),
        ours("gf.load(file).predict(d.head(100))", setup=f"{FILE}; {our_gam(AUTO)}.save(file)"),
        r(
            "mgcv::predict.gam",
            "predict.gam(readRDS(file), head(d, 100))",
            tolerance=0.1,
            setup=f"{R_FILE}; saveRDS({r_bam(AUTO)}, file, compress=FALSE)",
        ),
    ),
    *using(
        "export",
        "An anova table as HTML, Markdown and LaTeX",
        twice(3000),
        "(table.to_html(), table.to_markdown(), table.to_latex())",
        "",
        r(
            "knitr::kable",
            "lapply(c('html', 'pipe', 'latex'), kable, x=table)",
            "",
            setup=f"library(gam); table = anova({r_gam(SMALLER)}, {r_gam(FOUR)}, test='F')",
        ),
        f"table = gf.anova({our_gam(SMALLER)}, {our_gam(FOUR)})",
    ),
    *using(
        "design",
        "The columns of bs() for new rows",
        twice(3000),
        "term.design_matrix(d)",
        "out",
        r("splines", "predict(term, d$x1)", setup="term = bs(d$x1, df=8)"),
        "(term,) = gf.gam('y ~ bs(x1, df=8)', d).terms.values()",
    ),
    *predicting("one", "Predict one row", twice(3000), "fit.predict(one)", "METHOD(fit, one)"),
    *predicting(
        "se",
        "Predict with standard errors",
        {3000: 2, 1_000_000: 5},
        "fit.predict(new, se_fit=True)",
        "METHOD(fit, new, se.fit=TRUE)",
        CURVE,
    ),
    *predicting(
        "terms",
        "Predict each term",
        twice(3000, 100_000),
        "fit.predict(new, type='terms')",
        "METHOD(fit, new, type='terms')",
        ("out.iloc[:, 0]", "out[, 's(x1)']"),
    ),
    *predicting(
        "interval",
        "Prediction intervals",
        twice(3000),
        "fit.predict(new, interval='prediction')",
        "{p = METHOD(fit, new, se.fit=TRUE); "
        "c(p$fit) + sqrt(c(p$se.fit)^2 + fit$sig2) %o% qt(c(0.025, 0.975), fit$df.residual)}",
        ("out[['lower', 'upper']]", "out"),
    ),
    *predicting(
        "band",
        "A simultaneous band at 200 rows, from 5,000 draws",
        twice(3000),
        "fit.predict(grid, interval='simultaneous')",
        f"{{X = {MATRIX.format('grid')}; band = {CONTRAST}; "
        "z = abs(tcrossprod(rmvn(5000, 0 * coef(fit), fit$Vp), X / band$se.fit)); "
        "band$se.fit * quantile(z[cbind(1:5000, max.col(z, 'first'))], 0.95)}",
        ("(out['upper'] - out['fit']).mean()", "mean(out)"),
    ),
    *predicting(
        "slope",
        "A curve's derivative at 200 values, with its band",
        twice(3000),
        "fit.derivative(next(iter(fit.terms)), at=grid.x1)",
        f"{{X = {MATRIX.format('rbind(transform(grid, x1=x1 + 1e-6), grid)')}; "
        f"X = (X[1:200, ] - X[-(1:200), ]) / 1e-6; {CONTRAST}}}",
        ("out['fit']", "out$fit"),
    ),
    *predicting(
        "contrast",
        "The difference of two curves, with its band",
        twice(3000),
        "fit.difference(list(fit.terms)[1], *d.g.cat.categories[:2], at=grid.x1)",
        f"{{X = {MATRIX.format('data.frame(x1=grid$x1, g=rep(levels(d$g)[1:2], each=200))')}; "
        f"X = X[1:200, ] - X[-(1:200), ]; {CONTRAST}}}",
        ("out['fit'].mean(), out['se'].mean()", "mean(out$fit), mean(out$se.fit)"),
        BY,
    ),
]
