"""Fit millions of rows that are in memory a block at a time, without ever holding their bases."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gamformula.families.cox import Cox
from gamformula.families.quantile import Quantile
from gamformula.formula.data.frame import Frame, Whole
from gamformula.models.additive.fitting import Learned, estimate, kept_arguments
from gamformula.models.additive.partitioned import survey
from gamformula.models.additive.partitioned.excerpts import Excerpt
from gamformula.models.additive.partitioned.fitting import fit_study
from gamformula.models.additive.partitioned.reading import Held
from gamformula.models.additive.partitioned.state import Summed
from gamformula.models.additive.partitioned.study import Study
from gamformula.models.additive.state import FitState
from gamformula.numerics.sketch import scrambled

LEAST_ROWS = 5_000_000
_MOST_COLUMNS = 3_000
# The sample is of runs of this many rows, so that it shows any correlation between neighbours.
_RUN = 20


@dataclass(frozen=True, eq=False, kw_only=True)
class Blocked(Summed):
    """A fit whose rows are all at hand, for the results that have one value for each."""

    def state(self, purpose: str) -> Excerpt:
        return self._on_every_row

    @cached_property
    def _on_every_row(self) -> Excerpt:
        assert isinstance(self.study.rows, Held)
        state = self.with_leverage.on(self.study.table, self.study.rows.frame)
        return replace(state, arguments=self.arguments, control=self.control)

    @cached_property
    def at_once(self) -> FitState:
        return estimate(Learned.of(self.model.design.reader.formula, self.arguments))


def suits_blocks(learned: Learned) -> bool:
    """Tell whether there are many rows, and blocks give the same fit in a few passes."""
    frame, terms, errors = learned.frame, learned.design.terms.values(), learned.assumed.errors
    if frame.size < LEAST_ROWS or learned.control.method == "loocv":
        return False
    if isinstance(learned.response.family, Cox | Quantile) or (errors and errors.kind != "robust"):
        return False
    few = frame.take(np.arange(1))
    if any(term.is_random or term.restrictions(few) or term.windows(few) for term in terms):
        return False
    sizes = [basis.size for term in terms for basis in term.bases(few)]
    return bool(sizes) and sum(sizes) + len(learned.design.names) <= _MOST_COLUMNS


def estimate_in_blocks(learned: Learned) -> Blocked:
    """Fit a design that was learned from all the rows."""
    design, frame = learned.design, learned.frame
    kept, sample = _samples(frame)
    arguments = kept_arguments(learned.arguments, [design])
    study = Study(Held(frame), arguments["data"], kept, sample)
    return fit_study(Blocked, study, design, learned.response.family, learned.control, arguments)


def _samples(frame: Frame) -> tuple[Frame, Frame]:
    keys = scrambled(np.arange(frame.size, dtype=np.uint64) // np.uint64(_RUN))
    columns = [*frame.columns.values(), *filter(None, [frame.response])]
    kept, drawn = survey.rows_to_keep(keys, survey.SAMPLE_ROWS, columns, [], [])
    whole, sample = Whole(frame.size, {}, rows=frame), frame.take(np.flatnonzero(drawn))
    return (
        frame.take(np.flatnonzero(kept)).standing_for(whole),
        replace(sample, dropped=frame.dropped).standing_for(whole),
    )
