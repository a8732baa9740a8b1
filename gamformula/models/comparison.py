"""``compare``: several fits side by side, as in a paper."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from gamformula.families.several.extended import MEAN
from gamformula.formula.syntax.algebra import sides
from gamformula.models.additive.fit import GAM
from gamformula.models.additive.frames import stacked_by
from gamformula.models.options import check_choice, whole_number
from gamformula.models.threads import on_one_thread
from gamformula.report import formats
from gamformula.report.markup import Cells, Sheet
from gamformula.report.tables import Report, Table

_FIGURES = {
    "nobs": ("Rows", "{:,.0f}"),
    "df": ("Model df", "{:.1f}"),
    "deviance.explained": ("Deviance explained", "{:z.1%}"),
    "logLik": ("Log-likelihood", "{:z.1f}"),
    "AIC": ("AIC", "{:z.1f}"),
    "BIC": ("BIC", "{:z.1f}"),
}


@dataclass(frozen=True, eq=False, repr=False)
class _Columns(Table):
    """Cells that are text already, aligned as numbers are."""

    def sheet(self) -> Sheet:
        sheet = super().sheet()
        label, *values = sheet.columns
        return sheet._replace(columns=[label, *(Cells(each.texts, True) for each in values)])


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Report):
    """What ``compare`` returns: a column for each fit.

    Attributes
    ----------
    table : DataFrame
        The cells, as text.
    coefficients, smoothers, figures : DataFrame
        The unrounded numbers, as ``tidy`` and ``glance`` give them, with a column ``model``, and
        ``component`` if a fit has several linear predictors.
    notes : tuple of str
        The footnotes.
    """

    table: pd.DataFrame
    coefficients: pd.DataFrame
    smoothers: pd.DataFrame
    figures: pd.DataFrame
    notes: tuple[str, ...]

    def blocks(self) -> Sequence[Table]:
        return (_Columns(self.table, notes=self.notes, shared=()),)


@on_one_thread
def compare(
    *fits: GAM,
    names: Sequence[str] | None = None,
    statistic: str = "se",
    exponentiate: bool = False,
    stars: bool = True,
    level: float = 0.95,
    digits: int = 3,
) -> Comparison:
    """Put fits side by side: coefficients, each smoother's df and test, and measures of fit.

    Parameters
    ----------
    *fits : GAM
    names : sequence of str, optional
        The headings; by default (1), (2) and so on.
    statistic : {"se", "interval", "p"}
        What to show under each coefficient.
    exponentiate : bool
        Whether to show odds or rate ratios in place of the coefficients.
    stars : bool
        Whether to mark small p-values.
    level : float
        The coverage of the intervals.
    digits : int
        The least number of significant digits in a coefficient.

    Returns
    -------
    Comparison
        It prints, and has ``to_markdown``, ``to_html`` and ``to_latex``.

    Examples
    --------
    >>> import gamformula as gf
    >>> line = gf.gam("wage ~ age + hours", gf.datasets.wages())
    >>> gf.compare(line, line.update("wage ~ s(age) + hours")).table.loc["Rows"].tolist()
    ['3,000', '3,000']
    """
    check_choice("statistic", statistic, ("se", "interval", "p"))
    style = _Style(statistic, exponentiate, stars, whole_number("digits", digits, 1, 15))
    if not fits or not all(isinstance(fit, GAM) for fit in fits):
        raise TypeError("compare() takes one or more fits from gam(), as in compare(*fits).")
    headings = (
        [f"({at + 1})" for at in range(len(fits))] if names is None else list(map(str, names))
    )
    if isinstance(names, str) or not len(set(headings)) == len(headings) == len(fits):
        raise ValueError(f"names must be {len(fits)} different names, one for each fit.")
    models = dict(zip(headings, fits, strict=True))
    coefficients = _of_predictors(models, lambda fit: _coefficients(fit, exponentiate, level))
    smoothers = _of_predictors(models, _smoothers)
    figures = stacked_by("model", {name: fit.glance() for name, fit in models.items()})
    rows = [*style.rows(coefficients), *style.rows(smoothers)]
    if "component" in coefficients:
        rows = []
        for name in dict.fromkeys([*coefficients["component"], *smoothers["component"]]):
            own = (each[each["component"] == name] for each in (coefficients, smoothers))
            rows += [(f"[{name}]", {}), *(row for each in own for row in style.rows(each))]
    kinds = {
        "Response": [str(getattr(sides(fit.formula)[0], "label", "")) for fit in fits],
        "Family": [f"{fit._model.family.title}, {fit.link}" for fit in fits],
    }
    rows += [(label, dict(zip(headings, texts, strict=True))) for label, texts in kinds.items()]
    for key, (label, form) in _FIGURES.items():
        if known := figures.set_index("model")[key].dropna().map(form.format).to_dict():
            rows.append((label, {str(name): text for name, text in known.items()}))
    cells = [[row.get(name, "") for name in headings] for _, row in rows]
    table = pd.DataFrame(cells, [label for label, _ in rows], headings, dtype=object)
    notes = style.notes(level, not smoothers.empty)
    if coefficients["unreliable"].any() or smoothers["unreliable"].any():
        notes.append("'!' marks an estimate or a test that separation has made unreliable.")
    if what := _why_incomparable(fits, kinds["Response"]):
        notes.append(f"The fits differ in {what}, so their AIC and BIC do not compare.")
    return Comparison(table, coefficients, smoothers, figures, tuple(notes))


def _why_incomparable(fits: Sequence[GAM], responses: list[str]) -> str:
    """Return in what the fits differ, if that puts their likelihoods on different scales."""
    models = [fit._model for fit in fits]
    features: dict[str, set[Any]] = {
        "their rows or response": {(e.nobs, y) for e, y in zip(models, responses, strict=True)},
        "their strata": {frozenset(v.label for v in e.design.reader.strata) for e in models},
        "how weights enter the likelihood": {
            e.family.repeats_rows if e.weighted else None for e in models
        },
    }
    return next((what for what, found in features.items() if len(found) > 1), "")


def _of_predictors(models: dict[str, GAM], table: Callable[[GAM], pd.DataFrame]) -> pd.DataFrame:
    """Stack a table of each fit; if any has several linear predictors, of each component."""
    if not any(fit.components for fit in models.values()):
        return stacked_by("model", {name: table(fit) for name, fit in models.items()})
    parts = {name: fit.components or {MEAN: fit} for name, fit in models.items()}
    return stacked_by(
        "model",
        {
            name: stacked_by("component", {k: table(e) for k, e in own.items()})
            for name, own in parts.items()
        },
    )


def _coefficients(fit: GAM, exponentiate: bool, level: float) -> pd.DataFrame:
    """Return the coefficients, but for the linear parts of smoothers, which mean nothing alone."""
    table, summary = fit.tidy(exponentiate=exponentiate, level=level), fit.summary()
    spoiled = summary.separation.coefficients if summary.separation else ()
    table = table.assign(unreliable=table["term"].isin(spoiled))
    return table[~table["term"].isin(summary.linear_parts)]


def _smoothers(fit: GAM) -> pd.DataFrame:
    table = fit.tidy(parametric=False)
    table = table.assign(unreliable=table["term"].isin(fit.summary().spoiled))
    return table.loc[[fit.terms[label].is_smoother for label in table["term"]]]


@dataclass(frozen=True)
class _Style:
    """How to write an estimate, and the line under it."""

    statistic: str
    exponentiate: bool
    stars: bool
    digits: int

    def rows(self, table: pd.DataFrame) -> list[tuple[str, dict[str, str]]]:
        """Return two rows for each term: their labels, and their cells by fit."""
        rows = []
        for term, own in table.groupby("term", sort=False):
            pairs = {each["model"]: self._cells(each) for _, each in own.iterrows()}
            rows += [
                (label, {k: v[at] for k, v in pairs.items()})
                for at, label in enumerate((str(term), ""))
            ]
        return rows

    def _cells(self, row: "pd.Series[float]") -> tuple[str, str]:
        mark = "!" if row["unreliable"] else formats.stars(row["p.value"]) * self.stars
        p = formats.format_p_values([row["p.value"]], 2)[0]
        under = p and (f"(p {p})" if p.startswith("<") else f"(p = {p})")
        if "edf" in row:
            return f"edf {row['edf']:.1f}{mark}", under
        if np.isnan(fit := row["estimate"]):
            return "NA", ""
        error = row["std.error"] * (fit if self.exponentiate else 1)
        # The decimals show the estimate, and also the first digit of its error.
        size = min(abs(fit) or np.inf, error * 10 ** (self.digits - 1) or np.inf)
        decimals = self.digits - 1 - int(np.floor(np.log10(size))) if np.isfinite(size) else 0
        spec = f"z.{max(decimals, 0)}f" if -7 < decimals < 8 else f".{self.digits - 1}e"
        if self.statistic != "p" and not np.isnan(error):
            ends = f"[{row['conf.low']:{spec}}, {row['conf.high']:{spec}}]"
            under = f"({error:{spec}})" if self.statistic == "se" else ends
        return f"{fit:{spec}}{mark}", under

    def notes(self, level: float, has_smoothers: bool) -> list[str]:
        """Say what the cells hold."""
        what = "Exponentiated coefficients" if self.exponentiate else "Coefficients"
        under = {
            "se": "standard errors",
            "interval": f"{100 * level:g}% intervals",
            "p": "p-values",
        }
        notes = [f"{what}, with {under[self.statistic]} below."]
        notes += [
            "A smoother shows its effective df, and the test of the whole term."
        ] * has_smoothers
        return notes + [formats.STAR_LEGEND] * self.stars
