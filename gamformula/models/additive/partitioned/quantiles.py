"""The smoothed loss of a quantile, scaled by pilot fits as in ``engine/additive/quantiles.py``."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from gamformula.engine.additive.problem import Control, Problem, Solution
from gamformula.engine.additive.quantiles import (
    Kernel,
    Pilots,
    kernel_for,
    left_out_gaps,
    warn_of_few_beyond,
)
from gamformula.families.likelihood import Likelihood, Point
from gamformula.families.quantile import Quantile
from gamformula.formula.data.frame import Frame
from gamformula.models.additive.partitioned.predictor import Loss, Predictor, by_term
from gamformula.models.additive.partitioned.scoring import Guess, Scoring, Step, first_guesses
from gamformula.models.additive.partitioned.study import Study
from gamformula.models.additive.posing import pose
from gamformula.numerics.arrays import Floats
from gamformula.terms.design import Design

# The gaps are counted in this many bins, and then stood for by this many values.
_BINS, _VALUES = 8_192, 2**19


def smoothed_guesses(
    study: Study, design: Design, data: Likelihood, control: Control
) -> tuple[Guess, Guess]:
    """Return ``first_guesses`` for a quantile, under the loss that suits all the rows."""
    family, weights, rows, sample = data.family, data.weights, study.rows.count, study.sample
    assert isinstance(family, Quantile)
    problem, plain = pose(design, sample, data, weights), Predictor(design, {}, family)
    pilots, centre, spread = Pilots.of(problem, control)
    pilot = partial(_pilot, study, design, control, problem)
    located = pilot(centre, partial(_located, pilots, plain))
    logs = pilot(spread, partial(_spread, pilots, plain, located.end.predictor)).end.predictor
    spreads = _spreads(pilots.unit, logs, sample)
    location = sample.offset + located.end.predictor.point(sample).eta
    kernel = kernel_for(data, family.q, data.y - location, spreads, located.solution.df, rows)
    kernel = kernel._replace(trust=0.0)
    loss = _Checked(kernel, pilots.unit, logs, plain)
    # So narrow a kernel would leave the sample few rows to fit.
    wide = kernel._replace(width=kernel.width / study.share ** (1 / 3))
    start = wide.loss(data, spreads, location + kernel.at * spreads)
    guess, fallback = first_guesses(study, design, start, control, loss)
    rough = Scoring(study, design, control).climb(guess, fallback, 1.0)[0]
    warn_of_few_beyond(family.q, rows, rough.solution.df)
    loss = replace(loss, kernel=_kernel(study, rough, loss, family.q).for_terms(problem))
    first, second = (Guess(replace(each.predictor, loss=loss)) for each in (rough.end, fallback))
    return first, second


def _pilot(
    study: Study, design: Design, control: Control, problem: Problem, start: Solution, loss: Loss
) -> Step:
    """Fit a pilot to all the rows, from its fit to the sample."""
    own = by_term(design, problem.parametric, start.u, start.coefficients)
    guess = Guess(Predictor(design, own, start.point.likelihood.family, loss))
    return Scoring(study, design, control).climb(guess, None, 1.0)[0]


def _located(pilots: Pilots, plain: Predictor, frame: Frame, terms: Floats) -> Point:
    return pilots.location(plain.likelihood(frame), frame.offset).at(terms)


def _spread(
    pilots: Pilots, plain: Predictor, centre: Predictor, frame: Frame, terms: Floats
) -> Point:
    return pilots.spread(plain.likelihood(frame), frame.offset + centre.point(frame).eta).at(terms)


def _spreads(unit: float, logs: Predictor, frame: Frame) -> Floats:
    return unit * np.exp(logs.terms(logs.matrices(frame)))


@dataclass(frozen=True, eq=False)
class _Checked:
    """The loss under a ``kernel``, given the ``logs`` of each row's spread in some ``unit``."""

    kernel: Kernel
    unit: float
    logs: Predictor
    plain: Predictor

    def __call__(self, frame: Frame, terms: Floats) -> Point:
        eta, spreads = frame.offset + terms, _spreads(self.unit, self.logs, frame)
        return self.kernel.loss(self.plain.likelihood(frame), spreads, eta).at(eta)


def _kernel(study: Study, rough: Step, loss: _Checked, q: float) -> Kernel:
    """Choose the kernel by the gaps of all the rows from a ``rough`` fit."""
    df, rows = rough.solution.df, study.rows.count
    own = rough.end.predictor, loss, df / rows
    edges = np.unique(np.quantile(_gaps(*own, study.sample)[0], np.linspace(0, 1, _BINS)))
    counts, sums = study.rows.total(partial(_tally, *own, edges))
    shares = np.full(_VALUES, 1 / _VALUES)
    values = np.interp(shares.cumsum() - shares / 2, counts.cumsum()[:-1] / counts.sum(), edges)
    return Kernel.of(q, values, shares, df, rows, sums[0] / sums[1])


def _gaps(
    predictor: Predictor, loss: _Checked, leverage: float, frame: Frame
) -> tuple[Floats, Floats]:
    """Return each row's gap over its spread, and that spread."""
    point, spreads = predictor.point(frame), _spreads(loss.unit, loss.logs, frame)
    return left_out_gaps(point, point.working()[0], leverage) / spreads, spreads


def _tally(
    predictor: Predictor, loss: _Checked, leverage: float, edges: Floats, frame: Frame
) -> tuple[Floats, Floats]:
    """Return the weight of the gaps up to each edge, and the two sums of a kernel's precision."""
    (gaps, spreads), weights = _gaps(predictor, loss, leverage, frame), frame.weights
    counts = np.bincount(edges.searchsorted(gaps), weights, len(edges) + 1).astype(float)
    return counts, np.array([weights @ (1 / spreads), weights @ weights])
