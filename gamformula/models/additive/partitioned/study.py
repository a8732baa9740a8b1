"""A table with its design learned: the passes that can be made, and the rows that are at hand."""

from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd

from gamformula.engine.additive.gram import MOST_LEVEL_PRODUCTS
from gamformula.errors import collect_warnings
from gamformula.families.base import Family
from gamformula.formula.data.frame import Frame, Whole
from gamformula.formula.expressions.evaluate import Scope
from gamformula.formula.expressions.variable import Variable, learn_variable
from gamformula.formula.syntax.dependence import read_dependence
from gamformula.formula.syntax.parser import parse
from gamformula.formula.training import Learner
from gamformula.models.additive.partitioned.columns import Catalogue
from gamformula.models.additive.partitioned.opening import Opened
from gamformula.models.additive.partitioned.reading import BESIDE, Held, Reading, Rows, Rule
from gamformula.models.additive.partitioned.survey import Survey, survey
from gamformula.numerics.smoother import Smoother
from gamformula.terms.base import Term
from gamformula.terms.design import DESIGN_OPTIONS, Design, learn_design
from gamformula.terms.plan import Plan

# Curves share about this many knots, since the products of all of them are summed.
_MOST_KNOTS, _LEAST_EACH = 3_000, 20


@dataclass(frozen=True, eq=False)
class Study:
    """The training ``rows``, and those of them that were kept.

    Attributes
    ----------
    table, kept
        The rows that were kept, as they came and as a frame. They have every level and range.
        If the rows are held, the table has them all.
    sample
        Those of them that were drawn at random.
    """

    rows: Rows | Held
    table: Any
    kept: Frame
    sample: Frame
    _smoothers: dict[Term, list[Smoother]] = field(default_factory=dict)

    @classmethod
    def of(
        cls, opened: Opened, arguments: dict[str, Any], family: Family
    ) -> tuple["Study", Design]:
        """Survey a table, and learn the design from what that finds."""
        partitions, rule, _, plan = opened
        found = survey(*opened, family.is_ordered)
        assert found.table is not None
        table = found.table.drop(columns=list(BESIDE.values()), errors="ignore")
        whole = Whole(found.count, found.sketches, _most_knots(found, plan))
        options = {name: arguments[name] for name in DESIGN_OPTIONS}
        options |= {"weights": found.weights, "subset": None}
        design, frame = learn_design(rule.formula, table, whole=whole, **options)
        design = replace(
            design,
            reader=replace(design.reader, constants=rule.variables | design.reader.constants),
        )
        clusters, columns = _clusters(rule, table)
        kept = replace(frame, columns={**frame.columns, **columns}).standing_for(whole)
        sample = replace(kept.take(found.is_drawn), dropped=found.dropped).standing_for(whole)
        rows = Rows(partitions, Reading(rule, design.reader, clusters), found.count)
        return cls(rows, table, kept, sample), design

    @property
    def partitioned(self) -> Rows:
        """The rows, for what only a fit to a Dask table does."""
        assert isinstance(self.rows, Rows)
        return self.rows

    def catalogue(self, design: Design) -> Catalogue:
        """List the columns of a design."""
        return Catalogue.of(design.terms, self.sample)

    @property
    def share(self) -> float:
        """The share of the rows that are in the sample."""
        return self.sample.size / self.rows.count

    def smoothers(self, term: Term) -> list[Smoother]:
        """Return a term's smoothers on the rows that were kept."""
        if term not in self._smoothers:
            self._smoothers[term] = term.smoothers(self.kept)
        return self._smoothers[term]


def _most_knots(found: Survey, plan: Plan) -> int:
    curves = [each for node, each in plan.arguments.items() if node.is_call("s")]
    count = sum(
        sum(key[:2] == (each.data[0].label, each.by.label) for key in found.sketches)
        if each.by
        else 1
        for each in curves
    )
    room = min(_MOST_KNOTS, 0.7 * MOST_LEVEL_PRODUCTS / max(found.levels, 1))
    return max(int(room / max(count, 1)), _LEAST_EACH)


def _clusters(rule: Rule, table: pd.DataFrame) -> tuple[tuple[Variable, ...], dict[str, Any]]:
    """Learn the clusters as factors, under labels that no number in the model can have."""
    errors, learned = read_dependence(rule.errors), []
    with collect_warnings():
        learner = Learner(rule.formula, table, rule.functions, rule.variables)
        for node in errors.groups if errors else ():
            scope = Scope(learner.source, None, learner.caller)
            learned.append(learn_variable(parse(f"factor({node.label})"), "group", scope))
    return tuple(each for each, _ in learned), {each.label: column for each, column in learned}
