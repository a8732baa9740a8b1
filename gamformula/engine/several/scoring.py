"""Fisher scoring for several predictors: each step backfits one stacked working regression."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gamformula.engine.additive.backfitting import Estimate, Precision
from gamformula.engine.additive.mixed import nudged, nudges
from gamformula.engine.additive.newton import PATIENCE
from gamformula.engine.additive.problem import Control, Solution
from gamformula.engine.additive.search import between
from gamformula.engine.additive.smoothness import SETTLED_MOVE, Chooser, df_move
from gamformula.engine.additive.system import System
from gamformula.engine.additive.variances import Aim
from gamformula.engine.additive.working import WorkingModel
from gamformula.engine.several.problem import JointProblem, JointSolution
from gamformula.engine.several.restriction import Leverage, kept_by_mean
from gamformula.engine.several.stacking import Places, Source, Stacking, lower_roots
from gamformula.engine.several.starts import starts
from gamformula.engine.several.strides import Place, Strides
from gamformula.engine.several.surface import Surface
from gamformula.numerics.arrays import Floats, consecutive
from gamformula.numerics.groups import is_random
from gamformula.numerics.mixing import Mixer
from gamformula.numerics.smoother import Weighted, is_automatic

_HALVINGS = 30
_SLACK = 0.04
# No step moves a predictor that has bounds by more than this, and damping aims at half of it.
_LONGEST = 5.0
# Steps are mixed once their squared length, in standard errors, is under this.
_NEAR = 2.0
# Leverages are not worth finding while the first few steps are longer than this.
_FAR, _EARLY = 50.0, 5
_UNDAMPED, _MOST_CHOICES = 8, 50
# The largest standard deviation of random effects on a log or logit scale.
_WIDEST = 15.0
_TRIFLING = 0.01
# The tolerance of the fit at nudged variances.
_NUDGED = 3e-4


def solve_jointly(
    problem: JointProblem, control: Control, pilot: Sequence[Weighted] = ()
) -> JointSolution:
    """Fit a model, choosing whatever smoothness is not given, or taking it from a ``pilot`` fit."""
    places, tries = Places(problem.predictors), list[tuple[float, _Scoring, _Ending]]()
    for start in starts(problem.family, problem.likelihood, places, control):
        scoring = _Scoring(problem, control, pilot, places, *start)
        ending = scoring.climb(control)
        # Two ways to one peak must not trade places on rounding, so the earlier has a head start.
        criterion = scoring.criterion + _TRIFLING * (len(tries) + 2 * (not ending.converged))
        tries.append((criterion, scoring, ending))
    _, scoring, ending = min(tries, key=lambda each: each[0])
    return scoring.result(ending)


class _Ending(NamedTuple):
    last_step: Floats
    iterations: int
    sweeps: int
    converged: bool


class _Scoring:
    """The state of the iteration.

    A predictor that runs off to a bound has far less information than score. ``damping`` adds to
    its information a multiple of that information's root, which is zero again by the end.
    """

    def __init__(
        self,
        problem: JointProblem,
        control: Control,
        pilot: Sequence[Weighted],
        places: Places,
        start: Estimate,
        levels: Floats,
    ) -> None:
        self.problem, self.control, self.places, self.estimate = problem, control, places, start
        self.surface = Surface(problem.family, problem.likelihood, problem.family.bounds(levels))
        self.offsets = np.array([each.offset for each in problem.predictors])
        self.etas, self.damping = self._predictors(self.estimate), np.zeros(len(levels))
        self.smoothers: list[Weighted] = []
        self.leverage = Leverage(*np.zeros((2, self.etas.shape[1])))
        self.chooser = Chooser(problem.predictors[0], control.method, pilot=pilot)
        self.mixer, self.is_stiff, self.complexity = Mixer(), False, 0.0
        self.is_swinging, self.trust, self.moves = False, 1.0, np.zeros(0)

    def _predictors(self, estimate: Estimate) -> Floats:
        etas, places = self.offsets.copy(), self.places
        for at, each in enumerate(places.predictors):
            etas[at] += each.parametric.dot(estimate.u[places.coordinates[at]])
            for basis, own in zip(
                each.bases, estimate.coefficients[places.smoothers[at]], strict=True
            ):
                etas[at] += basis.dot(own)
        return etas

    def _linearise(self, kept: Floats | None = None) -> None:
        """Form the stacked working regression, in which each row has ``kept`` some information."""
        self.score, information = self.surface.derivatives(self.etas)
        gains = self.surface.gains(self.etas) * self._is_restricted
        if kept is None and gains.any():
            self.leverage = self.leverage.at(information[0, 0])
            kept = np.where(gains != 0, self.leverage.left, 1.0)
        if kept is not None:
            information *= np.sqrt(kept * kept[:, None])
        diagonal = np.einsum("kkn->kn", information)
        self.roots = np.sqrt(diagonal)
        diagonal += self.damping[:, None] * self.roots
        self.stacking = Stacking(lower_roots(information))
        ones, self.sources = np.ones(self.etas.size), self.stacking.sources(self.places)
        previous: Sequence[Weighted | None] = self.smoothers or [None] * len(self.sources)
        pairs = zip(self.sources, previous, strict=True)
        self.smoothers = [source.weighted(ones, last) for source, last in pairs]
        self.pull = self.score - self.leverage.values * gains / 2
        self.residuals = self.stacking.residuals(self.pull)
        response = self.stacking.whitened(self.etas - self.offsets) + self.residuals
        self.stacked = replace(self.stacking.problem(self.places, response), smoothers=self.sources)

    @property
    def _is_restricted(self) -> bool:
        """Whether variances allow for the coefficients, as they do in a model of one predictor."""
        single, kinds = self.problem.family.single, set(map(is_random, self.smoothers))
        return False in kinds or bool(kinds and single and single.is_least_squares)

    def _hat_values(self, at: int) -> Floats:
        """Return the hat values of one predictor's own working regression."""
        span, own = self.places.smoothers[at], self.places.predictors[at]
        smoothers = list(map(Source.unwrapped, self.sources[span], self.smoothers[span]))
        weights = self.stacking.factors[at].weights
        system = System(own.parametric, own.bases, smoothers, weights, np.zeros(len(weights)))
        return self.problem.hat_values(system)

    @property
    def _group_leverage(self) -> Floats | float:
        """What random effects add to the first predictor's, which the surface allows for itself."""
        spread = self.surface.spread
        return 0.0 if spread is None else spread[0, 0] * self.stacking.factors[0].weights

    def _restrict(self, is_rough: bool) -> bool:
        """Renew the mean's leverage if a scale needs it, and tell whether it was up to date."""
        if not (self._is_restricted and self.surface.gains(self.etas).any()):
            return True
        own, weights = self.smoothers[self.places.smoothers[0]], self.stacking.factors[0].weights
        df = len(self.places.coordinates[0]) + sum(each.df for each in own if not is_random(each))
        exact = None if is_rough else lambda: self._hat_values(0) - self._group_leverage
        last, self.leverage = (
            self.leverage,
            self.leverage.renewed(df * weights / weights.sum(), exact),
        )
        return self.leverage is last

    def _kept(self) -> Floats | None:
        """Return the share of each row's information that is left when the others are estimated."""
        gains = self.surface.gains(self.etas)
        if not (gains.any() and self.smoothers):
            return None
        kept, at = np.ones_like(gains), int(gains.any(axis=1).argmax())
        kept[at] = self.leverage.kept_by_scale(self._group_leverage)
        if self._is_restricted:
            information = kept[at] * self.stacking.factors[at].weights / self.leverage.left
            kept[0] = kept_by_mean(gains[at] ** 2 * self._hat_values(at).clip(0, 1) / information)
        return kept

    def _choose(self, working: WorkingModel, held: bool) -> bool:
        """Choose the smoothness and the variances anew, and tell whether they have settled."""
        chooser, before, data = self.chooser, self.smoothers, self.stacked.likelihood
        chooser.problem, chooser.choices = self.stacked, chooser.choices + 1
        aim = Aim(self._is_restricted, held=held, longest=self._longest())
        chosen = chooser.revise(working, data.at(data.y), data.y, aim, 1.0)[0]
        pairs = list(zip(before, chosen, strict=True))
        moves = np.array(
            [
                np.copysign(df_move(new, old), new.df - old.df) * (10 if is_random(new) else 1)
                for old, new in pairs
            ]
        )
        if chooser.choices > _UNDAMPED:
            # A choice that undoes most of the last one shows that each goes too far.
            is_back = moves @ self.moves < -0.5 * self.moves @ self.moves
            self.trust = self.trust / 2 if is_back else min(1.2 * self.trust, 1.0)
        self.smoothers = working.smoothers = [between(*pair, self.trust) for pair in pairs]
        self.moves, largest = moves, self.trust * np.abs(moves).max()
        self.is_swinging = largest > 0.3
        return (chooser.choices > 1 and largest < SETTLED_MOVE) or chooser.choices >= _MOST_CHOICES

    def _longest(self) -> tuple[float, ...]:
        """Return how large each grouping's effects may become in one step.

        The working response of a rare class is wild, and would ask for variances without end.
        """
        single = self.problem.family.single
        free = self.places.smoothers[0].stop if single and single.link.name == "identity" else 0
        return tuple(
            np.inf if at < free else min(1.5 * float(np.linalg.norm(each.theta)) + 0.5, _WIDEST)
            for at, each in enumerate(self.smoothers)
            if is_random(each)
        )

    @property
    def _is_endless(self) -> bool:
        """Whether some variance has been stopped only by its limit."""
        lengths = (np.linalg.norm(each.theta) for each in self.smoothers if is_random(each))
        pairs = zip(lengths, self._longest(), strict=True)
        return any(limit < np.inf and length > 0.99 * _WIDEST for length, limit in pairs)

    def _average(self) -> None:
        """Take up the posterior of the random effects from the last choice."""
        elimination = self.chooser.variances.elimination
        if elimination.groups:
            # Under large variances, the spread and the effects can swing against each other.
            kept = 0.5 * (self.chooser.choices > _UNDAMPED)
            self.surface = self.surface.averaged(self.places, elimination.form(None, {}), kept)
            lower, spread = self.stacking.lower, np.asarray(self.surface.spread)
            learned = float(np.einsum("jrn,krn,jkn->", lower, lower, spread))
            self.complexity = elimination.log_determinant - learned

    def _reach(self, move: Floats) -> Floats:
        """Return how far predictors that have bounds move, in the rows where that matters."""
        surface = self.surface
        is_felt = surface.clipped(self.etas + move) != surface.clipped(self.etas)
        return np.asarray(np.abs(move) * (is_felt & np.isfinite(surface.bounds[:, :1])))

    def _share(self, move: Floats, size: float, small: float) -> float:
        """Return how much of a move to take, by Armijo's rule, and set the next one's damping.

        As in ``irls``, the penalties are taken to have the slope that makes the whole move best.
        """
        surface, etas = self.surface, self.etas
        reach = self._reach(move)
        farthest = np.arange(len(etas)), reach.argmax(axis=1)
        roots, longest = self.roots[farthest], reach[farthest]
        self.damping = np.maximum((self.damping + roots) * longest / (_LONGEST / 2) - roots, 0)
        share = _LONGEST / max(longest.max(), _LONGEST)
        before, gain = surface.value(etas), float(np.vdot(self.score, move))
        slop = 1e-12 * (abs(before) + etas.size) + small
        # No penalty makes up for a fit that is far worse in every row.
        worst = float(np.maximum(surface.data.weights, 1).sum())
        for _ in range(_HALVINGS):
            needed = max(share * (gain - 0.95 * size), -worst)
            if surface.value(etas + share * move) - before >= needed - slop:
                return float(share)
            share /= 2
        return 0.0

    def _mix(self, change: Floats) -> None:
        """Go on to the combination of the last few results whose changes cancel best."""
        pieces = [self.estimate.u, *self.estimate.coefficients]
        mixed = self.mixer.next(np.concatenate(pieces), change)
        u, *coefficients = (mixed[span] for span in consecutive([len(each) for each in pieces]))
        etas = self._predictors(estimate := Estimate(u, coefficients))
        jump = self.stacking.whitened(etas - self.etas)
        # Mixing finds a saddle as readily as a peak, by going back against the step.
        is_sound = jump @ jump < 4 * _NEAR and (jump + change) @ change > 0
        is_sound = is_sound and self._reach(etas - self.etas).max() < _LONGEST
        if is_sound and self.problem.family.is_possible(etas[0]).all():
            self.estimate, self.etas = estimate, etas
        else:
            self.mixer.forget()

    def _stride(self, strides: Strides, change: Floats, share: float) -> None:
        """Go on the way of the last two steps, after a ``share`` of the whitened ``change``."""
        used = np.einsum("krn,rn->kn", self.stacking.lower, change.reshape(self.etas.shape))
        place = strides.after(
            Place(self.estimate, self.etas, self.score - used), share, self.surface
        )
        if (place.etas != self.etas).any():
            self.estimate, self.etas = place.estimate, place.etas
            self.mixer.forget()

    def climb(self, control: Control, held: bool = False) -> "_Ending":
        """Step until the steps are small and the choices have settled; ``held`` variances stay."""
        sweeps, settled, converged = 0, False, False
        tolerance = control.tolerance * (
            10 if any(e.smoothers for e in self.places.predictors) else 1
        )
        small = tolerance**2 * max(1.0, 1e-4 * self.etas.size)
        precision = Precision(control.tolerance, control.max_sweeps, 1.0, _SLACK)
        is_restricted, strides = False, Strides()
        for iteration in range(1, control.max_iterations + 1):
            self._linearise()
            stacked, start = self.stacked, self.estimate
            working = WorkingModel(stacked.parametric, stacked.smoothers, 0.0)
            working.resume(stacked.likelihood.weights, self.smoothers)
            working.is_stiff = self.is_stiff
            chooses = not settled and any(is_automatic(s) or is_random(s) for s in self.smoothers)
            settled = self._choose(working, held) if chooses else True
            bases = stacked.bases
            fit = self.problem.backfit(
                working, bases, start, start.curves(bases), self.residuals, precision
            )
            sweeps, self.is_stiff = sweeps + fit.sweeps, working.is_stiff
            move = self._predictors(fit.estimate) - self.etas
            change = self.stacking.whitened(move)
            share = self._share(move, size := float(change @ change), small)
            self.estimate = fit.estimate if share == 1 else start.towards(fit.estimate, share)
            self.etas = self.etas + share * move
            converged = fit.converged and settled and is_restricted and size <= small
            if converged or share == 0 or (iteration >= _UNDAMPED and self._is_endless):
                break
            # The expected information of classes is their curvature, so their steps do not creep.
            if iteration > PATIENCE and self.problem.family.single:
                if self.surface.collapsed(self.etas).any():
                    break
                self._stride(strides, change, share)
            if chooses:
                self._average()
            is_rough = size > _FAR and iteration < _EARLY
            is_restricted = iteration > _MOST_CHOICES or self._restrict(is_rough)
            if size < _NEAR and not self.damping.any() and iteration < control.max_iterations:
                self._mix(change)
            else:
                self.mixer.forget()
        converged &= not (self.is_swinging or self._is_endless)
        return _Ending(self.estimate.u - start.u, iteration, sweeps, converged)

    def _drift(self) -> Estimate | None:
        """Return how the coefficients move with the variances, but for a normal mean's."""
        single, first = self.problem.family.single, self.places.smoothers[0].stop
        others = self.smoothers[first if single and single.is_least_squares else 0 :]
        if not any(map(is_random, others)):
            return None
        moved = copy.copy(self)
        moved.smoothers, moved.mixer, self.chooser.choices = nudged(self.smoothers), Mixer(), 2
        if not moved.climb(replace(self.control, tolerance=_NUDGED), held=True).converged:
            return None
        if not (count := nudges(self.chooser.variances, self.smoothers)):
            return None
        return moved.estimate.less(self.estimate).times(count)

    @property
    def criterion(self) -> float:
        """Akaike's, but for a constant, by which the ends of two climbs are compared."""
        return 2 * (sum(each.df for each in self.smoothers) - self.surface.value(self.etas))

    def result(self, ending: _Ending) -> JointSolution:
        """Return the fit, with the information from which its errors come."""
        moves = self._drift() if ending.converged else None
        self.damping[:] = 0
        before, kept = self.stacking.factors, self._kept()
        self._linearise(kept)
        for at, span in enumerate(() if kept is None else self.places.smoothers):
            share = self.stacking.factors[at].weights.sum() / before[at].weights.sum()
            # Chosen curves keep their df under the lighter weights.
            self.smoothers[span] = [
                each.at(each.lam * share) if is_automatic(each) else each
                for each in self.smoothers[span]
            ]
        data, estimate = self.stacked.likelihood, self.estimate
        solution = Solution(
            u=estimate.u,
            coefficients=estimate.coefficients,
            point=data.at(data.y - self.residuals),
            smoothers=self.smoothers,
            working_weights=data.weights,
            working_residuals=self.residuals,
            **ending._asdict(),
            drift=moves,
        )
        linearised = self.stacking, self.stacked, solution, self.etas, self.pull
        return JointSolution(self.surface, self.places, *linearised, self.complexity)
