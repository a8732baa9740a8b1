"""Jobs for the models beyond R gam."""

from timing.job import jobs, ours, python, r, twice
from timing.responses import MGCV

CHOSEN = "y ~ " + " + ".join(f's(x{j}, df="auto")' for j in range(1, 5)) + " + g"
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
        setup = (
            "import pandas as pd; from gamrs import Gam, CrTerm, ParametricTerm\n"
            "X = pd.get_dummies(d.drop(columns='y'), drop_first=True, dtype=float)\n"
            "terms = [CrTerm(c, k=20) if c[0] == 'x' else ParametricTerm(c) for c in X]"
        )
        call = f"Gam(terms=terms, family={GAMRS[name]}).fit(X, d.y.astype(float))"
        peers.append(python("gamrs", setup, call, ""))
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


JOBS = [job for name in MGCV for job in family(name)]
