"""Rows as series in time, and the map that makes AR(1) noise in them independent."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from gamformula.numerics.arrays import Floats, Ints
from gamformula.numerics.basis import sparse_rows


@dataclass(frozen=True, eq=False)
class Series:
    """Each row's predecessor in its series (or -1), and the ``gaps`` to those, in steps."""

    previous: Ints
    gaps: Floats

    @classmethod
    def of(cls, times: Floats, groups: Ints, is_date: bool) -> "Series":
        """Order the rows of each group by time. A gap of zero marks a duplicate.

        A step is 1 for whole numbers, and else the usual gap if all gaps are near multiples of it,
        as months are. Otherwise time is continuous, and a step is its unit.
        """
        order = np.lexsort((times, groups))
        follows = groups[order[1:]] == groups[order[:-1]]
        previous, gaps = np.full(len(times), -1), np.diff(times[order])[follows]
        previous[order[1:][follows]] = order[:-1][follows]
        if len(gaps) and gaps.min() > 0 and (is_date or (gaps != np.rint(gaps)).any()):
            multiples = gaps / np.mean(gaps[gaps < 1.2 * gaps.min()])
            if np.abs(multiples - np.rint(multiples)).max() < 0.15:
                gaps = np.rint(multiples)
        spread = np.full(len(times), np.inf)
        spread[order[1:][follows]] = gaps
        return cls(previous, spread)

    @cached_property
    def usual_gap(self) -> float:
        """The median gap, at which the correlation is searched for."""
        return float(np.quantile(self.gaps[self.previous >= 0], 0.5, method="lower"))

    @cached_property
    def can_alternate(self) -> bool:
        """Whether a negative correlation has a meaning."""
        return self.usual_gap == 1 and bool((self.gaps == np.rint(self.gaps)).all())

    def correlations(self, usual: float, rows: Ints | slice = slice(None)) -> Floats:
        """Return some rows' correlations with their predecessors, given that at the usual gap."""
        return np.asarray(np.power(usual, self.gaps[rows] / self.usual_gap))

    def whitener(self, usual: float, weights: Floats, rows: Ints | None = None) -> sparse.csr_array:
        """Return L, or some ``rows`` of it: L e is independent if sqrt(w) e is a stationary AR(1).

        Its correlation is ``usual`` at the usual gap. Each row has two entries, of which one is
        zero at the start of a series.
        """
        rows = np.arange(len(weights)) if rows is None else rows
        links = self.correlations(usual, rows)
        pairs = np.column_stack(
            (np.where(self.previous[rows] < 0, rows, self.previous[rows]), rows)
        )
        factors = np.column_stack((-links, np.ones(len(rows)))) / np.sqrt(1 - links**2)[:, None]
        return sparse_rows(pairs, np.sqrt(weights[pairs]) * factors, len(weights))

    def autocorrelations(self, values: Floats, most: int) -> tuple[Floats, Floats]:
        """Return the correlations of rows 1 to ``most`` places apart, and their counts."""
        rows: Ints = np.arange(len(values))
        earlier, found = rows, []
        for _ in range(most):
            earlier = self.previous[earlier]
            rows, earlier = rows[earlier >= 0], earlier[earlier >= 0]
            if len(rows) > 1:
                found.append((values[rows] @ values[earlier] / len(rows), len(rows)))
        products, pairs = np.array(found, dtype=float).reshape(-1, 2).T
        return products / max(float(np.mean(values**2)), 1e-300), pairs

    @cached_property
    def _distinct_gaps(self) -> tuple[Floats, Ints]:
        return np.unique(self.gaps / self.usual_gap, return_counts=True)

    def log_determinant(self, usual: float) -> float:
        """Return that of the correlation matrix."""
        gaps, counts = self._distinct_gaps
        return float(counts @ np.log1p(-(np.power(usual, gaps) ** 2)))
