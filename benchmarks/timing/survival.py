"""Jobs for Cox's model and for quantiles."""

from timing.job import jobs, ours, r
from timing.studies import CHOSEN, FIXED

TERMS = {name: formula[4:] for name, formula in [("chosen", CHOSEN), ("fixed", FIXED)]}
PSPLINES = " + ".join(f"pspline(x{j}, df=4)" for j in range(1, 5)) + " + g"
LINES = "Surv(y, status) ~ x1 + x2 + x3 + x4 + g"
CENTRED = "out.linear_predictor - out.linear_predictor.mean()"
R_CENTRED = "out$linear.predictors - mean(out$linear.predictors)"

# mgcv's default basis is the one that people use; its cubic one is the quickest.
BASES = {"chosen": ("", 10), "cubic": (', bs="cr"', 2)}


def chosen(name):
    basis, target = BASES[name]
    formula = CHOSEN.replace(', df="auto"', basis)
    title = f"four chosen smooths and a factor, beside the {'cubic' if basis else 'default'} basis"
    return [
        *jobs(
            f"cox/{name}",
            f"Cox: {title}",
            "survival",
            {3_000: target},
            ours(f"gf.gam('Surv(y, status) ~ {TERMS['chosen']}', d)", CENTRED),
            r("mgcv::cox.ph", f"gam({formula}, cox.ph(), d, weights=status)", R_CENTRED, 0.1),
        ),
        *jobs(
            f"quantile/{name}",
            f"The 0.9 quantile: {title}",
            "gaussian",
            {1_000: target, 10_000: target},
            ours(f"gf.gam({CHOSEN!r}, d, 'quantile(0.9)')", "out.fittedvalues"),
            r("qgam", f"qgam({formula}, d, 0.9)", "fitted(out)", 0.25),
            limit=60,
        ),
    ]


JOBS = [
    *chosen("chosen"),
    *chosen("cubic"),
    *jobs(
        "cox/fixed",
        "Cox: four smooths of 4 df and a factor",
        "survival",
        {3_000: 2, 50_000: 3},
        ours(f"gf.gam('Surv(y, status) ~ {TERMS['fixed']}', d)", CENTRED),
        r("survival::coxph", f"coxph(Surv(y, status) ~ {PSPLINES}, d)", R_CENTRED, 0.1),
        limit=60,
    ),
    *jobs(
        "cox/lines",
        "Cox: four lines and a factor, with errors and concordance",
        "survival",
        {50_000: 2, 1_000_000: 2},
        ours(f"(fit := gf.gam({LINES!r}, d)).params, fit.bse, fit.concordance", "out[0], out[1]"),
        r("survival::coxph", f"coxph({LINES}, d)", "coef(out), sqrt(diag(vcov(out)))"),
        limit=60,
    ),
]
