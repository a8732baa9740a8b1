"""The effects of a fit's terms, as tidy DataFrames."""

from typing import Any

import numpy as np
import pandas as pd

from gamformula.formula.data.frame import Frame
from gamformula.models.additive.attributes import Attributes
from gamformula.models.additive.effects import Effect, Interval
from gamformula.models.options import check_choice
from gamformula.numerics.basis import Basis


class Queries(Attributes):
    """The methods of a fit that describe one term."""

    def _effect(self, term: str) -> Effect:
        return Effect(self._estimates, self._model.design.term(term), whole=True)

    def partial_effect(
        self,
        term: str,
        at: Any = None,
        *,
        type: str = "link",
        reference: Any = None,
        interval: str = "confidence",
        level: float = 0.95,
        seed: int = 0,
    ) -> pd.DataFrame:
        """Return a term's effect along its variables.

        Terms that cannot vary apart are taken together: an interaction or ``by`` with the terms
        that it builds on, and a line in x with ``I(x^2)`` or the like. With a numeric ``by``, the
        effect is that variable's coefficient.

        Parameters
        ----------
        term : str
            The term's label; spaces do not matter.
        at : values, or dict of values by variable, optional
            Where to evaluate: a dict gives every combination of its values. By default, even steps
            over the training range, and every level.
        type : {"link", "response", "ratio"}
            The centred effect; the mean response with the other terms at their averages and no
            offset; or the odds or rate ratio against ``reference``.
        reference : value, or dict of values by variable, optional
            Gives the difference from the effect at this value. A factor's ratios are by default
            against its reference level.
        interval : {"confidence", "simultaneous"}
        level : float
            The coverage of the interval.
        seed : int
            Seeds the draws behind a simultaneous band.

        Returns
        -------
        DataFrame
            The term's variables, then ``fit``, ``se``, ``lower`` and ``upper``.

        Examples
        --------
        >>> import gamformula as gf
        >>> fit = gf.gam("I(wage > 120) ~ s(age)", gf.datasets.wages(), "binomial")
        >>> fit.partial_effect("s(age)", at=[40], type="ratio", reference=40)
            age  fit   se  lower  upper
        0  40.0  1.0  0.0    1.0    1.0
        """
        effect = self._effect(term)
        grid = effect.grid(at)
        values = effect.curve(grid, type, reference, Interval(interval, level, seed))
        return effect.table(grid, values)

    def difference(
        self,
        term: str,
        first: Any,
        second: Any,
        at: Any = None,
        *,
        type: str = "link",
        interval: str = "confidence",
        level: float = 0.95,
        seed: int = 0,
    ) -> pd.DataFrame:
        """Return the curve of one level less that of another, main effect included.

        Parameters
        ----------
        term : str
            A term with one factor, such as ``s(x, by=g)`` or ``ns(x, 3):g``.
        first, second
            Two levels of that factor.
        at, interval, level, seed
            As in ``partial_effect``.
        type : {"link", "ratio"}

        Examples
        --------
        >>> import gamformula as gf
        >>> data = gf.datasets.additive(300)
        >>> fit = gf.gam("y ~ g + s(x1, by=g)", data)
        >>> list(fit.difference("s(x1, by=g)", *data["g"].unique()[:2]))
        ['x1', 'fit', 'se', 'lower', 'upper']
        """
        check_choice("type", type, ("link", "ratio"))
        effect = self._effect(term)
        factors = [variable for variable in effect.variables if variable.is_factor]
        if len(factors) != 1:
            raise ValueError(
                f"{effect.term.label} has {len(factors)} factors, and a difference needs one. "
                "Use partial_effect() with a reference."
            )
        label = factors[0].label
        one, other = effect.read({label: first}), effect.read({label: second})
        grid = effect.grid(at, fixed=one)
        rows = effect.contrast(grid, one, other)
        values = effect.scaled(effect.values(rows, {}, Interval(interval, level, seed)), type)
        return effect.table(grid, values, without=label)

    def derivative(
        self,
        term: str,
        at: Any = None,
        *,
        along: str | None = None,
        average: bool = False,
        interval: str = "confidence",
        level: float = 0.95,
        seed: int = 0,
    ) -> pd.DataFrame:
        """Return the slope of a term's effect, on the link scale; for dates, per day.

        Parameters
        ----------
        term, at, interval, level, seed
            As in ``partial_effect``.
        along : str, optional
            The variable to differentiate by, if the term has several.
        average : bool
            Whether to return one row: the mean slope over the training rows, or over ``at``.

        Examples
        --------
        >>> import gamformula as gf
        >>> fit = gf.gam("wage ~ s(age)", gf.datasets.wages())
        >>> list(fit.derivative("s(age)", average=True))
        ['fit', 'se', 'lower', 'upper']
        """
        effect, band = self._effect(term), Interval(interval, level, seed)
        grid: Frame
        if average and at is None:
            grid = self._training("an average without at=").frame
        else:
            grid = effect.grid(at)
        rows = effect.slope(grid, along)
        if not average:
            return effect.table(grid, effect.values(rows, {}, band))
        share = np.full(grid.size, 1 / grid.size)
        means = {
            at: (matrix.transpose_dot(share) if isinstance(matrix, Basis) else share @ matrix)[None]
            for at, matrix in rows.items()
        }
        return pd.DataFrame(effect.values(means, {}, band))
