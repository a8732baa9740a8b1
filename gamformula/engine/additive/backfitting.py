"""Backfitting: the additive fit to one working response, by accelerated Gauss-Seidel sweeps."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gamformula.engine.additive.system import System
from gamformula.engine.additive.working import WorkingModel
from gamformula.numerics import cholesky
from gamformula.numerics.arrays import Floats, consecutive
from gamformula.numerics.basis import Basis

# Plain sweeps are left alone while each shrinks the change by this factor or better.
_FAST_ENOUGH = 0.1
_MEMORY = 60
_DIVERGED = 1e12
# After this many sweeps, the smoothest directions of all the terms are solved for together.
_PATIENCE = 25
_MOST_SOLVED = 2_000


@dataclass(frozen=True)
class Estimate:
    """The parametric coordinates u, and each smoother's coefficients t."""

    u: Floats
    coefficients: list[Floats]

    def towards(self, other: "Estimate", share: float) -> "Estimate":
        """Return the point that lies a ``share`` of the way to ``other``."""
        pairs = zip(self.coefficients, other.coefficients, strict=True)
        return Estimate(
            self.u + share * (other.u - self.u), [a + share * (b - a) for a, b in pairs]
        )

    def less(self, other: "Estimate") -> "Estimate":
        """Return the difference from ``other``."""
        pairs = zip(self.coefficients, other.coefficients, strict=True)
        return Estimate(self.u - other.u, [a - b for a, b in pairs])

    def times(self, factor: float) -> "Estimate":
        """Return the estimate with every coefficient multiplied."""
        return Estimate(factor * self.u, [factor * each for each in self.coefficients])

    def curves(self, bases: Sequence[Basis]) -> list[Floats | float]:
        """Return each smoother's values B t."""
        return [basis.dot(t) for basis, t in zip(bases, self.coefficients, strict=True)]


@dataclass(frozen=True)
class Precision:
    """When to stop sweeping.

    Attributes
    ----------
    tolerance
        The largest change in the terms, in standard errors, that counts as converged.
    scale
        The dispersion that defines a standard error; None takes it from the residuals.
    slack
        Stop early, unconverged, once the change is this share of the whole move so far.
    contraction
        The factor by which a sweep is expected to shrink the squared change.
    """

    tolerance: float
    max_sweeps: int
    scale: float | None = None
    slack: float = 0.0
    contraction: float = 1.0


@dataclass(frozen=True)
class Backfit:
    """The estimate that sweeping reached, and its residuals."""

    estimate: Estimate
    residuals: Floats
    sweeps: int
    converged: bool
    contraction: float = 1.0


class _Anderson:
    """Anderson mixing: the combination of past sweeps whose changes cancel best."""

    def __init__(self, size: int) -> None:
        # Orthonormal differences of the changes, and the matching differences of the results.
        self.changes, self.results = np.empty((2, _MEMORY, size))
        self.count, self.least = 0, np.inf
        self.last: tuple[Floats, Floats] | None = None

    def record(self, result: Floats, change: Floats) -> None:
        last, self.last = self.last, (result, change)
        size = float(change @ change)
        # Changes that grow show that the history holds more rounding than information.
        if last is None or size > 30 * self.least:
            self.count, self.least = 0, size
            return
        self.least = min(self.least, size)
        self.count %= _MEMORY
        new_result, new_change = result - last[0], change - last[1]
        before = new_change @ new_change
        overlap = self.changes[: self.count] @ new_change
        new_change -= overlap @ self.changes[: self.count]
        new_result -= overlap @ self.results[: self.count]
        after = new_change @ new_change
        if after > 1e-14 * before:
            self.changes[self.count] = new_change / np.sqrt(after)
            self.results[self.count] = new_result / np.sqrt(after)
            self.count += 1
        else:
            self.count = 0

    def correction(self, change: Floats) -> Floats:
        """Return what to add to the last result."""
        return -(self.changes[: self.count] @ change) @ self.results[: self.count]


def backfit(
    working: WorkingModel,
    bases: Sequence[Basis],
    start: Estimate,
    curves: list[Floats | float],
    residuals: Floats,
    precision: Precision,
) -> Backfit:
    """Solve the backfitting equations, from ``start`` with its ``curves`` and ``residuals``.

    Each sweep smooths every term's partial residuals in turn and then refits the parametric block.
    The list of curves is kept up to date in place, so that the old ones take no memory.
    """
    parametric, smoothers, weights = working.parametric, working.smoothers, working.weights
    u, coefficients = start.u.copy(), list(start.coefficients)
    initial_residuals, residuals = residuals, residuals.copy()
    weighted = np.empty_like(residuals)

    def refit_parametric() -> float:
        sums = parametric.transpose_dot(np.multiply(weights, residuals, out=weighted))
        step = cholesky.solve(working.factor, sums)
        np.add(u, step, out=u)
        np.subtract(residuals, parametric.dot(step, weighted), out=residuals)
        return float(step @ sums)

    def replace(term: int, new: Floats | None = None) -> None:
        spent = old if isinstance(old := curves[term], np.ndarray) else None
        if spent is not None:
            np.add(residuals, spent, out=residuals)
        if new is None:
            new = smoothers[term].coefficients(np.multiply(weights, residuals, out=weighted))
        coefficients[term], curves[term] = new, bases[term].dot(new, spent)
        np.subtract(residuals, curves[term], out=residuals)

    def sweep(system: System | None) -> None:
        solved = []
        for term in range(len(smoothers)):
            replace(term)
            solved += [system.sums(term, weights * residuals)] if system else []
        refit_parametric()
        if system:
            # Each term's equations held just after its turn, so their defect is what came since.
            now = weights * residuals
            defects = [system.sums(term, now) - then for term, then in enumerate(solved)]
            for term, change in enumerate(system.correction(defects)):
                replace(term, coefficients[term] + change)
            refit_parametric()

    def sum_of_squares() -> float:
        return float(np.multiply(weights, residuals, out=weighted) @ residuals)

    moved = refit_parametric()
    if not smoothers:
        refit_parametric()  # one step of refinement recovers what rounding lost
        return Backfit(Estimate(u, []), residuals, 0, True)

    norms = np.concatenate([smoother.norms for smoother in smoothers])
    spans = consecutive([len(smoother.norms) for smoother in smoothers])
    # Rounding is on the scale of what the smoothers are given, however well a guess fits it.
    total, guess, working.guess = sum_of_squares(), working.guess, None
    if guess:
        for term, own in enumerate(guess):
            replace(term, own)
        moved += refit_parametric()
    mixer, state, last_size = _Anderson(len(norms)), np.concatenate(coefficients), np.inf
    converged = accelerate = False
    sweeps, first_size, contraction = 0, 0.0, precision.contraction
    system: System | None = None
    is_small = parametric.rank + sum(each.reduced_size for each in smoothers) <= _MOST_SOLVED
    while sweeps < precision.max_sweeps:
        sweeps += 1
        if is_small and not system and (working.is_stiff or sweeps > _PATIENCE):
            system, working.is_stiff = (
                System(parametric, bases, smoothers, weights, residuals),
                True,
            )
            mixer = _Anderson(len(norms))
        sweep(system)
        result = np.concatenate(coefficients)
        change = (result - state) * norms
        size = float(change @ change)
        if sweeps == 1:
            moved, first_size = moved + size, size
        if not size <= _DIVERGED * max(first_size, total):
            curves[:] = start.curves(bases)
            return Backfit(start, initial_residuals, sweeps, False)
        mixer.record(result, change)
        if sweeps > 1:
            contraction = 1.0 if accelerate else size / last_size
            accelerate = contraction > _FAST_ENOUGH**2
        if accelerate:
            correction = mixer.correction(change)
            error = size + float(np.square(correction * norms).sum())
        else:
            # The sweeps contract quickly, so that the next change is nearly all the error left.
            error = size * min(1.0, 10 * contraction)
        scale = sum_of_squares() / len(weights) if precision.scale is None else precision.scale
        converged = error <= precision.tolerance**2 * scale + (1e-16 if system else 1e-22) * total
        if converged or error <= precision.slack**2 * moved:
            break
        state, last_size = result, size
        if accelerate:
            state = result + correction
            for term, span in enumerate(spans):
                replace(term, state[span])
            refit_parametric()
    return Backfit(Estimate(u, coefficients), residuals, sweeps, converged, contraction)
