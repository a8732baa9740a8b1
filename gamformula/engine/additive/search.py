"""The search for smoothness around the fit at given smoothness.

Choosing anew at every step of IRLS is quick and nearly always settles. Where it does not, each
choice is fitted to convergence and kept only if it improves the criterion.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gamformula.engine.additive.irls import irls
from gamformula.engine.additive.mixed import maximise
from gamformula.engine.additive.problem import Control, Problem, Solution
from gamformula.engine.additive.smoothness import Chooser
from gamformula.numerics.groups import Groups, is_random
from gamformula.numerics.smoother import Weighted, is_automatic

_MOST_MOVES = 15
_SHARES = (1.0, 0.5, 0.25, 0.1)
# A gain in the criterion, on the scale of a deviance, that is not worth another fit.
_TRIFLING = 0.01
# The tolerance of the penalised fit from which the marginal likelihood is maximised.
_ROUGH = 0.05
# The share of a curve's information at the prior weights below which its rows are separated.
_SEPARATED = 1e-9


def solve(problem: Problem, control: Control, pilot: Sequence[Weighted] = ()) -> Solution:
    """Fit a model, choosing whatever smoothness is not given, or taking it from a ``pilot`` fit."""
    chooser = Chooser(problem, control.method, pilot=pilot)
    is_mixed = any(isinstance(each, Groups) for each in problem.smoothers)
    family = problem.likelihood.family
    if is_mixed and family.is_integrable and not family.is_least_squares:
        start = irls(problem, replace(control, tolerance=_ROUGH), choose=chooser.choose_roughly)
        return maximise(problem, control, chooser, start)
    quick = irls(problem, control, choose=chooser.choose)
    is_sound = quick.converged and (chooser.has_settled or _is_separated(problem, quick))
    if is_sound or family.is_least_squares or pilot or not chooser.choices:
        return quick
    return _descend(problem, control, Chooser(problem, control.method), quick)


def solve_roughly(problem: Problem, control: Control) -> Solution:
    """Fit a model only well enough to tell its smoothness."""
    chooser = Chooser(problem, control.method)
    return irls(problem, replace(control, tolerance=_ROUGH), choose=chooser.choose_roughly)


def _is_separated(problem: Problem, fit: Solution) -> bool:
    """Tell whether some chosen curve has lost its information, so that its criterion is noise."""
    likelihood = problem.likelihood
    return likelihood.family.can_separate and any(
        np.square(each.norms).sum()
        < _SEPARATED * np.square(source.weighted(likelihood.weights).norms).sum()
        for source, each in zip(problem.smoothers, fit.smoothers, strict=True)
        if is_automatic(each)
    )


def _descend(problem: Problem, control: Control, chooser: Chooser, quick: Solution) -> Solution:
    """Move the smoothness only downhill, from the better of ``quick`` and a smooth start."""
    fits = [quick, irls(problem, control)]
    best = min(fits, key=lambda fit: (not fit.converged, chooser.criterion(fit)))
    for _ in range(_MOST_MOVES if best.converged else 0):
        if _is_separated(problem, best):
            break
        wanted, value = chooser.propose(best), chooser.criterion(best)
        for share in _SHARES:
            moved = [between(*pair, share) for pair in zip(best.smoothers, wanted, strict=True)]
            fits.append(irls(problem, control, replace(best, smoothers=moved)))
            if fits[-1].converged and (gain := value - chooser.criterion(fits[-1])) > 0:
                break
        else:
            break
        best = fits[-1]
        if gain < _TRIFLING:
            break
    totals = np.sum([(fit.iterations, fit.sweeps) for fit in fits], axis=0).tolist()
    return replace(best, iterations=totals[0], sweeps=totals[1])


def between(now: Weighted, wanted: Weighted, share: float) -> Weighted:
    """Return a smoother whose chosen smoothness has moved a ``share`` of the way."""
    if share < 1 and is_random(now) and is_random(wanted):
        theta, df = (
            now.theta + share * (wanted.theta - now.theta),
            now.df + share * (wanted.df - now.df),
        )
        return replace(wanted, theta=theta, df=df)
    if share == 1 or not (is_automatic(now) and is_automatic(wanted)):
        return wanted
    return wanted.at(now.lam ** (1 - share) * wanted.lam**share)
