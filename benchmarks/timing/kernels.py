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
    *loess("one", "loess", "y ~ x1", {100: 2, 1000: 2, 10_000: 10}),
    *loess("robust", "Robust loess", "y ~ x1", twice(1000), ", family='symmetric'"),
    *loess("direct", "loess at every row", "y ~ x1", twice(1000), ", surface='direct'"),
    *loess("two", "loess of two predictors", "y ~ x1 + x3", twice(100, 1000, 10_000)),
    *loess("four", "loess of four predictors", "y ~ x1 + x2 + x3 + x4", twice(3000)),
    *loess_errors("se", "loess with standard errors", "y ~ x1", twice(100, 3000)),
    *loess_errors("se4", "The same, four predictors", "y ~ x1 + x2 + x3 + x4", twice(1000)),
    *locpoly("linear", "Local linear fit at every row", 1, twice(1000, 100_000, MILLION)),
    *locpoly("constant", "Nadaraya-Watson at every row", 0, twice(100_000)),
    *locfit("span", "Local linear fit by span", "gaussian", ["x1"], twice(1000, 100_000)),
    *locfit("two", "The same, two predictors", "gaussian", ["x1", "x2"], twice(10_000)),
    *locfit("logistic", "Local logistic fit", "binomial", ["x1"], {1000: 2, 100_000: 10}),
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
