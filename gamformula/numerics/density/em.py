"""Mixtures of Gaussians by the EM algorithm.

Points have shape (dimensions, rows) and are on a scale near one; weights sum to one. Parameters
have a leading axis of runs, so that the restarts advance together.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gamformula.numerics.arrays import Bools, Floats, Ints, row_blocks

COVARIANCES = ("full", "diagonal", "spherical", "shared")
VARIANCE_FLOOR = 1e-12
_SAMPLE_ROWS = 2000
_TRIAL_STEPS, _TRIAL_TOLERANCE = 40, 1e-4
_BLOCK_ENTRIES = 60_000


@dataclass(frozen=True, eq=False)
class Components:
    """Gaussians, each with a covariance held as its principal axes and the variances along them.

    The shapes are (runs, k), (runs, k, d), (runs, k, d, d) and (runs, k, d). ``collapsed`` marks
    the components that have no spread along some axis: their variance is held at the floor.
    """

    shares: Floats
    means: Floats
    axes: Floats
    variances: Floats
    collapsed: Bools

    @classmethod
    def of(cls, shares: Floats, means: Floats, covariances: Floats) -> "Components":
        variances, axes = np.linalg.eigh(covariances)
        floor = VARIANCE_FLOOR * np.maximum(variances[..., -1:], 1.0)
        collapsed = (variances <= floor).any(axis=-1)
        return cls(shares, means, axes, np.maximum(variances, floor), collapsed)

    @property
    def covariances(self) -> Floats:
        return np.asarray((self.axes * self.variances[..., None, :]) @ self.axes.mT)

    def take(self, *where: list[int] | slice | Ints) -> "Components":
        """Return some runs, or some components of them."""
        parts = self.shares[where], self.means[where], self.axes[where], self.variances[where]
        return Components(*parts, self.collapsed[where])

    def expect(self, points: Floats) -> Iterator[tuple[slice, Floats, Floats, Floats, Floats]]:
        """The E step, by blocks of rows.

        It yields the rows; their residuals from each mean in that component's own standard
        deviations; the responsibilities up to a factor; the sum of those; and the log density.
        """
        dimensions = len(points)
        whiten = self.axes.mT / np.sqrt(self.variances)[..., None]
        affine = np.concatenate([whiten, -whiten @ self.means[..., None]], axis=-1)
        affine = affine.reshape(-1, dimensions + 1)
        heights = np.log(self.shares) - np.log(2 * math.pi * self.variances).sum(axis=-1) / 2
        for rows in row_blocks(points.shape[1], min(len(affine), 2000), _BLOCK_ENTRIES):
            block = np.ones((dimensions + 1, rows.stop - rows.start))
            block[:-1] = points[:, rows]
            residuals = (affine @ block).reshape(*self.means.shape, -1)
            logs = np.einsum("rkdn,rkdn->rkn", residuals, residuals)
            logs *= -0.5
            logs += heights[..., None]
            highest = logs.max(axis=1)
            logs -= highest[:, None]
            # The bound avoids subnormal numbers, which are slow, and empty components.
            relative = np.exp(np.maximum(logs, -300.0, out=logs), out=logs)
            total = relative.sum(axis=1)
            yield rows, residuals, relative, total, highest + np.log(total)


class Solution(NamedTuple):
    """One run, its mean log likelihood, and how it ended."""

    components: Components
    likelihood: float
    iterations: int
    converged: bool


def em_step(
    points: Floats, weights: Floats, current: Components, covariance: str
) -> tuple[Floats, Components]:
    """Return the mean log likelihood of each run, and the parameters one iteration later.

    Moments are taken of the standardised residuals, so a tight component keeps its digits however
    far it lies from the others.
    """
    likelihood, shares = np.zeros(len(current.shares)), np.zeros_like(current.shares)
    first, second = np.zeros_like(current.means), np.zeros_like(current.axes)
    for rows, residuals, responsibilities, total, log_density in current.expect(points):
        likelihood += log_density @ weights[rows]
        responsibilities *= (weights[rows] / total)[:, None]
        shares += responsibilities.sum(axis=-1)
        first += (residuals @ responsibilities[..., None])[..., 0]
        second += (residuals * responsibilities[:, :, None]) @ residuals.mT
    shift = (first / shares[..., None])[..., None]
    root = current.axes * np.sqrt(current.variances)[..., None, :]
    scatter = root @ (second / shares[..., None, None] - shift * shift.mT) @ root.mT
    means = current.means + (root @ shift)[..., 0]
    return likelihood, Components.of(shares, means, _constrain(scatter, shares, covariance))


def _constrain(scatter: Floats, shares: Floats, covariance: str) -> Floats:
    """Return the most likely covariances of the given form."""
    if covariance == "full":
        return scatter
    if covariance == "shared":
        pooled = (shares[..., None, None] * scatter).sum(axis=1, keepdims=True)
        return np.broadcast_to(pooled, scatter.shape)
    variances = scatter.diagonal(axis1=-2, axis2=-1)
    if covariance == "spherical":
        variances = variances.mean(axis=-1, keepdims=True)
    return np.asarray(variances[..., None] * np.eye(scatter.shape[-1]))


def converge(
    points: Floats,
    weights: Floats,
    start: Components,
    covariance: str,
    tolerance: float,
    most_steps: int,
) -> Solution:
    """Iterate one run until a step gains less than ``tolerance`` in mean log likelihood.

    After every two steps comes a leap along the parabola through them (squared extrapolation). It
    is kept only if the likelihood does not fall, so each accepted point is still an ascent.
    Surplus components leave a ridge too flat to climb, so the tolerance widens after 100 steps.
    """
    path, best, longest = [start], Solution(start, -math.inf, 0, False), 4.0
    for iteration in range(1, most_steps + 1):
        leap = _leap(path, longest) if len(path) == 3 else None
        current = leap or path[-1]
        (likelihood,), following = em_step(points, weights, current, covariance)
        if leap and (likelihood < best.likelihood or (following.collapsed > leap.collapsed).any()):
            path, longest = path[-1:], max(4.0, longest / 4)
            continue
        enough = tolerance * max(1.0, iteration / 100) ** 4
        converged = not leap and bool(abs(likelihood - best.likelihood) < enough)
        best = Solution(current, float(likelihood), iteration, converged)
        if converged:
            return best
        if leap:
            path, longest = [following], 2 * longest
        else:
            path = [*path[-1 if len(path) == 3 else 0 :], following]
    return best._replace(iterations=most_steps)


def _leap(path: list[Components], longest: float) -> Components | None:
    """Extrapolate three successive iterates, unless that leaves the space of parameters."""
    parts = [
        np.array([getattr(c, name) for c in path]) for name in ("shares", "means", "covariances")
    ]
    slopes, bends = [p[1] - p[0] for p in parts], [p[2] - 2 * p[1] + p[0] for p in parts]
    slope, bend = (sum(float(np.vdot(p, p)) for p in change) for change in (slopes, bends))
    if not slope > bend > 0:
        return None
    stride = min(math.sqrt(slope / bend), longest)
    shares, means, covariances = (
        p[0] + 2 * stride * s + stride**2 * b for p, s, b in zip(parts, slopes, bends, strict=True)
    )
    leap = Components.of(shares / shares.sum(), means, covariances)
    return leap if shares.min() > 0 and (leap.collapsed == path[-1].collapsed).all() else None


def trial_sample(points: Floats, weights: Floats) -> tuple[Ints, Floats, int]:
    """Choose at most ``_SAMPLE_ROWS`` rows that stand for all, whatever order they came in.

    Return their positions, their weights, and the number of distinct rows among all.
    """
    # An irrational direction puts only equal rows at the same place.
    places = sum(math.sqrt(axis + math.e) * x for axis, x in enumerate(points))
    order = np.argsort(places)
    firsts = np.flatnonzero(np.append(True, np.diff(np.take(places, order)) > 0))
    if len(firsts) <= _SAMPLE_ROWS:
        return order[firsts], np.add.reduceat(weights[order], firsts), len(firsts)
    evenly = (np.arange(_SAMPLE_ROWS) + 0.5) / _SAMPLE_ROWS
    rows = order[np.cumsum(weights[order]).searchsorted(evenly)]
    return rows, np.full(_SAMPLE_ROWS, 1 / _SAMPLE_ROWS), len(firsts)


def trial_runs(
    points: Floats, weights: Floats, count: int, covariance: str, restarts: int, seed: int
) -> list[Components]:
    """Take a few steps from each random start. The likeliest come first, the collapsed last."""
    runs = _starts(points, weights, count, restarts if count > 1 else 1, seed)
    previous = np.full(len(runs.shares), -np.inf)
    for _ in range(_TRIAL_STEPS):
        likelihood, runs = em_step(points, weights, runs, covariance)
        if (np.abs(likelihood - previous) < _TRIAL_TOLERANCE).all():
            break
        previous = likelihood
    return [runs.take([run]) for run in np.lexsort((-likelihood, runs.collapsed.sum(axis=1)))]


def _starts(points: Floats, weights: Floats, count: int, runs: int, seed: int) -> Components:
    """Centre the components on random rows, each preferring rows far from the earlier centres.

    Every other run prefers them only weakly, lest outliers capture a centre in all runs.
    """
    rng, dimensions = np.random.default_rng(seed), len(points)
    powers = np.resize([1.0, 0.25], (runs, 1))
    means, nearest = np.empty((runs, count, dimensions)), np.ones((runs, len(weights)))
    for component in range(count):
        chances = np.cumsum(weights * nearest**powers, axis=1)
        rows = (chances < rng.random((runs, 1)) * chances[:, -1:]).sum(axis=1)
        means[:, component] = points[:, rows].T
        squares = np.square(points - means[:, component, :, None]).sum(axis=1)
        nearest = np.minimum(nearest, squares) if component else squares
    variances = (nearest @ weights / dimensions)[:, None, None, None]
    spheres = variances * np.broadcast_to(np.eye(dimensions), (count, dimensions, dimensions))
    return Components.of(np.full((runs, count), 1 / count), means, spheres)
