"""Notice where one of several predictors has run off to the end of its range."""

import numpy as np

from gamformula.engine.several.problem import JointSolution
from gamformula.errors import DataError
from gamformula.families.several.extended import DISPERSION, INFLATION, MEAN
from gamformula.formula.data.frame import Frame
from gamformula.formula.syntax.blame import count_rows
from gamformula.models.additive.fitting import UNSETTLED_VARIANCES
from gamformula.models.additive.layout import Layout
from gamformula.models.additive.separation import Separation
from gamformula.numerics import cholesky
from gamformula.numerics.arrays import Bools
from gamformula.numerics.basis import as_dense
from gamformula.numerics.groups import is_random
from gamformula.numerics.quadratic import QuadraticForm
from gamformula.terms.base import INTERCEPT
from gamformula.terms.design import Design

_PERFECT = 1e-6
# A coefficient is lost if one standard error of it moves the predictor this far.
_LOST = 100.0
# A range of the log of the spread that no data bear out.
_COLLAPSING = 9.0
_WHERE = {
    MEAN: "the mean falls to zero",
    DISPERSION: "theta is infinite, as for Poisson counts,",
    INFLATION: "the share of extra zeros is 0 or 1",
}
_EVERYWHERE = {
    DISPERSION: "theta is infinite: the counts vary no more than Poisson counts.",
    INFLATION: "There are no extra zeros: the counts have no more zeros than their family gives.",
}


def check_spread(fit: JointSolution, frame: Frame) -> None:
    """Refuse a fit whose spread has fallen to nothing in some rows."""
    if (rows := fit.surface.collapsed(fit.etas)).any():
        raise DataError(
            f"The spread falls to zero {frame.where(rows)}: the mean fits those responses exactly, "
            "and their spread can shrink without end. Merge a level that has one row or one value, "
            "or lower the df. If many responses are equal, use a family for counts or for zeros."
        )


def why_unfinished(fit: JointSolution) -> str:
    """Say what keeps the iteration from ending."""
    family = fit.surface.family
    advice = "Raise max_iterations, or give the predictors after the first fewer terms."
    usual = np.log(fit.surface.data.y.std()) if family.is_additive else -np.inf
    is_continuous = family.single and not family.is_count
    if is_continuous and max(np.ptp(fit.etas[1]), usual - fit.etas[1].min()) > _COLLAPSING:
        advice = (
            "The spread keeps falling in some rows, as it does where many responses are equal or "
            "are fitted exactly. Try a family for counts or for exact zeros, or fewer terms."
        )
    elif any(map(is_random, fit.solution.smoothers)):
        advice = UNSETTLED_VARIANCES
    return f"The fit did not converge in {fit.solution.iterations} iteration(s). {advice}"


def _at_limit(fit: JointSolution, at: int) -> Bools:
    family, data, eta = fit.surface.family, fit.surface.data, fit.etas[at]
    if not family.single:
        share = family.outcome(fit.etas, at + 1)[0]
        return np.asarray(np.minimum(share, family.outcome(fit.etas, 0)[0]) < _PERFECT)
    if at:
        return np.asarray(family.is_count & ~fit.surface.is_tied(fit.etas)[at])
    return np.asarray(family.closed & (family.location(eta) < _PERFECT * data.y.mean()))


def at_its_end(fit: JointSolution, at: int, name: str, design: Design) -> Separation | None:
    """Say so if a predictor is at its limit in every row, which is a simpler model and no fault."""
    if fit.surface.family.single and name in _EVERYWHERE and _at_limit(fit, at).all():
        return Separation(_EVERYWHERE[name], tuple(design.terms), design.names)
    return None


def running_off(
    fit: JointSolution, at: int, name: str, design: Design, frame: Frame
) -> Separation | None:
    """Describe the coefficients of a predictor that are infinite."""
    rows = _at_limit(fit, at)
    if not rows.any() or at_its_end(fit, at, name, design):
        return None
    is_class = not fit.surface.family.single
    parametric, layout = fit.places.predictors[at].parametric, Layout.of(design)
    own = cholesky.inverse(parametric.factor(fit.stacking.factors[at].weights))
    form, terms, names = QuadraticForm(own, parametric.parts), [], []
    if is_class:  # where the first class is lost, only the classes together show it
        inverse = cholesky.inverse(fit.problem.parametric.factor(fit.solution.working_weights))
        form = QuadraticForm(inverse, fit.places.parts[fit.places.blocks[at]])
    for label in layout.parts:
        matrix, units = form.matrix([layout.block(label)])
        errors = np.sqrt(np.abs(np.diag(matrix))) * units
        if label == INTERCEPT:
            names += [INTERCEPT] * int(errors[0] > 10 * _LOST)
            continue
        term = design.terms[label]
        columns = term.columns(frame)
        ranges = np.ravel(as_dense(columns.max(axis=0)) - as_dense(columns.min(axis=0)))
        if (is_lost := errors * ranges > _LOST).any():
            terms.append(label)
            names += np.array(term.names)[is_lost].tolist()
    if is_class and not (terms or fit.solution.converged or design.groupings):
        # A curve of fixed df can run off too, and then keeps the iterations from ending.
        terms = [label for label, term in design.terms.items() if term.is_smoother]
    if not terms:
        return None
    what = f"the odds of {name} are zero or infinite" if is_class else _WHERE[name]
    message = (
        f"Separation: {what} in {count_rows(int(rows.sum()))}, so some estimates of "
        f"{' + '.join(terms)} are infinite and their tests mean nothing. Merge a level with "
        f"another, or leave the term out{'' if is_class or not at else f' of {name}='}."
    )
    return Separation(message, tuple(terms), tuple(names))
