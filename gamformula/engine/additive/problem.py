"""What the additive engine is given, and what it returns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from scipy import sparse

from gamformula.engine.additive.backfitting import Backfit, Estimate, backfit
from gamformula.engine.additive.parametric import Parametric
from gamformula.families.likelihood import Likelihood, Point
from gamformula.numerics.arrays import Floats
from gamformula.numerics.basis import Basis
from gamformula.numerics.smoother import Smoother, Weighted

# The search for the correlation ends just above this.
_RANDOM_WALK = 0.9997


@dataclass(frozen=True)
class Control:
    """How hard to try, and by which criterion to choose smoothness."""

    method: str = "reml"
    tolerance: float = 1e-5
    max_iterations: int = 100
    max_sweeps: int = 500
    # Whether to keep the family's parameters as they come.
    holds_family: bool = False


@dataclass(frozen=True, eq=False)
class Problem:
    """A model on its training rows, as arrays, and how to ``backfit`` each working response."""

    likelihood: Likelihood
    offset: Floats
    parametric: Parametric
    smoothers: Sequence[Smoother]
    backfit: Callable[..., Backfit] = field(default=backfit, kw_only=True)

    @property
    def bases(self) -> list[Basis]:
        """The basis of each smoother."""
        return [smoother.basis for smoother in self.smoothers]

    def adopted(self, smoother: Smoother, position: int, mapping: Floats) -> Smoother:
        """Return on these rows a term's smoother, whose basis is another's times ``mapping``."""
        return smoother


@dataclass(frozen=True, eq=False)
class Solution:
    """The fit, and the weighted problem of which it is the solution.

    Attributes
    ----------
    smoothers, working_weights
        As in the last iteration.
    working_residuals
        The last working response, less the linear predictor.
    last_step
        The change in u during the last iteration.
    drift
        How the coefficients move with one standard error of the variances of random effects.
    whitened
        With AR(1) errors, the regression that was really solved.
    """

    u: Floats
    coefficients: list[Floats]
    point: Point
    smoothers: list[Weighted]
    working_weights: Floats
    working_residuals: Floats
    last_step: Floats
    iterations: int
    sweeps: int
    converged: bool
    drift: Estimate | None = None
    whitened: "Whitened | None" = None

    @property
    def working_response(self) -> Floats:
        """The last working response, with the offset."""
        return self.point.eta + self.working_residuals

    @property
    def df(self) -> float:
        """The df of all the terms together."""
        return len(self.u) + sum(max(smoother.df, 0.0) for smoother in self.smoothers)


@dataclass(frozen=True, eq=False)
class Whitened:
    """Least squares on rows that ``whitener`` has freed of the AR(1) errors of a working response.

    The ``correlation`` is that at the series' usual gap.
    """

    problem: Problem
    solution: Solution
    whitener: sparse.csr_array
    correlation: float
    response: Floats
    weights: Floats

    @property
    def wanders(self) -> bool:
        """Whether the errors are as good as a random walk, which leaves the level undetermined."""
        return self.correlation > _RANDOM_WALK
