"""Jobs for the models beyond R gam."""

from timing.additive import gamrs
from timing.job import jobs, ours, python, r, twice
from timing.responses import MGCV

CHOSEN = "y ~ " + " + ".join(f's(x{j}, df="auto")' for j in range(1, 5)) + " + g"
FIXED = CHOSEN.replace(', df="auto"', "")
CUBIC = CHOSEN.replace('df="auto"', 'bs="cr", k=20')
GAMRS = {"nb": "'nb'", "tweedie": "'tw'", "t": "'scat'", "ordinal": "'ocat', r=5"}


def family(name):
    peers = [
        r(
            "mgcv::bam",
            f"bam({CUBIC}, {MGCV[name]}, d, discrete=TRUE)",
            "scale(out$linear.predictors)",
            0.1,
        )
    ]
    if name in GAMRS:
        peers.append(gamrs(GAMRS[name]))
    answer = "(out.linear_predictor - out.linear_predictor.mean()) / out.linear_predictor.std()"
    mine = ours(f"gf.gam({CHOSEN!r}, d, {name!r})", answer)
    return jobs(
        f"family/{name}",
        f"Four chosen smooths and a factor, {name}",
        name,
        twice(20_000),
        mine,
        *peers,
        limit=20,
    )


def mixed(name, title, data, targets, formula, family="gaussian", tolerance=1e-3):
    """Compare the coefficients and their errors with lme4's."""
    call = f"lmer({formula}, d)" if family == "gaussian" else f"glmer({formula}, d, {family})"
    mine = ours(
        f"(fit := gf.gam({formula!r}, d, {family!r})).params, fit.bse",
        "np.concatenate(out)",
        "import numpy as np",
    )
    peer = r("lme4", f"coef(summary({call}))", "c(out[, 1:2])", tolerance)
    return jobs(f"groups/{name}", title, data, targets, mine, peer, limit=30)


CURVES = 'y ~ s(x, k=10) + z + s(x, id, bs="fs", k=5)'
JOBS = [
    *(job for name in MGCV for job in family(name)),
    *mixed(
        "slopes",
        "Correlated slopes in groups of 25, with errors",
        "slopes",
        {50_000: 3},
        "y ~ x + z + (x | id)",
    ),
    *mixed(
        "tens",
        "Intercepts in groups of 10, with errors",
        "tens",
        {1_000_000: 2},
        "y ~ x + z + (1 | id)",
    ),
    *mixed(
        "crossed",
        "InstEval, crossed intercepts, with errors",
        "InstEval",
        {73_421: 3},
        "y ~ service + (1 | s) + (1 | d) + (1 | dept)",
    ),
    *mixed(
        "binary",
        "Binary rows in groups of 10, with errors",
        "binary groups",
        {20_000: 5},
        "y ~ x + z + (1 | id)",
        "binomial",
        0.02,
    ),
    *jobs(
        "groups/curves",
        "Random curves in groups of 40, with errors",
        "curves",
        {2_000: 10},
        ours(f"gf.gam({CURVES!r}, d).predict(se_fit=True)", "out['fit']"),
        r(
            "mgcv::bam",
            f"predict(bam({CURVES}, data=d, discrete=TRUE), se.fit=TRUE)",
            "out$fit",
            0.05,
        ),
        limit=30,
    ),
    *jobs(
        "errors/cluster",
        "Four smooths with clustered errors, beside two plain fits",
        "levels",
        {100_000: 1},
        ours(f"gf.gam({FIXED!r}, d, errors='cluster(id)').bse", ""),
        python(
            "two plain fits",
            "import gamformula as gf",
            f"[gf.gam({FIXED!r}, d).bse for _ in 'ab']",
            "",
        ),
    ),
]
