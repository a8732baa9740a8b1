"""The jobs that draw: from a finished fit to a PNG file of the same size on each side.

The peers are R's base graphics on its Cairo device. Pictures are not compared.
"""

from timing.additive import AUTO, FOUR, our_gam, r_bam, r_gam
from timing.job import FILE, R_FILE, jobs, ours, r, twice

# Pixels across and down, and rows and columns of panels, as we lay them out at 100 dots an inch.
ONE, TWO, FOUR_PANELS, FIVE = (
    (560, 400, 1, 1),
    (800, 320, 1, 2),
    (800, 640, 2, 2),
    (1200, 640, 2, 3),
)
LOCAL = "fit = gf.local_regression('y ~ x1', d, span=0.3)"
LOCFIT = "y ~ lp(x1, nn=0.3, deg=1), d"


def plot(name, title, layout, call, setup, *peers, sizes=(3000,), data="gaussian"):
    """Make the jobs of one plot; each peer is its name, its call and its setup."""
    width, height, rows, columns = layout
    mine = ours(
        f"{call}.savefig(file, format='png'); plt.close()",
        "",
        f"import matplotlib.pyplot as plt; {FILE}; {setup}",
    )
    device = f"png(file, {width}, {height}, res=100); par(mfrow=c({rows}, {columns}))"
    sides = [
        r(peer, f"{{{device}; {drawing}; dev.off()}}", "", setup=f"{R_FILE}; {before}")
        for peer, drawing, before in peers
    ]
    return jobs(f"plot/{name}", title, data, twice(*sizes), mine, *sides)


JOBS = [
    *plot(
        "terms",
        "Four curves and a factor, with bands and rugs",
        FIVE,
        "fit.plot()",
        f"fit = {our_gam(FOUR)}",
        ("gam", "plot(fit, se=TRUE)", f"fit = {r_gam(FOUR)}"),
        ("mgcv", "plot(fit, all.terms=TRUE, shade=TRUE, rug=TRUE)", f"fit = {r_bam(AUTO)}"),
        sizes=(3000, 100_000),
    ),
    *plot(
        "surface",
        "Contours of te()",
        ONE,
        "fit.plot()",
        f"fit = {our_gam('y ~ te(x1, x2)')}",
        ("mgcv", "plot(fit, scheme=2, n2=60, rug=TRUE)", f"fit = {r_bam('y ~ te(x1, x2)')}"),
    ),
    *plot(
        "diagnostics",
        "Four views of the residuals",
        FOUR_PANELS,
        "fit.plot_diagnostics()",
        f"fit = {our_gam(FOUR)}",
        ("stats::plot.lm", "plot(fit)", "fit = lm(y ~ ns(x1, 5) + ns(x2, 5) + ns(x3, 8) + g, d)"),
        ("mgcv::gam.check", "gam.check(fit, k.rep=0)", f"fit = {r_bam(AUTO)}"),
        sizes=(3000, 100_000),
    ),
    *plot(
        "coplot",
        "Scatter and smooth in six slices",
        (780, 480, 1, 1),
        "gf.coplot('y ~ x1 | x2', d, number=6)",
        "",
        ("graphics::coplot", "coplot(y ~ x1 | x2, d, panel=panel.smooth, span=0.75, iter=0)", ""),
        sizes=(3000, 100_000),
    ),
    *plot(
        "smooth",
        "A smoother with its band and data",
        ONE,
        "fit.plot()",
        LOCAL,
        ("locfit", "plot(fit, band='global', get.data=TRUE)", f"fit = locfit({LOCFIT})"),
    ),
    *plot(
        "coefficients",
        "Local levels and slopes, with bands",
        TWO,
        "fit.plot_coefficients()",
        LOCAL,
        (
            "locfit",
            "for (fit in fits) plot(fit, band='global')",
            f"fits = list(locfit({LOCFIT}), locfit({LOCFIT}, deriv=1))",
        ),
    ),
    *plot(
        "kernel",
        "The equivalent kernel at three points",
        ONE,
        "fit.plot_equivalent_kernel({'x1': [0.1, 0.5, 0.9]})",
        LOCAL,
        ("locfit", f"matplot(d$x1, locfit({LOCFIT}, ev=c(0.1, 0.5, 0.9), geth=1), pch=20)", ""),
    ),
    *plot(
        "tuning",
        "Cross-validation errors with their bars",
        ONE,
        "tuning.plot()",
        "tuning = gf.tune('y ~ poly(x1, k)', d, {'k': range(1, 11)})",
        (
            "graphics",
            "plot(error, type='b'); segments(1:10, error * 0.97, y1=error * 1.03)",
            "error = sapply(1:10, function(k) sigma(lm(y ~ poly(x1, k), d))^2)",
        ),
    ),
    *plot(
        "density",
        "A density with its rug",
        ONE,
        "gf.kde('~ x1', d, 0.1).plot()",
        "",
        ("stats::density", "plot(density(d$x1, 0.1)); rug(d$x1)", ""),
        data="normal",
    ),
    *plot(
        "classes",
        "Four predictors' densities in five classes",
        FOUR_PANELS,
        "gf.naive_bayes('g ~ .', d, bandwidth=0.3).plot()",
        "",
        (
            "stats::density",
            "for (x in d[1:4]) {matplot(seq(-4, 8, length=512), sapply(split(x, d$g), "
            "function(v) density(v, 0.3, from=-4, to=8)$y), type='l'); "
            "legend('topright', levels(d$g), col=1:5, lty=1:5)}",
            "",
        ),
        data="clusters",
    ),
]
