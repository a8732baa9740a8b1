"""What a fit of several predictors is given, and what it returns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from gamformula.engine.additive.backfitting import Backfit, backfit
from gamformula.engine.additive.problem import Problem, Solution
from gamformula.engine.additive.system import System
from gamformula.engine.several.stacking import Places, Source, Stacking
from gamformula.engine.several.surface import Surface
from gamformula.families.likelihood import Likelihood
from gamformula.families.several.base import Several
from gamformula.numerics.arrays import Floats
from gamformula.numerics.groups import is_random
from gamformula.numerics.smoother import Weighted


@dataclass(frozen=True, eq=False)
class JointProblem:
    """The ``predictors`` of one likelihood, whose family is ``Several``."""

    likelihood: Likelihood
    predictors: Sequence[Problem]
    hat_values: Callable[[System], Floats]
    backfit: Callable[..., Backfit] = field(default=backfit, kw_only=True)

    @property
    def family(self) -> Several:
        """That of the likelihood."""
        assert isinstance(self.likelihood.family, Several)
        return self.likelihood.family


@dataclass(frozen=True, eq=False)
class JointSolution:
    """The fit, with the stacked ``problem`` at it, of which ``solution`` is the solution.

    Attributes
    ----------
    etas, score
        K x n: the predictors with their offsets, and the derivatives of the likelihood in them.
    complexity
        Twice the divergence of the random effects' posterior from their prior, less their penalty.
    """

    surface: Surface
    places: Places
    stacking: Stacking
    problem: Problem
    solution: Solution
    etas: Floats
    score: Floats
    complexity: float

    def smoothers(self, at: int) -> list[Weighted]:
        """Return those of one predictor, on its own rows."""
        span = self.places.smoothers[at]
        pairs = zip(self.problem.smoothers[span], self.solution.smoothers[span], strict=True)
        return [source.unwrapped(each) for source, each in pairs if isinstance(source, Source)]

    def restyled(self, predictors: Sequence[Problem], own: Sequence[Solution]) -> "JointSolution":
        """Return the same fit under other smoothers, given each predictor's solution with them."""
        places = Places(predictors)
        sources = self.stacking.sources(places)
        pairs = zip(sources, (each for fit in own for each in fit.smoothers), strict=True)
        solution = replace(
            self.solution,
            smoothers=[source.wrapped(each) for source, each in pairs],
            coefficients=[each for fit in own for each in fit.coefficients],
            drift=None,
        )
        problem = replace(self.problem, smoothers=sources)
        return replace(self, places=places, problem=problem, solution=solution)

    @property
    def marginal_llf(self) -> float:
        """The log-likelihood with the random effects integrated out: its variational bound."""
        pairs = zip(self.solution.smoothers, self.solution.coefficients, strict=True)
        penalty = sum(each.penalty(own) for each, own in pairs if is_random(each))
        return self.surface.value(self.etas) - (penalty + self.complexity) / 2
