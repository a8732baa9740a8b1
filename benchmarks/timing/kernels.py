"""The jobs for stand-alone smoothers, densities and classifiers.

Our fits evaluate lazily, so each job asks for the values that it names, as the peer computes them.
"""

from timing.job import jobs, ours, python, r, twice

MILLION = 1_000_000
MARGINS = "X = d.drop(columns='g')"
GRID = (
    "from KDEpy import FFTKDE; from scipy.interpolate import RegularGridInterpolator\n"
    "h = len(d) ** (-1 / 6); X = d.to_numpy(); axis = np.linspace(-6, 6, 256)\n"
    "grid = np.dstack(np.meshgrid(axis, axis, indexing='ij')).reshape(-1, 2)\n"
)
SPAN = "gf.local_regression('y ~ x1', d, span=0.3)"
LOCFIT = "locfit(y ~ lp(x1, nn=0.3, deg=1), d{})"
EM = "from sklearn.mixture import GaussianMixture; " + MARGINS


def spline(name, title, targets, our_options, r_options, tolerance):
    mine = ours(f"gf.smooth_spline('y ~ x1', d{our_options}).fittedvalues")
    call = f"smooth.spline(d$x1, d$y, {r_options})"
    peer = r("stats::smooth.spline", call, "predict(out, d$x1)$y", tolerance)
    return jobs(f"spline/{name}", title, "gaussian", targets, mine, peer)


def loess(name, title, formula, targets, options="", data="gaussian"):
    mine = ours(f"gf.loess({formula!r}, d{options}).fittedvalues")
    peer = r("stats::loess", f"loess({formula}, d{options})", "fitted(out)")
    return jobs(f"loess/{name}", title, data, targets, mine, peer)


def loess_errors(name, title, formula, targets, data="gaussian"):
    """Time standard errors at 100 rows. R's default approximates the residual df; ours is exact."""
    call = f"gf.loess({formula!r}, d).predict(d.head(100), se_fit=True)"
    r_call = f"predict(loess({formula}, d), head(d, 100), se=TRUE)"
    peer = r("stats::loess", r_call, "out$fit, mean(out$se.fit)", tolerance=0.02)
    mine = ours(call, "out['fit'], out['se'].mean()")
    return jobs(f"loess/{name}", title, data, targets, mine, peer)


def locpoly(name, title, degree, targets):
    call = f"gf.local_regression('y ~ x1', d, 'gaussian', bandwidth=0.03, degree={degree})"
    r_call = f"approx(locpoly(d$x1, d$y, degree={degree}, bandwidth=0.03), xout=d$x1)$y"
    peer = r("KernSmooth::locpoly", r_call, tolerance=0.01)
    return jobs(f"local/{name}", title, "gaussian", targets, ours(f"{call}.fittedvalues"), peer)


def locfit(name, title, data, predictors, targets):
    """Compare with locfit's default, which interpolates between fits at a few vertices."""
    options = f"span=0.3, family={data!r}, normalize=False"
    mine = ours(f"gf.local_regression('y ~ {' + '.join(predictors)}', d, {options}).fittedvalues")
    call = f"fitted(locfit(y ~ lp({', '.join(predictors)}, nn=0.3, deg=1), d, family={data!r}))"
    return jobs(f"local/{name}", title, data, targets, mine, r("locfit", call, tolerance=0.1))


def local(name, title, mine, peer, data="gaussian"):
    return jobs(f"local/{name}", title, data, twice(3000), mine, peer)


def density(name, title, data, targets, tolerance, newdata=""):
    """Compare with the peers' default grids, 401 and 1,024 points, which are coarser than ours."""
    call = "np.interp(x, *FFTKDE(bw=0.1).fit(x).evaluate())"
    return jobs(
        f"kde/{name}",
        title,
        data,
        targets,
        ours(f"gf.kde('~ x1', d, 0.1).pdf({newdata})"),
        r("KernSmooth::bkde", "approx(bkde(d$x1, bandwidth=0.1), xout=d$x1)$y", "out", tolerance),
        python("KDEpy", "from KDEpy import FFTKDE; x = d.x1.to_numpy()", call, "out", tolerance),
    )


JOBS = [
    *spline("df", "Smoothing spline of 8 df", twice(300, 100_000), ", df=8", "df=8", 1e-3),
    *spline("loocv", "The same by LOOCV", {300: 2, 3000: 2, 100_000: 5}, "", "cv=TRUE", 0.02),
    *jobs(
        "spline/slope",
        "Spline of 8 df, and its derivative at every row",
        "gaussian",
        twice(3000),
        ours("gf.smooth_spline('y ~ x1', d, df=8).derivative()"),
        r("stats::smooth.spline", "predict(smooth.spline(d$x1, d$y, df=8), d$x1, deriv=1)$y"),
    ),
    *jobs(
        "spline/criteria",
        "LOOCV along all df",
        "gaussian",
        twice(3000),
        ours("gf.smooth_spline('y ~ x1', d, df=8).criterion_curve()", "out['loocv'].min()"),
        r(
            "stats::smooth.spline",
            "sapply(seq(0, 1.5, length=50), "
            "function(spar) smooth.spline(d$x1, d$y, spar=spar, cv=TRUE)$cv.crit)",
            "min(out)",
        ),
    ),
    *loess("one", "loess", "y ~ x1", {100: 2, 1000: 2, 10_000: 10}),
    *loess("robust", "Robust loess", "y ~ x1", twice(1000), ", family='symmetric'"),
    *loess("direct", "loess at every row", "y ~ x1", twice(1000), ", surface='direct'"),
    *loess("two", "loess of two predictors", "y ~ x1 + x3", twice(100, 1000, 10_000)),
    *loess("four", "loess of four predictors", "y ~ x1 + x2 + x3 + x4", twice(3000)),
    *loess_errors("se", "loess with standard errors", "y ~ x1", twice(100, 3000)),
    *loess_errors("se4", "The same, four predictors", "y ~ x1 + x2 + x3 + x4", twice(1000)),
    *jobs(
        "loess/summary",
        "loess and its printed summary",
        "gaussian",
        twice(1000),
        ours("str((fit := gf.loess('y ~ x1', d)).summary())", "fit.enp"),
        r("stats::loess", "print(summary(loess(y ~ x1, d)))", "out$enp", 0.1),
    ),
    *locpoly("linear", "Local linear fit at every row", 1, twice(1000, 100_000, MILLION)),
    *locpoly("constant", "Nadaraya-Watson at every row", 0, twice(100_000)),
    *locfit("span", "Local linear fit by span", "gaussian", ["x1"], twice(1000, 100_000)),
    *locfit("two", "The same, two predictors", "gaussian", ["x1", "x2"], twice(10_000)),
    *locfit("surface", "Local logistic surface", "binomial", ["x1", "x2"], twice(10_000)),
    *locfit("three", "Local linear, three predictors", "gaussian", ["x1", "x2", "x3"], twice(3000)),
    *locfit("logistic", "Local logistic fit", "binomial", ["x1"], {1000: 2, 100_000: 10}),
    *local(
        "average",
        "Moving average by kernel_smooth",
        ours("gf.kernel_smooth('y ~ x1', d, 'uniform', bandwidth=0.03).fittedvalues"),
        r("stats::ksmooth", "ksmooth(d$x1, d$y, 'box', 0.06, x.points=d$x1)", "out$y[rank(d$x1)]"),
    ),
    *local(
        "auto",
        "Local linear fit with its bandwidth by LOOCV",
        ours("gf.local_regression('y ~ x1', d, bandwidth='auto').fittedvalues"),
        r(
            "locfit",
            "{h = optimize(function(h) lcv(y ~ lp(x1, h=h, deg=1), data=d)[['cv']], c(0.02, 1), "
            "tol=0.001)$minimum; fitted(locfit(y ~ lp(x1, h=h, deg=1), d))}",
            tolerance=0.1,
        ),
    ),
    *local(
        "se",
        "Local linear fit with standard errors at 100 rows",
        ours(f"{SPAN}.predict(d.head(100), se_fit=True)", "out['fit'], out['se'].mean()"),
        r(
            "locfit",
            f"predict({LOCFIT.format('')}, head(d, 100), se.fit=TRUE)",
            "out$fit, mean(out$se.fit)",
            0.1,
        ),
    ),
    *local(
        "slope",
        "Its derivative at every row",
        ours(f"{SPAN}.derivative()"),
        r("locfit", f"predict({LOCFIT.format(', deriv=1')}, d)", tolerance=0.1),
    ),
    *local(
        "kernel",
        "Its equivalent kernel at 100 rows",
        ours(f"{SPAN}.equivalent_kernel(d.head(100))", "out.T"),
        r("locfit", LOCFIT.format(", ev=d$x1[1:100], geth=1")),
    ),
    *local(
        "varying",
        "A varying coefficient at 100 rows",
        ours(
            "gf.local_regression('y ~ x2 | x1', d, span=0.3, degree=0).coefficients(d.head(100))",
            "out['x2']",
        ),
        r(
            "stats::lm.wfit",
            "{X = cbind(1, d$x2); sapply(d$x1[1:100], function(at) {u = abs(d$x1 - at); "
            "k = 0.3 * nrow(d); u = u / sort(u, partial=k)[k]; near = u < 1; "
            "lm.wfit(X[near, ], d$y[near], (1 - u[near]^3)^3)$coefficients})}",
            "out[2, ]",
        ),
    ),
    *local(
        "classes",
        "Local probabilities of five classes",
        ours("gf.local_regression('g ~ x1', d, span=0.6, family='multinomial').predict_proba()"),
        r(
            "locfit",
            "proportions(sapply(levels(d$g), function(level) "
            "fitted(locfit(g == level ~ lp(x1, nn=0.6, deg=1), d, family='binomial'))), 1)",
            tolerance=0.1,
        ),
        "clusters",
    ),
    *local(
        "forecast",
        "Local autoregression, forecast 12 steps",
        ours("gf.local_regression('y ~ lag(y, 1)', d, span=0.3).forecast(12)", "np.mean(out)"),
        r(
            "locfit",
            "{fit = locfit(d$y[-1] ~ lp(head(d$y, -1), nn=0.3, deg=1)); "
            "Reduce(function(y, step) predict(fit, y), 1:12, tail(d$y, 1), accumulate=TRUE)[-1]}",
            "mean(out)",
            0.01,
        ),
        "series",
    ),
    *density("one", "Density at every row", "normal", twice(1000, 100_000, MILLION), 0.01),
    *density("new", "The same, passed as new data", "normal", twice(100_000), 0.01, "d"),
    *density("skew", "The same, lognormal", "lognormal", twice(100_000), 0.2),
    *jobs(
        "kde/sj",
        "Sheather-Jones bandwidth",
        "normal",
        twice(1000, 100_000),
        ours("gf.kde('~ x1', d).bandwidth"),
        r("stats::bw.SJ", "bw.SJ(d$x1)", tolerance=0.03),
    ),
    *jobs(
        "kde/log",
        "Log density at every row",
        "normal",
        twice(100_000),
        ours("gf.kde('~ x1', d, 0.1).logpdf()"),
        r("KernSmooth::bkde", "log(approx(bkde(d$x1, bandwidth=0.1), xout=d$x1)$y)", "out", 0.01),
    ),
    *jobs(
        "kde/sample",
        "Draw as many rows from a 2-D density",
        "normal",
        twice(100_000),
        ours("gf.kde('~ x1 + x2', d, [0.5, 0.5]).sample(len(d))", "out.to_numpy().std()"),
        python(
            "scipy",
            "from scipy.stats import gaussian_kde",
            "gaussian_kde(d.to_numpy().T, 0.5).resample(len(d), seed=0)",
            "out.std()",
            0.01,
        ),
    ),
    *jobs(
        "kde/two",
        "2-D density at every row",
        "normal",
        twice(1000, 100_000, MILLION),
        ours("gf.kde('~ x1 + x2', d, [h, h]).pdf()", setup="h = len(d) ** (-1 / 6)"),
        python(
            "KDEpy",
            GRID,
            "RegularGridInterpolator((axis, axis), "
            "FFTKDE(bw=h).fit(X).evaluate(grid).reshape(256, 256))(X)",
            tolerance=0.01,
        ),
    ),
    *jobs(
        "kde/grid",
        "2-D density on a 256 x 256 grid",
        "normal",
        twice(100_000, MILLION),
        ours(
            "gf.kde('~ x1 + x2', d, [h, h]).pdf(new)",
            setup=GRID + "new = pd.DataFrame(grid, columns=d.columns)",
        ),
        python("KDEpy", GRID, "FFTKDE(bw=h).fit(X).evaluate(grid)", tolerance=0.01),
    ),
    *jobs(
        "mixture/em",
        "Five Gaussians in 4-D, 50 EM steps",
        "clusters",
        {300: 2, 100_000: 4},
        ours(
            "gf.gaussian_mixture('~ . - g', d, 5, restarts=1, tolerance=0, max_iterations=50)",
            "out.llf / len(d)",
        ),
        python(
            "scikit-learn",
            EM,
            "GaussianMixture(5, reg_covar=0, tol=0, max_iter=50, random_state=0).fit(X)",
            "out.score(X)",
        ),
    ),
    *jobs(
        "mixture/bic",
        "One to nine Gaussians by BIC",
        "clusters",
        twice(1000),
        ours("gf.gaussian_mixture('~ . - g', d, range(1, 10), restarts=1)", "out.llf"),
        r("mclust", "Mclust(d[1:4], 1:9, 'VVV', verbose=FALSE)", "out$loglik"),
    ),
    *jobs(
        "mixture/use",
        "A mixture's log density, responsibilities and draws",
        "clusters",
        twice(3000, 100_000),
        ours(
            "(fit.logpdf(d), fit.responsibilities(d), fit.sample(len(d)))",
            "out[0], out[1].max(axis=1)",
            "fit = gf.gaussian_mixture('~ . - g', d.head(3000), 5)",
        ),
        python(
            "scikit-learn",
            EM + "; fit = GaussianMixture(5, tol=1e-9, n_init=3, random_state=0).fit(X.head(3000))",
            "(fit.score_samples(X), fit.predict_proba(X), fit.sample(len(d)))",
            "out[0], out[1].max(axis=1)",
        ),
    ),
    *jobs(
        "classify/bayes",
        "Gaussian naive Bayes: fit and probabilities",
        "clusters",
        twice(300, 100_000),
        ours("gf.naive_bayes('g ~ .', d, 'gaussian').predict_proba(d)"),
        python(
            "scikit-learn",
            "from sklearn.naive_bayes import GaussianNB; " + MARGINS,
            "GaussianNB().fit(X, d.g).predict_proba(X)",
            tolerance=0.01,
        ),
        r("e1071", "predict(naiveBayes(g ~ ., d), d, type='raw')", tolerance=0.01),
        limit=2,
    ),
    *jobs(
        "classify/kernel",
        "Kernel naive Bayes: fit and confusion table",
        "clusters",
        twice(3000),
        ours("gf.naive_bayes('g ~ .', d, bandwidth=0.3).confusion()"),
        r(
            "KernSmooth::bkde",
            "table(max.col(sapply(split(d[1:4], d$g), function(rows) log(nrow(rows)) + rowSums("
            "mapply(function(own, x) log(pmax(approx(bkde(own, bandwidth=0.3), xout=x, rule=2)$y, "
            "1e-300)), rows, d[1:4]))), 'first'), d$g)",
            tolerance=0.01,
        ),
    ),
    *jobs(
        "classify/kde",
        "Class densities in 2-D: fit and probabilities",
        "clusters",
        twice(3000),
        ours("gf.kde_classifier('g ~ x1 + x2', d, [0.5, 0.5]).predict_proba(d)"),
        python(
            "scikit-learn",
            "from sklearn.neighbors import KernelDensity; X = d[['x1', 'x2']]",
            "np.array([len(rows) * np.exp(KernelDensity(bandwidth=0.5, rtol=1e-4).fit(rows)"
            ".score_samples(X)) for _, rows in X.groupby(d.g)])",
            "(out / out.sum(axis=0)).T",
        ),
    ),
    *jobs(
        "classify/mixture",
        "Two Gaussians a class: fit and probabilities",
        "clusters",
        twice(3000),
        ours("gf.mixture_classifier('g ~ .', d, 2, restarts=1, tolerance=1e-5).predict_proba(d)"),
        r(
            "mclust",
            "predict(MclustDA(d[1:4], d$g, 2, 'VVV', verbose=FALSE), d[1:4])$z",
            "out",
            0.1,
        ),
    ),
]
