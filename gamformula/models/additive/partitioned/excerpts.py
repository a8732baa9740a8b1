"""A fit on its sample or on a partition, as the functions for fits in memory see it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from gamformula.engine.additive.parametric import Parametric
from gamformula.engine.additive.problem import Control, Problem, Solution
from gamformula.formula.data.frame import Frame
from gamformula.models.additive.dependence import Assumed
from gamformula.models.additive.holding import Holding
from gamformula.models.additive.model import Centres
from gamformula.models.additive.partitioned.lifting import Lifted
from gamformula.models.additive.partitioned.predictor import Predictor
from gamformula.models.additive.partitioned.reading import blocks_of
from gamformula.models.additive.saved import Rowless
from gamformula.models.additive.state import FitState
from gamformula.models.additive.uncertainty import Share
from gamformula.numerics.arrays import Floats, consecutive
from gamformula.numerics.basis import Basis
from gamformula.numerics.quadratic import QuadraticForm


@dataclass(frozen=True, eq=False)
class Leverage:
    """The ``form`` of the hat values, whose last parts are the loadings of local regressions."""

    form: QuadraticForm
    loadings: Lifted
    widths: list[int]


@dataclass(frozen=True, eq=False)
class Portable:
    """All that a worker needs of a fit. ``has_trials`` says if binomial weights are trials."""

    estimates: Rowless
    predictor: Predictor
    has_trials: bool
    leverage: Leverage | None = None

    def on(self, table: Any, frame: Frame) -> "Excerpt":
        """Return the fit on the rows of a ``table`` that a ``frame`` has, without any smoothers."""
        point, none = self.predictor.point(frame), np.zeros(0)
        parametric = Parametric(np.zeros((frame.size, 0)), None, (), none > 0, none.astype(int))
        problem = Problem(point.likelihood, frame.offset, parametric, [])
        residuals, weights = point.working()
        solution = Solution(none, [], point, [], weights, residuals, none, 0, 0, True)
        own = self.estimates.model, frame, problem, solution, Control(), None, {"data": table}
        return Excerpt(*own, Holding(), Assumed(), fit=self)


@dataclass(frozen=True, eq=False, kw_only=True)
class Excerpt(FitState):
    """Its rows are its own, and its estimates and their errors those of the whole ``fit``."""

    fit: Portable

    def bases_at(self, frame: Frame) -> list[Basis]:
        return []

    @property
    def covariance(self) -> QuadraticForm:
        return self.fit.estimates.covariance

    @property
    def shares(self) -> tuple[Share, ...]:
        return self.fit.estimates.shares

    @property
    def centres(self) -> Centres:
        return self.fit.estimates.centres

    @property
    def has_trials(self) -> bool:
        return self.fit.has_trials

    @cached_property
    def hat_values(self) -> Floats:
        return np.concatenate([self._hat_values(each) for each in blocks_of(self.frame)])

    def _hat_values(self, frame: Frame) -> Floats:
        leverage = self.fit.leverage
        assert leverage is not None
        loadings, _, weights = leverage.loadings.on(frame)
        rows: dict[int, Any] = dict(self.model.rows(frame))
        rows |= {
            at: loadings[:, span] for at, span in enumerate(consecutive(leverage.widths), len(rows))
        }
        return weights * leverage.form.diagonal(rows)
