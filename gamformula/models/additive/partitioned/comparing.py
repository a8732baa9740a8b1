"""Two fits to one Dask table on the same condensed rows, where one can be tested in the other."""

import copy
from dataclasses import replace

import numpy as np

from gamformula.errors import DataError
from gamformula.formula.data.source import Source
from gamformula.inference.calibrated import TermTests
from gamformula.models.additive.partitioned.columns import Catalogue
from gamformula.models.additive.partitioned.condensing import Condensed
from gamformula.models.additive.partitioned.opening import refusal
from gamformula.models.additive.partitioned.sandwiches import by_passes
from gamformula.models.additive.partitioned.state import Partitioned
from gamformula.models.additive.state import FitState
from gamformula.numerics.arrays import Floats

_SMALL = "(smaller) "


def check_same_rows(states: list[FitState]) -> None:
    """Refuse fits whose sums show that their rows, responses or weights are not the first's."""
    marks = [each.totals["marks"] for each in states if isinstance(each, Partitioned)]
    if len(marks) < len(states):
        advice = "Fit all the models to the one table."
        raise refusal("anova() of a fit in memory", "their rows cannot be matched", advice)
    for position, own in enumerate(marks[1:], 2):
        if own[0] != marks[0][0] or not np.allclose(own, marks[0], rtol=1e-11, atol=0):
            raise DataError(
                f"Models 1 and {position} cannot be compared: they differ in their rows "
                f"({marks[0][0]:.0f} and {own[0]:.0f}), the response or the weights. Fit both to "
                "one table, without the rows that are missing for either."
            )


def side_by_side(
    small: Partitioned, large: Partitioned
) -> tuple[TermTests, TermTests, Floats] | None:
    """Make a pass, and return both fits' tests and the larger's response on its condensed rows.

    There are none if the smaller has a column or an offset of its own.
    """
    study, design = large.study, small.model.design
    reading, variables = study.partitioned.reading, design.reader.variables
    names = {name for each in variables for name, _ in each.sources}
    if not (names <= study.partitioned.partitions.names and small.has_offset_of(large)):
        return None
    further = tuple(each for each in variables if each.label not in study.sample.columns)
    table, rows = Source(study.table), study.sample.kept
    columns = {**study.sample.columns, **{v.label: v.evaluate(table, rows) for v in further}}
    terms = {_SMALL + at: term for at, term in design.terms.items() if not term.is_random}
    catalogue = Catalogue.of(
        large.model.design.terms | terms, replace(study.sample, columns=columns)
    )
    study = replace(
        study, rows=replace(study.partitioned, reading=replace(reading, further=further))
    )
    source = Condensed.of(study, large.testing.working(catalogue))
    return _on(small, source, _SMALL), _on(large, source, ""), source.response


def _on(state: Partitioned, source: Condensed, prefix: str) -> TermTests:
    """Return a fit's tests with their columns on other rows, where its labels have a ``prefix``."""
    tests, design = copy.copy(state.testing.tests), state.model.design
    names = {at: prefix * (not term.is_random) + at for at, term in design.terms.items()}
    system = tests.system = copy.copy(tests.system)
    # The smaller fit's random effects are never read, and need not be there.
    system.bases = [
        source.matrices[name][at] if name in source.matrices else None  # type: ignore[misc]
        for label, name in names.items()
        for at in range(1, len(state.model.parts[label]))
    ]
    fixed = {at: term for at, term in design.terms.items() if not term.is_random}
    system.parametric = source.parametric(replace(design, terms=fixed), prefix)
    system.weights, tests.sandwich = np.ones(source.root.size), by_passes(tests.sandwich, source)
    return tests
