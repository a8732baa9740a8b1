"""The combinations of options that ``gam`` refuses. docs/refusals.md is written from this table."""

from collections.abc import Callable, Collection
from typing import NamedTuple

from gamformula.errors import FormulaError
from gamformula.families.base import Family, Partial
from gamformula.families.cox import Cox
from gamformula.families.several.base import Several
from gamformula.families.several.extended import DISPERSION, INFLATION
from gamformula.families.several.scales import SCALES
from gamformula.formula.syntax.dependence import Dependence
from gamformula.formula.syntax.parser import parse
from gamformula.terms.design import Design


class Asked(NamedTuple):
    """A model before it is fitted. ``others`` names the further predictors that have formulas."""

    family: Family
    design: Design
    errors: Dependence | None
    others: Collection[str] = ()

    @property
    def is_several(self) -> bool:
        """Whether it has several linear predictors."""
        return bool(self.others) or isinstance(self.family, Several)

    @property
    def kind(self) -> str:
        """The kind of its errors, if any are declared."""
        return self.errors.kind if self.errors else ""

    @property
    def typed(self) -> str:
        """The type of its errors, if one is spelled out."""
        if self.errors and any(node.kind == "keyword" for node in parse(self.errors.text).args):
            return self.errors.type
        return ""

    @property
    def scale(self) -> str:
        """The name of the scale or shape of its family, if that has one."""
        return SCALES[self.family.name].name if self.family.name in SCALES else ""


class Refusal(NamedTuple):
    """Two things that do not go together, and why.

    Those that the data decide have no test that ``applies``, and are raised as the data are read.
    """

    first: str
    second: str
    reason: str
    applies: Callable[[Asked], object] | None = None
    message: str = ""
    error: type[ValueError] = ValueError


_SEVERAL = '`dispersion=`, `zero_inflation=` or `"multinomial"`'
_NOT_HERE = "errors={errors!r} cannot be used in this {family} model"

REFUSALS = (
    Refusal(
        "`dispersion=`",
        "a family other than gaussian, Gamma, inverse.gaussian, nb, beta, t or tweedie",
        "It has no scale or shape in a likelihood.",
        lambda asked: DISPERSION in asked.others and not asked.scale,
        "dispersion= models a family's scale or shape, and the {family} family has none in a "
        "likelihood. It goes with gaussian, Gamma, inverse.gaussian, nb, beta, t and tweedie.",
    ),
    Refusal(
        "`dispersion=`",
        'a value for the same parameter, as in `"nb(theta=2)"`',
        "The parameter cannot be both given and modelled.",
        lambda asked: (
            DISPERSION in asked.others and asked.scale in getattr(asked.family, "given", ())
        ),
        "dispersion= models {scale}, so the {family} family cannot be given a value for it too.",
    ),
    Refusal(
        "`zero_inflation=`",
        "a family other than poisson, nb or binomial",
        "Extra zeros are defined beside a likelihood of counts.",
        lambda asked: (
            INFLATION in asked.others and (not asked.family.is_count or asked.family.is_quasi)
        ),
        "zero_inflation= needs a likelihood of counts, which the {family} family is not. It goes "
        "with poisson, nb and binomial.",
    ),
    Refusal(
        "`zero_inflation=`",
        "a binomial response of single trials",
        "An extra zero cannot be told from a failure.",
    ),
    Refusal(
        _SEVERAL,
        '`errors="ar1()"`',
        "An AR(1) is defined for the errors of one predictor.",
        lambda asked: asked.is_several and asked.kind == "ar1",
        "errors={errors!r} cannot be used with several linear predictors. Use "
        '"hac()" or "cluster()", which allow for serial errors in all of them.',
    ),
    Refusal(
        _SEVERAL,
        '`errors="robust(type=HC2)"`',
        "HC2 is defined for a row that has one leverage.",
        lambda asked: asked.is_several and asked.typed == "HC2",
        "errors={errors!r} cannot be used with several linear predictors, which have the types "
        '"HC0", "HC1" and "HC3".',
    ),
    Refusal(
        "Cox's model or a quantile",
        '`errors="ar1()"` or `"hac()"`',
        "Neither has a residual whose serial correlation these describe.",
        lambda asked: isinstance(asked.family, Partial) and asked.kind in ("ar1", "hac"),
        _NOT_HERE + '. Use "robust" or "cluster(id)".',
    ),
    Refusal(
        "Cox's model with random effects",
        "`errors=`",
        "A frailty and a sandwich each allow for the groups.",
        lambda asked: isinstance(asked.family, Cox) and asked.errors and asked.design.groupings,
        _NOT_HERE + " with random effects. Use one or the other.",
    ),
    Refusal(
        "Cox's model",
        "errors of a `type=` other than HC0 or HC1",
        "A row of a partial likelihood has no leverage of its own.",
        lambda asked: isinstance(asked.family, Cox) and asked.typed not in ("", "HC0", "HC1"),
        _NOT_HERE + ', which has only the types "HC0" and "HC1".',
    ),
    Refusal(
        "Cox's model",
        "`0` or `- 1` in the formula",
        "The baseline hazard is the intercept.",
        lambda asked: isinstance(asked.family, Cox) and not asked.design.intercept,
        "A Cox model has its baseline for an intercept. Leave out 0 or - 1.",
        FormulaError,
    ),
    Refusal("`Surv()`", "a family other than Cox's", "No other family knows of censoring."),
    Refusal(
        '`"ordinal"`',
        "`0` or `- 1` in the formula",
        "The thresholds are the intercept.",
        lambda asked: asked.family.is_ordered and not asked.design.intercept,
        "An ordinal model has thresholds for its intercept. Leave out 0 or - 1.",
        FormulaError,
    ),
    Refusal(
        "A random term with one row for each level",
        "a response other than Poisson counts or binomial counts of several trials",
        "Its variance cannot be told from the family's own noise.",
    ),
    Refusal(
        '`errors="ar1()"`',
        "a random term whose levels split a series",
        "Each series must lie within one level.",
    ),
    Refusal(
        "A curve that must rise or fall",
        "another term that has its straight line",
        "The other term could undo the direction.",
    ),
)


def refuse(asked: Asked) -> None:
    """Raise the first of the ``REFUSALS`` that applies."""
    for each in REFUSALS:
        if each.applies and each.applies(asked):
            errors = asked.errors and asked.errors.text
            raise each.error(
                each.message.format(family=asked.family.name, errors=errors, scale=asked.scale)
            )
