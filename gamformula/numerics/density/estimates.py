"""Parzen's density estimate with a radial kernel, reflected at bounds, and draws from it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from gamformula.numerics.arrays import Floats
from gamformula.numerics.density.bandwidth import row_order
from gamformula.numerics.density.quick.grids import GAUSSIAN_REACH
from gamformula.numerics.density.sums import EXACT_PAIRS, kernel_sums, log_kernel_sums
from gamformula.numerics.kernels import KERNELS, Kernel


class Density(Protocol):
    """A probability density. Points have shape (dimensions, count)."""

    def log_density(self, points: Floats) -> Floats: ...

    def margin(self, axis: int) -> "Density": ...


class SampledDensity(Density, Protocol):
    """A density that can be drawn from."""

    def sample(self, size: int, rng: np.random.Generator) -> Floats: ...


def heights(density: Density, points: Floats) -> Floats:
    """Return a density from its log. Many variables in tiny units can make it infinite."""
    logs = density.log_density(points)
    with np.errstate(over="ignore"):
        return np.exp(logs)


def _radial_moment(kernel: Kernel, power: int) -> float:
    """Return the integral of r^power D(r) / D(0) over r > 0."""
    if math.isinf(kernel.support):
        return math.pow(2, (power - 1) / 2) * math.gamma((power + 1) / 2)
    return sum(term / (power + k + 1) for k, term in enumerate(kernel.polynomial))


def kernel_deviation(kernel: Kernel, dimensions: int) -> float:
    """Return the standard deviation of one coordinate under the radial kernel of bandwidth 1."""
    squared_radius = _radial_moment(kernel, dimensions + 1) / _radial_moment(kernel, dimensions - 1)
    return math.sqrt(squared_radius / dimensions)


@dataclass(frozen=True, eq=False)
class Parzen:
    """The density proportional to sum_i w_i D(|(x - x_i) / h|) between ``lower`` and ``upper``.

    ``points`` has shape (dimensions, rows). The bandwidths and bounds have one entry for each
    dimension. Mass that would cross a finite bound is reflected at it.
    """

    points: Floats
    weights: Floats
    bandwidths: Floats
    kernel: str
    lower: Floats
    upper: Floats

    @property
    def copies(self) -> int:
        """The number of copies of the rows that reflection makes, counting the rows themselves."""
        return math.prod(1 + sum(turns) for turns in self._reflections)

    def density(self, points: Floats) -> Floats:
        """Return the density. In a large job it is zero where the Gaussian is below 1e-14."""
        if points.shape[1] * len(self.weights) <= EXACT_PAIRS or self._log_volume < -400:
            return heights(self, points)
        values = kernel_sums(*self._rows, points, self.bandwidths, KERNELS[self.kernel])
        values *= math.exp(-self._log_volume)
        return self._fill_outside(values, points, 0.0)

    def log_density(self, points: Floats) -> Floats:
        """Return the log density, accurate in the tails too."""
        logs = log_kernel_sums(*self._rows, points, self.bandwidths, KERNELS[self.kernel])
        logs -= self._log_volume
        return self._fill_outside(logs, points, -np.inf)

    def margin(self, axis: int) -> "Parzen":
        """Return the estimate from one coordinate alone, with the same bandwidth and bounds."""
        one = [axis]
        bounds = self.lower[one], self.upper[one]
        return Parzen(self.points[one], self.weights, self.bandwidths[one], self.kernel, *bounds)

    def sample(self, size: int, rng: np.random.Generator) -> Floats:
        """Draw rows by weight, move each by a draw from the kernel, and fold it into the bounds."""
        order, weights = row_order(*self.points[::-1], self.weights), self.weights
        if weights.min() == weights.max():
            rows = order.take((rng.random(size) * len(order)).astype(np.intp))
        else:
            rows = rng.choice(order, size, p=weights[order] / weights.sum())
        draws = self.points.take(rows, axis=1) + self.bandwidths[:, None] * self._noise(size, rng)
        for values, low, high in zip(draws, self.lower, self.upper, strict=True):
            while ((values < low) | (values > high)).any():
                values[:] = 2 * np.clip(values, low, high) - values
        return np.asarray(draws)

    def _noise(self, size: int, rng: np.random.Generator) -> Floats:
        kernel, normal = KERNELS[self.kernel], rng.normal(size=(len(self.points), size))
        if math.isinf(kernel.support):
            return normal
        edges = np.linspace(0, 1, 4097)
        shells = np.diff(edges ** len(normal)) * kernel.profile((edges[1:] + edges[:-1]) / 2)
        radii = np.interp(rng.random(size) * shells.sum(), np.append(0, shells.cumsum()), edges)
        return np.asarray(normal * radii / np.linalg.norm(normal, axis=0))

    def _fill_outside(self, values: Floats, points: Floats, fill: float) -> Floats:
        for x, low, high in zip(points, self.lower, self.upper, strict=True):
            if math.isfinite(low) or math.isfinite(high):
                values[(x < low) | (x > high)] = fill
        return values

    @cached_property
    def _log_volume(self) -> float:
        """The log of the total weight times the integral of D(|x / h|) / D(0) over space."""
        dimensions = len(self.points)
        log_sphere = math.log(2) + dimensions / 2 * math.log(math.pi) - math.lgamma(dimensions / 2)
        radial = _radial_moment(KERNELS[self.kernel], dimensions - 1)
        return log_sphere + sum(map(math.log, (radial, self.weights.sum(), *self.bandwidths)))

    @cached_property
    def _reflections(self) -> list[tuple[int, int]]:
        """For each axis, the number of images beyond its lower and its upper bound."""
        reach, counts = min(KERNELS[self.kernel].support, GAUSSIAN_REACH), []
        axes = self.bandwidths.tolist(), self.lower.tolist(), self.upper.tolist()
        for width, low, high in zip(*axes, strict=True):
            turns = max(math.ceil(min(reach * width / (high - low), 1e9)), 1)
            counts.append((turns * math.isfinite(low), turns * math.isfinite(high)))
        return counts

    @cached_property
    def _rows(self) -> tuple[Floats, Floats]:
        """The rows and their mirror images, with their weights."""
        rows, weights = self.points, self.weights
        for axis, (below, above) in enumerate(self._reflections):
            if below or above:
                x, low, high = rows[axis], self.lower[axis], self.upper[axis]
                images = [x, *_mirrored(x, low, high, below), *_mirrored(x, high, low, above)]
                rows, weights = np.tile(rows, len(images)), np.tile(weights, len(images))
                rows[axis] = np.concatenate(images)
        return rows, weights


def _mirrored(x: Floats, bound: float, opposite: float, turns: int) -> Iterator[Floats]:
    """Yield the images beyond one bound. With two bounds they repeat, as between two mirrors."""
    for turn in range(turns):
        x = 2 * (bound + turn * (bound - opposite) if turn else bound) - x
        yield x
