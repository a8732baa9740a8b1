"""Rows whose value the data cannot give, since it depends on an aliased coefficient.

If X n = 0 on the training rows, then adding n to the coefficients changes no fitted value. A row x
is estimable only if x n = 0 as well. One random such n for each term stands for all of them.
"""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np

from gamformula.engine.additive.problem import Problem
from gamformula.models.additive.layout import Layout
from gamformula.numerics.arrays import Bools, Floats
from gamformula.numerics.basis import Basis
from gamformula.numerics.quadratic import Rows, row_count
from gamformula.terms.design import Design

# The blocks of n that are not zero, by their position.
Alias: TypeAlias = dict[int, Floats]

_ROUNDING = 1e-7


def find_aliases(
    design: Design, columns: Mapping[str, Any], problem: Problem, aliased: Mapping[str, Bools]
) -> tuple[Alias, ...]:
    """Return an n for each term, given the ``columns`` of each block and which are aliased."""
    layout, parametric, weights = Layout.of(design), problem.parametric, problem.likelihood.weights
    sizes = [np.ones(len(weights)) @ abs(columns[label]) for label in layout.blocks]
    # A column far from zero keeps fewer digits, and the intercept undoes the rounding that it adds.
    dense = {
        at: (columns[label].mean(axis=0), np.ptp(columns[label], axis=0))
        for at, label in enumerate(layout.blocks)
        if design.intercept and at and aliased and isinstance(columns[label], np.ndarray)
    }
    distances = (np.abs(means) / np.where(ptp, ptp, np.inf) for means, ptp in dense.values())
    noise = 1e-10 + min(1e-14 * max((each.max(initial=0) for each in distances), default=0), 1e-4)
    aliases, rng = [], np.random.default_rng(0)
    for label, marks in aliased.items():
        own = layout.block(label)
        mixture = marks * rng.uniform(1, 2, len(marks)) / np.where(sizes[own], sizes[own], 1)
        blocks = parametric.coefficients(-parametric.fit(weights, columns[label] @ mixture))
        for at, (means, ranges) in dense.items():
            is_noise = np.abs(blocks[at]) * ranges * len(weights) < noise
            blocks[0] = blocks[0] + means @ (blocks[at] * is_noise)
            blocks[at] = blocks[at] * ~is_noise
        blocks = [
            np.where(np.abs(n) * size > noise, n, 0) for n, size in zip(blocks, sizes, strict=True)
        ]
        blocks[own] += mixture
        aliases.append({at: n for at, n in enumerate(blocks) if n.any()})
    return tuple(aliases)


def unknown_rows(
    aliases: tuple[Alias, ...], rows: Rows, centre: Mapping[int, Floats], intercept: bool
) -> Bools:
    """Mark the rows that are not estimable, among the parts that ``rows`` has."""
    unknown = np.zeros(row_count(next(iter(rows.values()))), dtype=bool)
    for alias in aliases:
        if not all(at in rows or (intercept and at == 0) for at in alias):
            continue
        value, size = np.zeros((2, len(unknown)))
        for at in alias.keys() & rows.keys():
            own, n = rows[at], alias[at]
            matrix: Any = own.tocsr() if isinstance(own, Basis) else own
            shift = centre[at] * n if at in centre else np.zeros(1)
            value += matrix @ n - shift.sum()
            size += abs(matrix) @ np.abs(n) + np.abs(shift).sum()
        unknown |= np.abs(value) > _ROUNDING * size
    return unknown
