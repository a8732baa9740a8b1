"""A Gaussian mixture in the data's units, and the search for one over restarts and sizes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gamformula.numerics.arrays import Floats
from gamformula.numerics.density.bandwidth import robust_spread, sort_rows, standard_deviations
from gamformula.numerics.density.em import Components, Solution, converge, trial_runs, trial_sample
from gamformula.numerics.density.pairs import middle_row, standardised


@dataclass(frozen=True, eq=False)
class Mixture:
    """One run of ``components``, which describes (x - centre) / scale."""

    centre: Floats
    scale: Floats
    components: Components

    @property
    def shares(self) -> Floats:
        return np.array(self.components.shares[0])

    @property
    def means(self) -> Floats:
        return np.asarray(self.centre + self.scale * self.components.means[0])

    @property
    def covariances(self) -> Floats:
        return np.asarray(self.components.covariances[0] * np.outer(self.scale, self.scale))

    def log_density(self, points: Floats) -> Floats:
        logs = np.empty(points.shape[1])
        for rows, *_, log_density in self.components.expect(self._scaled(points)):
            logs[rows] = log_density[0] - np.log(self.scale).sum()
        return logs

    def responsibilities(self, points: Floats) -> Floats:
        """Return the probability of each component (rows) at each point (columns)."""
        probabilities = np.empty((len(self.shares), points.shape[1]))
        for rows, _, relative, total, _ in self.components.expect(self._scaled(points)):
            probabilities[:, rows] = relative[0] / total[0]
        return probabilities

    def margin(self, axis: int) -> "Mixture":
        """Return the distribution of one coordinate."""
        one, parts = slice(axis, axis + 1), self.components
        margin = Components.of(
            parts.shares, parts.means[..., one], parts.covariances[..., one, one]
        )
        return Mixture(self.centre[one], self.scale[one], margin)

    def sample(self, size: int, rng: np.random.Generator) -> Floats:
        """Draw a component for each point, and then the point from it."""
        parts, labels = self.components, rng.choice(len(self.shares), size, p=self.shares)
        draws = rng.normal(size=(size, len(self.scale))) * np.sqrt(parts.variances[0, labels])
        for label, (mean, axes) in enumerate(zip(parts.means[0], parts.axes[0], strict=True)):
            draws[labels == label] = mean + draws[labels == label] @ axes.T
        return np.asarray(self.centre + self.scale * draws).T

    def _scaled(self, points: Floats) -> Floats:
        return standardised(points, self.centre, self.scale)


@dataclass(frozen=True, eq=False)
class Candidate:
    """The best mixture found of one size, with its components in the order of their means."""

    mixture: Mixture
    llf: float
    parameters: int
    bic: float
    collapsed: tuple[int, ...]
    iterations: int
    converged: bool

    @property
    def size(self) -> int:
        return len(self.mixture.shares)


def parameter_count(components: int, dimensions: int, covariance: str) -> int:
    """Return the number of free parameters."""
    matrix = dimensions * (dimensions + 1) // 2
    each = {"full": matrix, "diagonal": dimensions, "spherical": 1, "shared": 0}[covariance]
    return components * (1 + dimensions + each) - 1 + matrix * (covariance == "shared")


class MixtureSearch:
    """Fit mixtures to rows of shape (dimensions, rows), whose weights count repeats.

    Weights that average less than one cannot be counts, and are scaled up to average one.

    EM works on a standard scale, so that nothing depends on units. Without ``normalize``, all
    coordinates of a spherical mixture share one scale, which keeps it spherical in those units.
    """

    def __init__(self, points: Floats, weights: Floats, covariance: str, normalize: bool) -> None:
        self.total, self.covariance = max(float(weights.sum()), len(weights)), covariance
        self.weights, self.centre = weights / weights.sum(), middle_row(points)
        deviations = standard_deviations(points, self.weights)
        self.points = standardised(points, self.centre, deviations)
        rows, shares, self.distinct_rows = trial_sample(self.points, self.weights)
        if covariance == "spherical":
            relative = np.ones(len(points)) if normalize else deviations.min() / deviations
        else:
            # A far outlier would otherwise make the spread of all other rows look like none.
            spreads = [robust_spread(*sort_rows(x, shares)) for x in self.points[:, rows]]
            relative = np.array([max(spread, 1e-30) if spread else 1.0 for spread in spreads])
        self.scale = deviations * relative
        self.points /= relative[:, None]
        self.sample = self.points[:, rows], shares

    def run(
        self, sizes: Sequence[int], restarts: int, seed: int, tolerance: float, most_steps: int
    ) -> tuple[Candidate, list[Candidate]]:
        """Return the candidate of least BIC, less any gain from a collapse, and all candidates."""
        # To rank sizes, a fiftieth of a unit of log likelihood in a step is progress enough.
        rough = tolerance if len(sizes) == 1 else max(tolerance, 0.02 / len(self.weights))
        solutions = [self._solve(size, restarts, seed, rough, most_steps) for size in sizes]
        candidates = [self._candidate(solution) for solution in solutions]
        best = int(np.argmin([each.bic + 2 * self._collapse_gain(each) for each in candidates]))
        if rough > tolerance:
            final = self._converge(solutions[best].components, tolerance, most_steps)
            steps = final.iterations + solutions[best].iterations
            candidates[best] = self._candidate(final._replace(iterations=steps))
        return candidates[best], candidates

    def _collapse_gain(self, candidate: Candidate) -> float:
        """Return the log likelihood that collapsed components gain by being so narrow.

        Without it, a spike on ties is of no use, but a component for a far outlier still is.
        """
        parts = candidate.mixture.components
        narrowness = -np.log(np.minimum(parts.variances[0], 1.0)).sum(axis=1) / 2
        return self.total * float((parts.shares[0] * narrowness)[list(candidate.collapsed)].sum())

    def _converge(self, start: Components, tolerance: float, most_steps: int) -> Solution:
        return converge(self.points, self.weights, start, self.covariance, tolerance, most_steps)

    def _solve(
        self, size: int, restarts: int, seed: int, tolerance: float, most_steps: int
    ) -> Solution:
        """Finish the most promising start, and go on to the next while they collapse."""
        solutions: list[Solution] = []
        for start in trial_runs(*self.sample, size, self.covariance, restarts, seed):
            if solutions and start.collapsed.any():
                break
            solutions.append(self._converge(start, tolerance, most_steps))
            if not solutions[-1].components.collapsed.any():
                break
        return min(solutions, key=lambda solution: int(solution.components.collapsed.sum()))

    def _candidate(self, solution: Solution) -> Candidate:
        order = np.lexsort(solution.components.means[0].T[::-1])
        components = solution.components.take(slice(None), order)
        llf = self.total * (solution.likelihood - float(np.log(self.scale).sum()))
        parameters = parameter_count(len(order), len(self.scale), self.covariance)
        return Candidate(
            Mixture(self.centre, self.scale, components),
            llf,
            parameters,
            parameters * math.log(self.total) - 2 * llf,
            tuple(np.flatnonzero(components.collapsed).tolist()),
            solution.iterations,
            solution.converged,
        )
