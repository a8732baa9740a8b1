"""Cox's model and quantiles on simulated data: error beside R's, and the level of their inference.

    python benchmarks/survival.py [--draws 1000] [--only accuracy|size]

The tables are printed as Markdown. Accuracy takes a fiftieth of the draws, and needs mgcv and qgam.
"""

import argparse
import os
import warnings

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
import pandas as pd
from accuracy import TRUTHS, mgcv_error
from dependence import curve
from scipy import stats
from tabulate import tabulate
from timing.responses import censored

import gamformula as gf

NOISES = {"normal": stats.norm(), "skewed": stats.gamma(2, scale=0.7), "t(3)": stats.t(3)}
TERMS = 's(x, df="auto") + s(z, df="auto") + w'


def hazards(rng, eta, columns):
    return censored(rng, eta) | {"eta": eta}


def spread_out(noise, q, slope):
    """Return a way to draw responses whose spread grows with z, and their true quantile."""

    def draw(rng, eta, columns):
        spread = 0.5 + slope * columns["z"]
        y = eta + spread * NOISES[noise].rvs(len(eta), random_state=rng)
        return {"y": y, "eta": eta + spread * NOISES[noise].ppf(q)}

    return draw


def accuracy(name, draw, q, count):
    truth, ours, theirs = TRUTHS["additive"]
    frames, errors = [], []
    for seed in range(count):
        rng = np.random.default_rng(seed)
        columns = dict(zip("xzv", rng.random((3, 1000)), strict=True))
        frames.append(data := pd.DataFrame(columns | draw(rng, truth(**columns, g=0), columns)))
        data["seed"] = seed
        if q:
            gaps = gf.gam(ours, data, f"quantile({q})").linear_predictor - data.eta
        else:
            gaps = gf.gam(f"Surv(y, status){ours[1:]}", data).linear_predictor - data.eta
        errors.append(np.sqrt(np.mean(gaps**2)) if q else gaps.std())
    peer = mgcv_error(frames, theirs, str(q or "cox.ph()"), centred=not q)
    return [name, np.mean(errors), peer, np.mean(errors) / peer]


def table(rng, rows):
    data = pd.DataFrame({"x": rng.random(rows), "z": rng.random(rows), "w": rng.normal(size=rows)})
    return data.assign(eta=curve(data.z) + data.w / 2, g=np.arange(rows) // 10)


def judge(fit, data, truth):
    """Return whether x is called needed and non-linear, and how the slope and curve are covered."""
    summary, (lower, upper) = fit.summary(), fit.conf_int().loc["w"]
    band, truth = fit.partial_effect("z", at=data.z.to_numpy()[:50]), (truth - truth.mean())[:50]
    p_values = summary.terms.iloc[0, -1], summary.nonparametric.iloc[0, -1]
    covered = (band["lower"].to_numpy() < truth) & (truth < band["upper"].to_numpy())
    return [*np.less(p_values, 0.05), lower < 0.5 < upper, covered.mean()]


def cox_level(rng, rows, ties=0, frailty=0.0):
    data = table(rng, rows)
    data = data.assign(**censored(rng, data.eta + frailty * rng.normal(size=rows)[data.g]))
    if ties:
        data["y"] = np.ceil(ties * data.y.rank(pct=True))
    fit = gf.gam(f"Surv(y, status) ~ {TERMS}{' + (1 | g)' * bool(frailty)}", data)
    new = pd.DataFrame({"x": [0.5], "z": [0.5], "w": [0.0], "g": [-1]})
    limits = fit.survival(new, 0.5, interval="confidence").iloc[0].droplevel(1)
    is_covered = limits["lower"] < np.exp(-(0.5**1.5) * np.exp(curve(0.5))) < limits["upper"]
    is_changing = fit.check_hazards().frame.iloc[-1, -1] < 0.05
    gap = fit.avg_comparisons({"w": (0, 1)}, times=0.5).iloc[0] if not ties else {}
    low, high = (np.exp(-(0.5**1.5) * np.exp(curve(data.z) + w / 2)).mean() for w in (0, 1))
    is_plain = not (ties or frailty)
    own = [is_covered, gap["lower"] < high - low < gap["upper"]] if is_plain else [np.nan] * 2
    own = [is_changing, *own]
    return [*judge(fit, data, curve(data.z.to_numpy())), *own]


def line_level(rng, rows, q):
    """Fit a line to responses whose spread is in proportion to it, and so not log-linear."""
    data = table(rng, rows)
    data["y"] = (0.05 + data.z) * np.exp(1.5 * rng.normal(size=rows))
    fit = gf.gam("y ~ x + z", data, f"quantile({q})")
    lower, upper = fit.conf_int().loc["z"]
    is_covered = lower < np.exp(1.5 * stats.norm.ppf(q)) < upper
    return [fit.summary().terms.iloc[0, -1] < 0.05, np.nan, is_covered, *[np.nan] * 4]


def quantile_level(rng, rows, noise, q, slope):
    data = table(rng, rows)
    data = data.assign(**spread_out(noise, q, slope)(rng, data.eta, data))
    fit = gf.gam(f"y ~ {TERMS}", data, f"quantile({q})")
    return [*judge(fit, data, (data.eta - data.w / 2).to_numpy()), *[np.nan] * 3]


LEVELS = [
    ("Cox, 80 rows", cox_level, (80,)),
    ("Cox, 150 rows", cox_level, (150,)),
    ("Cox, 600 rows", cox_level, (600,)),
    ("Cox, 600 rows at 20 times", cox_level, (600, 20)),
    ("Cox, frailty for 60 groups of 10", cox_level, (600, 0, 0.7)),
    ("Median, 300 rows, normal", quantile_level, (300, "normal", 0.5, 0)),
    ("Median, 600 rows, t(3), spread grows", quantile_level, (600, "t(3)", 0.5, 1.5)),
    ("0.9, 600 rows, normal, spread grows", quantile_level, (600, "normal", 0.9, 1.5)),
    ("0.1, 600 rows, skewed, spread grows", quantile_level, (600, "skewed", 0.1, 1.5)),
    ("0.9, 300 rows, lognormal, lines", line_level, (300, 0.9)),
    ("0.9, 3,000 rows, lognormal, lines", line_level, (3000, 0.9)),
]
HEADINGS = ["Model and rows", "x needed", "x non-linear", "Slope covered", "Curve covered"]
HEADINGS += ["Hazards not proportional", "Survival covered", "Its average difference covered"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=1000)
    parser.add_argument("--only", choices=("accuracy", "size"))
    options = parser.parse_args()
    warnings.simplefilter("ignore", gf.GAMWarning)
    if options.only != "size":
        cases = [("Cox", hazards, None)]
        for noise, q, slope in [("normal", 0.5, 0), ("normal", 0.9, 1.5), ("skewed", 0.9, 0)]:
            name = f"Quantile {q}, {noise}{', spread grows' * bool(slope)}"
            cases.append((name, spread_out(noise, q, slope), q))
        rows = [accuracy(*case, options.draws // 50) for case in cases]
        headings = ["Model", "gamformula", "mgcv or qgam", "Ratio"]
        print(tabulate(rows, headings, "github", ".3f"), "\n", flush=True)
    if options.only != "accuracy":
        rows = []
        for name, level, arguments in LEVELS:
            rngs = map(np.random.default_rng, range(options.draws))
            means = np.mean([level(rng, *arguments) for rng in rngs], axis=0)
            rows.append([name, *("" if np.isnan(x) else f"{x:.1%}" for x in means)])
        print(tabulate(rows, HEADINGS, "github"))


if __name__ == "__main__":
    main()
