"""Every combination in the table of refusals is refused, and the manual has that table."""

import numpy as np
import pytest

import gamformula as gf
from docs import refusals
from gamformula.models.additive.refusals import REFUSALS
from tests.simulated import table

DATA = table(60).assign(row=np.arange(60), grade=lambda rows: np.digitize(rows["y"], [0, 0.5]))
COX = "Surv(amount, hit) ~ x"

# One for each row of the table, in its order.
CASES = [
    ("count ~ x", {"family": "poisson", "dispersion": "~ z"}, "poisson family has none"),
    ("count ~ x", {"family": "nb(2)", "dispersion": "~ z"}, "cannot be given a value"),
    ("count ~ x", {"family": "quasipoisson", "zero_inflation": "~ z"}, "likelihood of counts"),
    ("hit ~ x", {"family": "binomial", "zero_inflation": "~ z"}, "told from a failure"),
    ("g ~ x", {"family": "multinomial", "errors": "ar1(1)"}, "several linear predictors"),
    ("y ~ x", {"dispersion": "~ z", "errors": "robust(type=HC2)"}, "have the types"),
    ("y ~ x", {"family": "quantile(0.5)", "errors": "hac(2)"}, "in this quantile model"),
    (f"{COX} + (1 | site)", {"errors": "robust"}, "with random effects"),
    (COX, {"errors": "cluster(site, type=CR3)"}, "only the types"),
    (f"{COX} - 1", {}, "baseline for an intercept"),
    (COX, {"family": "poisson"}, "not by the poisson family"),
    ("grade ~ 0 + x", {"family": "ordinal"}, "thresholds for its intercept"),
    ("y ~ x", {"dispersion": "~ (1 | row)"}, "one row for each level"),
    ("y ~ x + (1 | site)", {"errors": "ar1(1)"}, "within one level"),
    ('y ~ s(x) + s(x, by=g, shape="increasing")', {}, "cannot be held to a direction"),
]


@pytest.mark.parametrize(("refusal", "case"), list(zip(REFUSALS, CASES, strict=True)))
def test_it_is_refused_by_name(refusal, case):
    formula, options, message = case
    with pytest.raises(refusal.error, match=message):
        gf.gam(formula, DATA, **options)


def test_the_manual_is_up_to_date():
    assert refusals.PAGE.read_text(encoding="utf-8") == refusals.render(), "Run docs/refusals.py."
