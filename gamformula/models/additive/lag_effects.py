"""The effect of a distributed lag at each lag, or summed up to each."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from gamformula.formula.data.columns import Numeric
from gamformula.formula.data.frame import Frame
from gamformula.formula.syntax.blame import listing
from gamformula.inference.effects import difference_of_rows
from gamformula.models.additive.effects import Effect
from gamformula.models.additive.estimates import Estimates, Interval
from gamformula.models.options import check_choice
from gamformula.numerics.arrays import Floats
from gamformula.report.panels import Curves, Line, Panel, Surface

_MOST_VALUES = 20_000_000
_EXPOSURES = 40


@dataclass(frozen=True, eq=False)
class LagEffect:
    """What follows when the series is at ``x`` for a time, and otherwise at ``reference``."""

    effect: Effect
    x: Floats
    reference: float
    is_per_unit: bool

    @classmethod
    def of(cls, effect: Effect, at: Any, reference: Any) -> "LagEffect":
        """Read the exposures. By default they are a grid, or for a line one unit more."""
        term, variable = effect.term, effect.variables[0]
        base = effect.estimates.model.design.means[variable.label]
        if reference is not None:
            given = Frame.of(effect.read(reference)).numbers(variable.label)
            if len(given) != 1:
                raise ValueError(f"Give one reference value, not {len(given)}.")
            base = float(given[0])
        if at is not None:
            return cls(effect, effect.grid(at).numbers(variable.label), base, False)
        if term.is_curved:
            return cls(effect, np.linspace(*variable.range, _EXPOSURES), base, False)
        return cls(effect, np.array([base + 1]), base, True)

    def values(self, cumulative: bool, type: str, interval: Interval) -> dict[str, Floats]:
        """Return fit, se, lower and upper for each exposure in turn, at every lag."""
        check_choice("type", type, ("link", "ratio"))
        effect, count = self.effect, len(self.effect.term.lags)
        if len(self.x) * count**2 > _MOST_VALUES:
            raise ValueError(f"Give at most {_MOST_VALUES // count**2:,} values in at.")
        is_exposed = np.tri(count, dtype=bool) if cumulative else np.eye(count, dtype=bool)
        exposed = np.where(is_exposed, self.x[:, None, None], self.reference).reshape(-1, count)
        first, second = (
            effect.rows(
                Frame.of(
                    {
                        v.label: Numeric(x)
                        for v, x in zip(effect.term.variables, each.T, strict=True)
                    }
                )
            )
            for each in (exposed, np.full_like(exposed, self.reference))
        )
        return effect.scaled(effect.values(difference_of_rows(first, second), {}, interval), type)

    def table(self, cumulative: bool, type: str, interval: Interval) -> pd.DataFrame:
        """Return the values as a tidy frame."""
        lags, unit = self.effect.term.lags, self.effect.variables[0].unit
        keys = {} if self.is_per_unit else {"exposure": unit.show(self.x.repeat(len(lags)))}
        keys["lag"] = np.tile(lags, len(self.x))
        return pd.DataFrame(keys | self.values(cumulative, type, interval))

    def panel(self, type: str, band: Interval | None) -> Panel:
        """Return the effect of one unit along the lag, or contours over exposure and lag."""
        term, variable, interval = self.effect.term, self.effect.variables[0], band or Interval()
        values, lags = self.values(False, type, interval), np.array(term.lags)
        name = "Ratio" if type == "ratio" else "Effect"
        if not self.is_per_unit:
            z, against = (
                values["fit"].reshape(-1, len(lags)),
                variable.unit.format(self.reference, 4),
            )
            axes = self.effect.term.series, "Lag", variable.unit.show(self.x), lags
            return Surface(
                *axes, z, None, f"{name} at each lag", title=f"Against {term.series}={against}"
            )
        total = {key: each[-1] for key, each in self.values(True, type, interval).items()}
        limits = (values["lower"], values["upper"]) if band else (None, None)
        return Curves(
            "Lag",
            f"{name} per unit of {term.series}",
            (Line(lags, values["fit"], *limits),),
            horizontal=(float(type == "ratio"),),
            title="Over all lags {fit:.4g} ({lower:.4g} to {upper:.4g})".format(**total),
        )


def lag_effect(
    estimates: Estimates,
    label: str | None,
    at: Any,
    reference: Any,
    cumulative: bool,
    type: str,
    interval: Interval,
) -> pd.DataFrame:
    """Return the effects of the distributed lag that is named, or of the only one."""
    design = estimates.model.design
    lagged = [each.label for each in design.terms.values() if each.lags]
    chosen = lagged if label is None else [design.term(label).label]
    if len(chosen) != 1 or chosen[0] not in lagged:
        found = f"Name one of {listing(lagged)}" if lagged else "This model has none"
        raise ValueError(f"lag_effect() is for a term such as s(lag(x, 0:21)). {found}.")
    effect = Effect(estimates, design.terms[chosen[0]])
    return LagEffect.of(effect, at, reference).table(cumulative, type, interval)
