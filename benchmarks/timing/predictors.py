"""Jobs for models of several linear predictors."""

from timing.job import jobs, ours, r, twice
from timing.studies import CHOSEN

SPREAD = '~ s(x1, df="auto") + s(x2, df="auto")'
LINES = "y ~ x1 + x2 + x3 + x4 + g"
BOTH = "out.fittedvalues, out.components['dispersion'].fittedvalues"
R_BOTH = "fitted(out)[, 1], 1 / fitted(out)[, 2]"


def spread(name, basis, targets):
    """mgcv's default basis is the one that people use; its cubic one is the quickest."""
    formulas = f"list({CHOSEN}, {SPREAD})".replace(', df="auto"', basis)
    return jobs(
        f"dispersion/{name}",
        "Four chosen smooths and a factor, and two for the spread, beside the "
        f"{'cubic' if basis else 'default'} basis",
        "two gaussian",
        targets,
        ours(f"gf.gam({CHOSEN!r}, d, dispersion={SPREAD!r})", BOTH),
        r("mgcv::gaulss", f"gam({formulas}, gaulss(), d)", R_BOTH, 0.1),
        limit=60,
    )


JOBS = [
    *spread("chosen", "", {3_000: 10}),
    *spread("cubic", ', bs="cr"', twice(3_000, 50_000)),
    *jobs(
        "zeros/lines",
        "Zero-inflated Poisson: lines and a factor, with errors",
        "two poisson",
        twice(3_000, 50_000),
        ours(
            f"(fit := gf.gam({LINES!r}, d, 'poisson', zero_inflation='~ x1 + x2')).params, fit.bse",
            "out[0], out[1]",
        ),
        r(
            "pscl::zeroinfl",
            f"zeroinfl({LINES} | x1 + x2, d)",
            "coef(out, 'count'), sqrt(diag(vcov(out, 'count')))",
        ),
    ),
    *jobs(
        "classes/chosen",
        "Three classes: four chosen smooths and a factor",
        "two multinomial",
        twice(3_000),
        ours(f"gf.gam({CHOSEN!r}, d, 'multinomial')", "out.linear_predictor"),
        r(
            "mgcv::multinom",
            f"gam(list({CHOSEN}, {CHOSEN[2:]}), multinom(2), d)".replace('df="auto"', 'bs="cr"'),
            "out$linear.predictors[, 1]",
            0.1,
        ),
        limit=60,
    ),
    *jobs(
        "classes/lines",
        "Three classes: lines and a factor",
        "two multinomial",
        twice(3_000, 50_000),
        ours(f"gf.gam({LINES!r}, d, 'multinomial')", "out.params"),
        r("nnet::multinom", f"multinom({LINES}, d, trace=FALSE)", "coef(out)[1, ]"),
    ),
]
