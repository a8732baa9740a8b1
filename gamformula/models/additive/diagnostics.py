"""Residuals, influence and checks of a fit."""

from __future__ import annotations

import numpy as np
import pandas as pd

from gamformula.engine.additive.gram import Columns, DenseBlock, reduced_basis
from gamformula.engine.additive.parametric import Parametric
from gamformula.inference.diagnostics import Concurvity, pattern_test
from gamformula.inference.distributions import ratio
from gamformula.models.additive.estimates import Estimates
from gamformula.models.additive.state import FitState
from gamformula.models.options import check_choice
from gamformula.models.residuals import RESIDUALS
from gamformula.numerics.arrays import Floats
from gamformula.numerics.marginal import Marginal
from gamformula.numerics.smoother import Penalised, is_automatic
from gamformula.numerics.splines.smoother import SplineSmoother
from gamformula.report.tables import Table
from gamformula.terms.base import Term
from gamformula.terms.smooth.curve import Curve

_SUSPECT = 0.01


def residuals(estimates: Estimates, type: str, seed: int) -> pd.Series[float] | pd.DataFrame:
    """Return the residuals of the rows used."""
    own = ("martingale",) if estimates.model.baseline else ()
    check_choice("type", type, (*RESIDUALS, "partial", "quantile", "whitened", *own))
    state = estimates.evidence.state("residuals()")
    if type == "partial":
        working = state.residuals("working")
        effects = _effects(estimates, state)
        columns = {label: effect + working for label, effect in effects.items()}
        return pd.DataFrame(columns, state.frame.index)
    return estimates.by_row(row_residuals(estimates, type, seed), "residual")


def row_residuals(estimates: Estimates, kind: str, seed: int = 0) -> Floats:
    """Return any residuals but the partial ones, as an array."""
    state = estimates.evidence.state("residuals()")
    if kind != "quantile":
        return state.residuals(kind)
    y, mean, rng = (
        state.problem.likelihood.y,
        state.solution.point.mu,
        np.random.default_rng(seed),
    )
    if (own := state.solution.point.residuals(kind, rng)) is not None:
        return own
    return estimates.model.family.quantile_residuals(y, mean, state.sizes, rng)


def _effects(estimates: Estimates, state: FitState) -> dict[str, Floats]:
    labels = estimates.model.design.terms
    return {label: estimates.on(state.frame, label, False)[0] for label in labels}


def cooks_distance(estimates: Estimates) -> pd.Series[float]:
    """Return how far each row moves the fit, as R does, with the edf for the rank."""
    state, model = estimates.evidence.state("cooks_distance()"), estimates.model
    leverage = state.hat_values
    left = np.where(leverage < 1 - 1e-10, 1 - leverage, np.nan)
    squares = (state.residuals("whitened") / left) ** 2 * leverage
    return estimates.by_row(ratio(squares, model.scale * (model.nobs - model.df_resid)), "cook")


def concurvity(estimates: Estimates, pairwise: bool) -> pd.DataFrame:
    """Return how well the other terms can imitate each term, from 0 to 1."""
    state = estimates.evidence.state("concurvity()")
    labels = [label for label, term in estimates.model.design.terms.items() if not term.is_random]
    effects = _effects(estimates, state)
    measure = Concurvity(
        [_span(state, label) for label in labels],
        np.array([effects[label] for label in labels]).reshape(-1, state.frame.size).T,
        state.solution.working_weights,
    )
    positions = range(len(labels))
    if pairwise:
        pairs = [[measure.worst(term, [other]) for other in positions] for term in positions]
        return pd.DataFrame(pairs, labels, labels)
    others = [[other for other in positions if other != term] for term in positions]
    rows = [(measure.worst(*each), measure.observed(*each)) for each in enumerate(others)]
    return pd.DataFrame(rows, labels, ["worst", "observed"])


def check(estimates: Estimates) -> Table:
    """Test whether each term leaves pattern along its predictor in the residuals."""
    state = estimates.evidence.state("check()")
    solution = state.regression[1]
    weights = state.residual_weights
    residuals = (
        solution.working_residuals if state.solution.whitened else state.residuals("working")
    )
    rows, notes, unchecked = {}, [], {}
    for label, term in estimates.model.design.terms.items():
        tests = [pattern_test(each, weights, residuals) for each in probes(state, term)]
        if not (found := [test for test in tests if test]):
            unchecked[label] = _why_unchecked(state, term)
            continue
        p, z, rough = min(found, key=lambda test: test.p)
        rows[label] = (estimates.model.edf[label], rough.df + 1, z, min(1.0, p * len(found)))
        if rows[label][-1] < _SUSPECT:
            notes.append(f"{label} leaves pattern in the residuals: {remedy(state, term)}.")
    table = pd.DataFrame(list(rows.values()), list(rows), ["edf", "Tried df", "z", "Pr(>z)"])
    if rows and not notes:
        notes.append(
            f"No term{' that was checked' * bool(unchecked)} leaves clear pattern in the residuals."
        )
    for reason in dict.fromkeys(unchecked.values()):
        labels = [label for label in unchecked if unchecked[label] == reason]
        notes.append(f"Not checked: {', '.join(labels)} ({reason}).")
    return Table(table, "Pattern Left in the Residuals", "Pr(>z)", notes=tuple(notes))


def _why_unchecked(state: FitState, term: Term) -> str:
    if term.is_random:
        return "random effects"
    if all(variable.is_factor for variable in term.variables):
        return "factors have no shape to miss"
    if state.assumed.is_dependent:
        return "the rows are dependent; compare with a rougher fit by anova()"
    if len(term.crossed) > 1:
        return "interactions; compare with te() or s(by=)"
    return "too few distinct values for more df"


def _span(state: FitState, label: str) -> list[Columns]:
    """Return a term's own columns, well conditioned, and its smoothers' leading directions."""
    design = state.model.design
    columns = design.terms[label].columns(state.frame)
    columns = columns[:, state.model.shown[design.slices[label]]]
    own = Parametric.of([np.ones((state.frame.size, 1)), columns], state.problem.likelihood.weights)
    blocks = [DenseBlock.of(own.dense[:, 1:]), *own.blocks[1:]]
    tests, tested = state.testing.tests, state.testing.layout(design).smoothers(label)
    for at, place in zip(state.model.layout.smoothers(label), tested, strict=True):
        leading = tests.system.reduced[place].directions[:, : len(tests.own[place])]
        blocks.append(reduced_basis(state.problem.bases[at], leading))
    return blocks


def probes(state: FitState, term: Term) -> list[Penalised]:
    """Return smoothers that can find what a term misses: its own, or splines of its variables."""
    own = [
        smoother
        for at in state.model.layout.smoothers(term.label)
        if isinstance(smoother := state.solution.smoothers[at], Penalised)
    ]
    if state.assumed.is_dependent:  # only an AR(1) fit's own smoothers know of the dependence
        return own if state.solution.whitened else []
    if own or len(term.crossed) > 1:
        return own
    splines: list[Penalised] = []
    for variable in term.variables:
        if variable.is_factor:
            continue
        x = state.frame.numbers(variable.label)
        curve = Curve.learn(Marginal(x), 0, None)
        if curve.distinct > 3:
            spline = SplineSmoother.of(curve.space, x, curve.distinct, 0.0)
            splines.append(spline.weighted(state.residual_weights))
    return splines


def remedy(state: FitState, term: Term) -> str:
    labels = [variable.label for variable in term.variables]
    smoothers = [state.solution.smoothers[at] for at in state.model.layout.smoothers(term.label)]
    if state.holding.binds(state.model.layout.smoothers(term.label)):
        return "compare it with the curve that has no shape"
    if any(map(is_automatic, smoothers)):
        return "look for a jump, a missing term, or correlated errors"
    if len(labels) == 1 and not term.cycle:  # a cyclic term must keep its period
        return f'try s({labels[0]}, df="auto")'
    return 'try df="auto"' if "df" in term.signature.options else "try a smaller span, or te()"
