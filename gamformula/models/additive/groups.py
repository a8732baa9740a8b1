"""What a fit says of its random effects: variances, effects by level, and levels not yet seen."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from gamformula.formula.data.columns import level_name
from gamformula.formula.data.frame import Frame
from gamformula.formula.data.source import Source
from gamformula.inference.effects import Quantity
from gamformula.models.additive.estimates import Estimates, Interval, as_ratios
from gamformula.models.additive.model import Model
from gamformula.models.additive.state import FitState
from gamformula.numerics import cholesky
from gamformula.numerics.arrays import Floats
from gamformula.numerics.basis import Basis, block_diagonal
from gamformula.numerics.groups import WeightedGroups, is_random
from gamformula.report.panels import Levels, Panel
from gamformula.terms.smooth.random import Grouped

# A variance under this share of the noise in a level's estimate is taken for zero.
_ZERO = 1e-5


@dataclass(frozen=True, eq=False)
class _Fitted:
    term: Grouped
    groups: WeightedGroups

    def is_zero(self, component: Floats) -> bool:
        noise = np.linalg.pinv(self.groups.totals.mean(axis=0))
        return bool(np.vdot(component, self.groups.covariance) < _ZERO * np.vdot(component, noise))


def _fitted(state: FitState) -> Iterator[_Fitted]:
    for label, term in state.model.design.groupings.items():
        groups = state.solution.smoothers[state.model.layout.smoothers(label)[0]]
        assert is_random(groups)
        yield _Fitted(term, groups)


def variance_table(state: FitState) -> pd.DataFrame | None:
    """Return each variance component as a standard deviation, with its 95% interval."""
    rows: dict[tuple[str, str], dict[str, Any]] = {}
    for each in _fitted(state):
        term, groups, scale = each.term, each.groups, state.model.scale
        covariance = term.to_effects @ groups.covariance @ term.to_effects.T
        live = [not each.is_zero(component) for component in term.components.values()]
        for at, (name, component) in enumerate(term.components.items()):
            variance = float(np.vdot(component, groups.covariance)) * live[at]
            weights = np.tensordot(groups.entries, component)
            error = (
                np.nan
                if groups.uncertainty is None
                else np.sqrt(abs(weights @ groups.uncertainty @ weights))
            )
            sd, lower, upper = np.sqrt(
                scale * np.array([variance, *_limits(variance, float(error), len(term.levels))])
            )
            row = {"levels": len(term.levels), "sd": sd, "lower": lower, "upper": upper}
            for other in range(at * term.is_correlated):
                spread = np.sqrt(covariance[at, at] * covariance[other, other])
                row[f"corr {term.effects[other]}"] = (
                    covariance[at, other] / spread if live[at] and live[other] else np.nan
                )
            group = term.group.label if (term.group.label, name) not in rows else term.label
            rows[group, name] = row
    if not rows:
        return None
    return pd.DataFrame(
        list(rows.values()), pd.MultiIndex.from_tuples(list(rows), names=["group", "effect"])
    )


def _limits(variance: float, error: float, levels: int) -> tuple[float, float]:
    """Return an interval as for a mean square, less the share that is the noise of the levels.

    The levels' estimates vary by the variance plus that noise, which its ``error`` reveals.
    """
    df = max(levels - 1, 2 * (variance / error) ** 2 if error else 0)
    whole = error * np.sqrt(df / 2)
    low, high = whole * df / special.chdtri(df, [0.025, 0.975]) - (whole - variance)
    return max(float(low), 0.0), float(high)


def boundary_remarks(state: FitState) -> list[str]:
    """Name the variances that are estimated as zero, and the effects that move as one."""
    lines = []
    for each in _fitted(state):
        zero = [name for name, component in each.term.components.items() if each.is_zero(component)]
        values = np.linalg.eigvalsh(each.groups.covariance)
        if zero:
            lines.append(
                f"In {each.term.label}, the variance of {' and '.join(zero)} is estimated as zero."
            )
        elif each.term.is_correlated and values[0] < _ZERO * values[-1]:
            lines.append(
                f"In {each.term.label}, the effects are estimated to be perfectly correlated."
            )
    return lines


def level_effects(estimates: Estimates, term: str | None, level: float) -> pd.DataFrame:
    """Return each level's predicted effects, with their errors."""
    tables = []
    for own in _chosen(estimates.model, term):
        names = {
            "group": own.group.label,
            "level": pd.Index(own.levels, dtype=object).repeat(len(own.effects)),
            "effect": np.tile(own.effects, len(own.levels)),
        }
        tables.append(pd.DataFrame(names | _effects(estimates, own, level)))
    return pd.concat(tables, ignore_index=True)


def _effects(estimates: Estimates, term: Grouped, level: float) -> dict[str, Floats]:
    blocks = np.broadcast_to(term.to_effects, (len(term.levels), *term.to_effects.shape))
    rows = {estimates.model.parts[term.label][1]: Basis(block_diagonal(blocks))}
    effects = Quantity.linear(estimates.model.evaluate(rows), rows)
    return estimates.limits(effects, Interval(level=level))


def level_panels(
    estimates: Estimates, term: Grouped, level: float | None, is_ratio: bool = False
) -> list[Panel]:
    """Return a panel for each effect of a term, with intervals if they have a ``level``."""
    values = _effects(estimates, term, level or 0.95)
    values, labels = as_ratios(values) if is_ratio else values, tuple(map(level_name, term.levels))
    by_effect = (values[name].reshape(len(labels), -1).T for name in ("fit", "lower", "upper"))
    return [
        Levels(
            term.group.label,
            name,
            labels,
            fit,
            lower if level else None,
            upper if level else None,
            horizontal=(float(is_ratio),),
            log_y=is_ratio,
            title=term.label,
        )
        for name, fit, lower, upper in zip(term.effects, *by_effect, strict=True)
    ]


def _chosen(model: Model, term: str | None) -> list[Grouped]:
    groupings = model.design.groupings
    if not groupings:
        raise ValueError("The model has no random effects. Add a term such as (1 | g).")
    named = [each for each in groupings.values() if term in (None, each.group.label)]
    if not named and (label := model.design.term(str(term)).label) not in groupings:
        raise ValueError(f"{label} is not a random term.")
    return named or [groupings[label]]


def unseen_draws(
    model: Model, data: Any, frame: Frame, count: int, rng: np.random.Generator
) -> Floats:
    """Draw the effects of unseen levels, ``count`` x rows. The rows of a level share them."""
    draws = np.zeros((count, frame.size))
    for label, covariance in model.group_covariances.items():
        term = model.design.groupings[label]
        if (new := frame.codes(term.group.label) < 0).any():
            codes = term.group.labels(Source(data), frame.kept[new]).codes
            root = cholesky.root(model.scale * covariance)
            effects = rng.standard_normal((count, codes.max() + 1, root.shape[1]))
            draws[:, new] += np.vecdot(effects[:, codes], term.values(frame.take(new)) @ root)
    return draws
