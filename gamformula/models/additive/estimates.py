"""A model with its covariance: estimates, standard errors and intervals of linear combinations."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from gamformula.errors import ExtrapolationWarning, RankWarning, warn
from gamformula.families.base import Family
from gamformula.families.several.base import Several
from gamformula.formula.data.frame import Frame
from gamformula.formula.syntax.blame import count_rows
from gamformula.inference.bands import largest_errors
from gamformula.inference.distributions import critical_value, ratio, upper_tail
from gamformula.inference.effects import Quantity
from gamformula.inference.satterthwaite import reference
from gamformula.models.additive.aliases import unknown_rows
from gamformula.models.additive.model import Centres, Model
from gamformula.models.additive.saved import Rowless, Saved
from gamformula.models.additive.state import FitState
from gamformula.models.options import check_choice
from gamformula.models.prediction import headings
from gamformula.numerics.arrays import Floats, row_blocks
from gamformula.numerics.basis import Basis
from gamformula.numerics.quadratic import Rows
from gamformula.report.tables import P_VALUE

_BLOCK_ROWS = 100_000
# The largest deviation over this many rows is taken for that over all of them.
_BAND_ROWS = 4_000


def possible(family: Family, eta: Floats) -> Floats:
    """Return eta with NaN, and a warning, wherever it gives no distribution of the family."""
    with np.errstate(invalid="ignore"):
        if not len(eta) or family.is_least_squares or family.is_possible(eta).all():
            return eta
        impossible = ~family.is_possible(eta) & ~np.isnan(eta)
    if count := np.count_nonzero(impossible):
        warn(
            f"In {count_rows(int(count))}, the {family.link.name} link gives a mean that the "
            f"{family.name} family does not allow, so the result is NaN. Such rows lie beyond the "
            f'training data; link="{"logit" if family.is_share else "log"}" has no such limit.',
            ExtrapolationWarning,
        )
    return np.where(impossible, np.nan, eta)


def _two_sided(statistics: Floats, df: Any) -> Floats:
    return upper_tail(np.minimum(np.abs(statistics), 1e150) ** 2, 1, df)


def as_ratios(values: dict[str, Floats]) -> dict[str, Floats]:
    """Turn the ``limits`` of some logarithms into those of the ratios."""
    ratios = {name: np.exp(np.clip(values[name], -700, 300)) for name in ("fit", "lower", "upper")}
    return values | ratios | {"se": ratios["fit"] * values["se"]}


@dataclass(frozen=True)
class Interval:
    """Which interval to put around an effect."""

    kind: str = "confidence"
    level: float = 0.95
    seed: int = 0


@dataclass(frozen=True, eq=False)
class Estimates:
    """The values of rows of a model, and their uncertainty."""

    evidence: FitState | Saved | Rowless

    @property
    def model(self) -> Model:
        """The terms and their coefficients."""
        return self.evidence.model

    @cached_property
    def components(self) -> list["Estimates"]:
        """Those of each linear predictor by itself, if there are several."""
        return [Estimates(each) for each in self.evidence.components]

    @cached_property
    def sampled(self) -> "Estimates":
        """The same, with the rows for plots and diagnostics: a sample, if the table is Dask's."""
        return self if self.evidence.sample is self.evidence else Estimates(self.evidence.sample)

    def family_at(self, frame: Frame, without: Sequence[Sequence[str]] = ()) -> Family:
        """Return the family, with the values of any further predictors at some rows."""
        family = self.model.family
        if not isinstance(family, Several):
            return family
        labels = (without or self.model.labels_of(None))[1:]
        triples = zip(self.components[1:], frame.others, labels, strict=True)
        others = [each.on(own, None, False, left)[0] + own.offset for each, own, left in triples]
        return family.at(np.reshape(others, (len(others), frame.size)))

    def outcome(self, links: Sequence[Quantity], which: int) -> tuple[Quantity, Floats]:
        """Return the mean or a class's probability, and its slopes, given every predictor."""
        family = self.model.family
        assert isinstance(family, Several)
        etas = np.array([possible(family, links[0].value), *(each.value for each in links[1:])])
        mean, slopes = family.outcome(etas, which)
        triples = zip(links, self.model.starts, slopes, strict=True)
        shares = (link.after(start).through(0 * mean, slope) for link, start, slope in triples)
        return sum(shares, Quantity(mean, ())), slopes

    def by_row(self, values: Floats, name: str) -> "pd.Series[float]":
        """Return a copy of one value for each training row, on the data's index."""
        return pd.Series(values, self.evidence.state(name).frame.index, name=name, copy=True)

    def centre(self, labels: Sequence[str]) -> Centres:
        """Return the mean rows of some terms."""
        centres, parts = self.evidence.centres, self.model.parts
        return {at: centres[at] for label in labels for at in parts[label] if at in centres}

    def values(self, rows: Rows, centre: Centres | None = None) -> Floats:
        """Return each row's value less that of ``centre``, or NaN if the data cannot give it."""
        model = self.model
        values = model.evaluate(rows, centre)
        if model.aliases:
            unknown = unknown_rows(model.aliases, rows, centre or {}, model.design.intercept)
            if count := np.count_nonzero(unknown):
                warn(
                    f"The result is NaN in {count_rows(int(count))}, which no training rows are "
                    "like: it depends on an aliased coefficient, as an empty cell of an "
                    "interaction does.",
                    RankWarning,
                )
            values[unknown] = np.nan
        return values

    def errors(self, rows: Rows, centre: Centres | None = None) -> Floats:
        """Return the standard error of each row's value, less that of the row ``centre``."""
        return np.sqrt(self.model.scale * self.evidence.covariance.diagonal(rows, centre))

    def reference(
        self,
        rows: Rows,
        centre: Centres | None,
        variances: Floats,
        unseen: Mapping[int, Floats] | None = None,
    ) -> tuple[Any, Any]:
        """Return the df of each row's estimate, and the factor by which to widen its error.

        They are the model's own, unless some of the ``variances`` rest on a few groups, as those of
        ``unseen`` levels do.
        """
        model, shares = self.model, []
        random = {each.part for each in self.evidence.shares}
        fixed = {at: matrix for at, matrix in rows.items() if at not in random}
        for each in self.evidence.shares if fixed else ():
            through = model.scale * each.form(self.evidence.covariance).diagonal(fixed, centre)
            if each.part in rows:  # a level that has its own effect is known from its own rows
                own = rows[each.part]
                matrix = sparse.csr_array(own.rows if isinstance(own, Basis) else own)
                through *= abs(matrix).sum(axis=1) == 0
            through += (unseen or {}).get(each.part, 0.0)
            shares.append((ratio(through, variances), each.df, each.inflation))
        df, factor = reference(shares, model.test_df)
        return df, np.sqrt(factor)

    def predicted(self, rows: Rows, offset: Floats | float, type: str) -> Quantity:
        """Return the linear predictor of some design rows, or their mean, with its gradient.

        Every effect of a variable is made of these, so this is all that they know of the family.
        """
        link, family = Quantity.linear(self.values(rows) + offset, rows), self.model.family
        if type == "link":
            return link
        eta = possible(family, link.value)
        mean = family.mean(eta)
        means = link.through(mean, family.mean_slope(eta, mean))
        if (slopes := family.mean_in_thresholds(eta)) is None:
            return means
        # The thresholds follow the coefficients in the covariance.
        return means + Quantity.linear(np.zeros(len(eta)), {len(self.model.coefficients): slopes})

    def limits(
        self,
        quantity: Quantity,
        interval: Interval,
        centre: Centres | None = None,
        tested: bool = False,
        besides: Floats | float = 0.0,
    ) -> dict[str, Floats]:
        """Return fit, se, lower and upper, where the gradient is less the row ``centre``.

        If the values are ``tested`` one by one, their p-values against zero follow. They may have
        a variance ``besides`` that of the coefficients.
        """
        check_choice("interval", interval.kind, ("confidence", "simultaneous"))
        fit, gradient = quantity.value, quantity.gradient
        se = np.where(np.isnan(fit), np.nan, np.hypot(self.errors(gradient, centre), besides**0.5))
        df, wider = self.reference(gradient, centre, se**2)
        if interval.kind == "simultaneous":
            multiple = self.simultaneous(gradient, centre, interval.level, interval.seed)
        else:
            multiple = wider * critical_value(interval.level, df)
        values = {"fit": fit, "se": se, "lower": fit - multiple * se, "upper": fit + multiple * se}
        if tested and interval.kind == "confidence":
            values[P_VALUE] = _two_sided(ratio(fit, np.where(se > 0, wider * se, np.nan)), df)
        return values

    def _setting(self, label: str | None, without: Sequence[str]) -> tuple[list[str], Centres]:
        """Return the terms to evaluate, and the row to subtract, which restores those left out."""
        if label is not None:
            return [label], self.centre([label])
        means = {at: -row for at, row in self.centre(without).items()} if without else {}
        return [each for each in self.model.parts if each not in without], means

    def _blocks(
        self, frame: Frame, labels: list[str], centre: Centres
    ) -> Iterator[tuple[slice, Frame, Rows]]:
        bases = self.evidence.bases_at(frame)
        for block in row_blocks(frame.size, 1, _BLOCK_ROWS):
            part = frame if frame.size <= _BLOCK_ROWS else frame.take(block)
            rows = dict(self.model.rows(part, labels, [basis.take(block) for basis in bases]))
            for at in centre.keys() - rows.keys():
                rows[at] = Basis(sparse.csr_array((part.size, len(centre[at]))))
            yield block, part, rows

    def on(
        self,
        frame: Frame,
        label: str | None,
        with_errors: bool,
        without: Sequence[str] = (),
        for_mean: bool = False,
    ) -> tuple[Floats, Floats]:
        """Return the linear predictor, or one centred term, a block of rows at a time.

        The standard errors are NaN unless asked for. The offset is not included, and the terms that
        the predictor is ``without`` are at their means. Errors ``for_mean`` include the move in the
        predictor that would do as much to the mean as the error of any thresholds.
        """
        labels, centre = self._setting(label, without)
        values, errors = np.empty(frame.size), np.full(frame.size, np.nan)
        for block, part, rows in self._blocks(frame, labels, centre):
            values[block] = self.values(rows, centre)
            if with_errors:
                own = self._thresholds(values[block] + part.offset) if for_mean else {}
                errors[block] = self.errors({**rows, **own}, centre)
                for variance in self.model.unseen_variances(part, labels).values():
                    errors[block] = np.hypot(errors[block], np.sqrt(variance))
        errors[np.isnan(values)] = np.nan
        return values, errors

    def _thresholds(self, eta: Floats) -> Rows:
        family = self.model.family
        if (slopes := family.mean_in_thresholds(eta)) is None:
            return {}
        slope = np.maximum(family.mean_slope(eta, family.mean(eta)), 1e-300)
        return {len(self.model.coefficients): slopes / slope[:, None]}

    def multiple(
        self,
        frame: Frame,
        label: str | None,
        errors: Floats,
        interval: Interval,
        without: Sequence[str] = (),
    ) -> Any:
        """Return the multiple of the standard ``errors`` that gives an interval for ``on``."""
        labels, centre = self._setting(label, without)
        multiple = critical_value(interval.level, self.model.test_df)
        if self.evidence.shares:
            multiple = np.empty(frame.size)
            for block, part, rows in self._blocks(frame, labels, centre):
                unseen = self.model.unseen_variances(part, labels)
                df, wider = self.reference(rows, centre, errors[block] ** 2, unseen)
                multiple[block] = wider * critical_value(interval.level, df)
        if interval.kind != "simultaneous" or not frame.size:
            return multiple
        if self.model.unseen_variances(frame, labels):
            raise ValueError(
                "A simultaneous band cannot cover new levels. Leave them out, or pass exclude=."
            )
        if frame.size > _BAND_ROWS:
            # The rows with large errors are few, but are the ones that vary independently.
            ranks = (1 - np.linspace(0, 1, _BAND_ROWS) ** 2) * (frame.size - 1)
            frame = frame.take(np.argsort(errors)[np.unique(ranks.astype(int))])
        _, _, rows = next(self._blocks(frame, labels, centre))
        return self.simultaneous(rows, centre, interval.level, interval.seed)

    def simultaneous(self, rows: Rows, centre: Centres | None, level: float, seed: int) -> float:
        """Return the multiple of the standard errors that covers all the rows at once."""
        df, wider = self.model.test_df, 1.0
        if self.evidence.shares:
            df, wider = map(np.median, self.reference(rows, centre, self.errors(rows, centre) ** 2))
        least = wider * float(critical_value(level, df))
        dense, levels = self.evidence.covariance.root(rows, centre or {})
        largest = wider * largest_errors(dense, levels, df, np.random.default_rng(seed))
        return max(least, float(np.quantile(largest, level)))

    @cached_property
    def names(self) -> "pd.Index[str]":
        """The names of the parametric coefficients."""
        return pd.Index(list(itertools.compress(self.model.design.names, self.model.shown)))

    @cached_property
    def params(self) -> Floats:
        """The parametric coefficients, with NaN for those that are aliased."""
        model = self.model
        values = np.concatenate([model.coefficients[model.layout.block(at)] for at in model.parts])
        return np.where(model.estimable, values, np.nan)[model.shown]

    @cached_property
    def _scaled_covariance(self) -> tuple[Floats, Floats]:
        """C and d, such that d C d is their covariance: its entries may not fit in a float."""
        model = self.model
        blocks = [model.layout.block(label) for label in model.parts]
        matrix, units = self.evidence.covariance.matrix(blocks)
        matrix[~model.estimable] = matrix[:, ~model.estimable] = np.nan
        return model.scale * matrix[np.ix_(model.shown, model.shown)], units[model.shown]

    @property
    def cov_params(self) -> Floats:
        """Their covariance matrix."""
        matrix, units = self._scaled_covariance
        return units[:, None] * matrix * units

    @cached_property
    def coefficient_reference(self) -> tuple[Any, Any]:
        """The df of each parametric coefficient, and the factor by which to widen its error."""
        model, (matrix, _) = self.model, self._scaled_covariance
        blocks, shares = [model.layout.block(label) for label in model.parts], []
        for each in self.evidence.shares:
            through = np.diag(each.form(self.evidence.covariance).matrix(blocks)[0])[model.shown]
            shares.append((ratio(model.scale * through, np.diag(matrix)), each.df, each.inflation))
        df, factor = reference(shares, model.test_df)
        return df, np.sqrt(factor)

    def coefficient_table(self) -> pd.DataFrame:
        """Return the table of R's summary.glm."""
        matrix, units = self._scaled_covariance
        errors = np.sqrt(np.abs(np.diag(matrix))) * units
        statistics = ratio(self.params, errors if self.model.scale else np.nan)
        df, wider = self.coefficient_reference
        p_values = _two_sided(statistics / wider, df)
        letter = "z" if self.model.test_df == np.inf else "t"
        columns = ["Estimate", "Std. Error", f"{letter} value", f"Pr(>|{letter}|)"]
        values = np.column_stack((self.params, errors, statistics, p_values))
        return pd.DataFrame(values, self.names, headings(*columns))
