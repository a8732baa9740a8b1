"""The variances of random effects, by Newton's method with the average information.

The criterion is minus twice the restricted or plain likelihood of a working regression, with the
smoothness of its curves profiled out.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeAlias

import numpy as np
from scipy import linalg

from gamformula.engine.additive.criteria import Trial
from gamformula.engine.additive.elimination import Elimination
from gamformula.engine.additive.gram import Gram
from gamformula.numerics.arrays import Floats, consecutive
from gamformula.numerics.groups import WeightedGroups

# From the cross-products given the random effects, and a start, to the best fit of the other terms.
Profile: TypeAlias = Callable[[Floats, Floats], Trial]
# Newton stops after a step that promises less than this.
_SETTLED = 1e-4


@dataclass(frozen=True)
class Aim:
    """What the variances are to maximise.

    Attributes
    ----------
    restricted
        Whether the likelihood allows for the other coefficients, as REML does.
    tilts
        For each grouping in turn, what the criterion's derivative in Sigma lacks of the true one.
    held
        Whether to keep the variances as they come.
    longest
        For each grouping in turn, a limit on the length of its theta.
    """

    restricted: bool = True
    tilts: tuple[Floats, ...] = ()
    held: bool = False
    longest: tuple[float, ...] = ()


class Variances:
    """A working regression at one value of the variances."""

    def __init__(
        self,
        gram: Gram,
        groups: Mapping[int, WeightedGroups],
        profile: Profile,
        rho: Floats,
        aim: Aim,
    ) -> None:
        self.gram, self.groups, self.profile, self.aim = gram, groups, profile, aim
        self.elimination = Elimination(gram, groups)
        self.trial = trial = profile(self.elimination.schur, rho)
        regression = trial.regression
        self.rows = regression.free_rows if aim.restricted else regression.rows
        self.scale = 1.0 if regression.known_scale else trial.penalised_rss / self.rows
        misfit = trial.penalised_rss if regression.known_scale else self.rows * np.log(self.scale)
        self.value = float(
            misfit + self.elimination.log_determinant + aim.restricted * trial.complexity
        )
        self.tilts = dict(zip(groups, aim.tilts, strict=False))
        self.value += sum(np.vdot(tilt, groups[at].covariance) for at, tilt in self.tilts.items())

    def at(self, theta: Floats) -> "Variances":
        """Return the regression at other variances."""
        spans = consecutive([len(each.theta) for each in self.groups.values()])
        pairs = zip(self.groups.items(), spans, strict=True)
        groups = {at: replace(each, theta=theta[span]) for (at, each), span in pairs}
        for (at, each), limit in zip(groups.items(), self.aim.longest, strict=False):
            if (length := np.linalg.norm(each.theta)) > limit:
                groups[at] = replace(each, theta=each.theta * limit / length)
        return Variances(self.gram, groups, self.profile, self.trial.rho, self.aim)

    @property
    def theta(self) -> Floats:
        """The parameters of all the groupings."""
        return np.concatenate([each.theta for each in self.groups.values()])

    @cached_property
    def _core(self) -> Floats:
        return self.elimination.core(self.trial.inverse if self.aim.restricted else None)

    @cached_property
    def _effects(self) -> dict[int, Floats]:
        return self.elimination.spherical(self.trial.coefficients)

    @cached_property
    def _learned(self) -> dict[int, Floats]:
        """The prior less the posterior covariance of u, summed over the levels."""
        sums = self.elimination.summed_covariances(self._core)
        return {
            at: each.source.levels * np.eye(len(each.root)) - sums[at]
            for at, each in self.groups.items()
        }

    @cached_property
    def _slopes(self) -> dict[int, Floats]:
        """The derivative of the criterion in each Sigma."""
        slopes = {}
        for at, each in self.groups.items():
            u, inverse = self._effects[at], np.linalg.inv(each.root)
            spherical = self._learned[at] - u.T @ u / self.scale
            slopes[at] = inverse.T @ spherical @ inverse + self.tilts.get(at, 0.0)
        return slopes

    def _information(self, changes: Mapping[int, Floats]) -> Floats:
        """Return twice the average information along changes of each Sigma, and of log scale."""
        vectors = []
        for at, each in self.groups.items():
            inverse = np.linalg.inv(each.root)
            vectors += [
                (at, self._effects[at] @ change) for change in inverse @ changes[at] @ inverse.T
            ]
        flat = [
            np.reshape([v for own, v in vectors if own == at], (len(changes[at]), -1))
            for at in self.groups
        ]
        prior = linalg.block_diag(*(each @ each.T for each in flat))
        own = prior - self.elimination.covariance_among(self._core, vectors)
        with_scale = np.array([np.vdot(self._effects[at], vector) for at, vector in vectors])[
            :, None
        ]
        return np.asarray(
            np.block([[own, with_scale], [with_scale.T, self.rows * self.scale]]) / self.scale
        )

    def derivatives(self) -> tuple[Floats, Floats]:
        """Return the gradient in theta, and an approximate Hessian."""
        changes, gradients, bends = {}, [], []
        for at, each in self.groups.items():
            patterns, slope = each.source.patterns, self._slopes[at]
            half = patterns @ np.tensordot(each.theta, patterns, 1).T
            changes[at] = half + half.transpose(0, 2, 1)
            gradients.append(np.tensordot(changes[at], slope))
            bends.append(2 * np.einsum("aij,ik,bkj->ab", patterns, slope, patterns))
        information = self._information(changes)
        hessian = information[:-1, :-1] + linalg.block_diag(*bends)
        if not self.trial.regression.known_scale:
            hessian -= np.outer(information[-1, :-1], information[-1, :-1]) / self.rows
        return np.concatenate(gradients), hessian

    def rescaled(self) -> Floats | None:
        """Return theta after a fixed-point step, if some variances are far from their own size."""
        factors = []
        for at, each in self.groups.items():
            size = np.square(self._effects[at]).sum() / self.scale
            ratio = size / max(np.trace(self._learned[at]), 1e-6 * size, 1e-300)
            factors += [max(ratio, 0.02)] * len(each.theta)
        return self.theta * np.sqrt(factors) if np.abs(np.log(factors)).max() > 0.7 else None

    def fitted(self) -> dict[int, WeightedGroups]:
        """Return the groupings with their df in the model, and their variances' uncertainty."""
        if not self.groups:
            return {}
        whole = (
            self
            if self.aim.restricted
            else Variances(self.gram, self.groups, self.profile, self.trial.rho, Aim())
        )
        information = self._information({at: each.entries for at, each in self.groups.items()})
        if self.trial.regression.known_scale:
            information[-1, :-1] = information[:-1, -1] = 0
        lengths = np.sqrt(np.maximum(np.diag(information), 1e-200))
        inverse = np.linalg.inv(
            information / lengths / lengths[:, None] + 1e-10 * np.eye(len(lengths))
        )
        covariance, fitted = 2 * inverse / lengths / lengths[:, None], {}
        spans = consecutive([len(each.theta) for each in self.groups.values()])
        for (at, each), span in zip(self.groups.items(), spans, strict=True):
            # The variances themselves are Sigma times the scale.
            through = np.eye(len(covariance))[span]
            sizes = np.tensordot(each.entries, each.covariance) / np.square(each.entries).sum(
                axis=(1, 2)
            )
            through[:, -1] = sizes * (not self.trial.regression.known_scale)
            df = max(float(np.trace(whole._learned[at])), 0.0)
            fitted[at] = replace(
                each,
                df=df,
                uncertainty=through @ covariance @ through.T,
                is_restricted=self.aim.restricted,
            )
        return fitted


def minimise_variances(start: Variances) -> Variances:
    """Return the regression at the best variances."""
    best = start
    if start.aim.held or not start.groups:
        return best
    for _ in range(3 * (not start.aim.tilts)):
        if (theta := best.rescaled()) is None or (trial := best.at(theta)).value > best.value:
            break
        best = trial
    # A tilt holds only nearby, and its caller comes back with a fresh one.
    for _ in range(2 if start.aim.tilts else 100):
        gradient, hessian = best.derivatives()
        units = np.concatenate([_units(each) for each in best.groups.values()])
        values, vectors = np.linalg.eigh(hessian * units * units[:, None])
        pulls = (gradient * units) @ vectors
        steps = -pulls / np.maximum(np.abs(values), 1e-8)
        # A variance of zero is always stationary, so a way down from it has to be taken in a
        # stride.
        steps += np.where((values < -1e-3) & (np.abs(steps) < 0.1), np.copysign(0.3, steps), 0)
        step = vectors @ steps
        step *= units / max(1.0, np.abs(step).max() / 1.5)
        is_last = -gradient @ step < _SETTLED and values.min() > -1e-3
        for halvings in range(1 if is_last else 10):
            if (trial := best.at(best.theta + step / 2**halvings)).value <= best.value + 1e-9:
                break
        else:
            break
        best, gain = trial, best.value - trial.value
        if is_last or gain < 1e-7:
            break
    return best


def _units(groups: WeightedGroups) -> Floats:
    """Return the size of a step in each theta: that of its row of L, or of a level's noise."""
    noise = len(groups.totals) / np.einsum("gii->i", groups.totals)
    rows = np.square(groups.source.patterns).sum(axis=2)
    sizes = np.full(rows.shape, np.inf)
    np.divide(np.diag(groups.covariance) + noise, rows, out=sizes, where=rows > 0)
    return np.asarray(np.sqrt(sizes.min(axis=1)))
