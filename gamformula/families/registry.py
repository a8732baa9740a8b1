"""The families, by R's names and in R's call syntax."""

from functools import lru_cache
from typing import Any

from gamformula.errors import FormulaError
from gamformula.families.base import Family
from gamformula.families.beta import Beta
from gamformula.families.binomial import Binomial, QuasiBinomial
from gamformula.families.cox import Cox
from gamformula.families.gamma import Gamma
from gamformula.families.gaussian import Gaussian
from gamformula.families.inverse_gaussian import InverseGaussian
from gamformula.families.links import get_link
from gamformula.families.negative_binomial import NegativeBinomial
from gamformula.families.ordinal import Ordinal
from gamformula.families.poisson import Poisson, QuasiPoisson
from gamformula.families.quantile import Quantile
from gamformula.families.several.multinomial import Multinomial
from gamformula.families.student import Student
from gamformula.families.tweedie import Tweedie
from gamformula.formula.syntax.parser import Node, parse

FAMILIES: tuple[type[Family], ...] = (
    Gaussian,
    Binomial,
    Poisson,
    Gamma,
    InverseGaussian,
    QuasiBinomial,
    QuasiPoisson,
    NegativeBinomial,
    Tweedie,
    Beta,
    Student,
    Ordinal,
    Cox,
    Quantile,
    Multinomial,
)


def get_family(
    name: str, link: str | None = None, kinds: tuple[type[Family], ...] = FAMILIES, others: str = ""
) -> Family:
    """Read a family such as "poisson", "nb(theta=2)" or 'Gamma(link="log")', in any letter case.

    A model that takes only some ``kinds``, or has ``others`` of its own, says so for the refusal.
    """
    return _read(str(name), link if link is None else str(link), kinds, others)


@lru_cache(maxsize=64)
def _read(text: str, link: str | None, kinds: tuple[type[Family], ...], others: str) -> Family:
    known = {name.lower(): kind for kind in kinds for name in (kind.name, *kind.aliases)}
    try:
        call = parse(text)
        kind = known[str(call.value).lower().replace("_", ".")]
    except (FormulaError, KeyError):
        names = ", ".join(filter(None, (*(kind.name for kind in kinds), others)))
        raise ValueError(f"Unknown family {text!r} for this model. Choose from: {names}.") from None
    values = _arguments(kind, call.args)
    links = {get_link(each).name for each in (values.pop("link", None), link) if each is not None}
    if len(links) > 1:
        raise ValueError(f"family={text!r} and link={link!r} name two links. Give only one.")
    chosen = next(iter(links), kind.links[0])
    if chosen not in kind.links:
        raise ValueError(
            f"The {kind.name} family cannot take the {chosen} link. "
            f"Choose from: {', '.join(kind.links)}."
        )
    return kind(get_link(chosen), **values | ({"given": tuple(values)} if values else {}))


def _arguments(kind: type[Family], args: tuple[Node, ...]) -> dict[str, Any]:
    """Match a call's arguments: numbers are the parameters in order, and a word is the link."""
    values: dict[str, Any] = {}
    for arg in sorted(args, key=lambda arg: arg.kind != "keyword"):
        node = arg.args[0] if arg.kind == "keyword" else arg
        is_number = node.kind == "constant" and not isinstance(node.value, str | bool | None)
        unnamed = [name for name in kind.ranges if name not in values] if is_number else ["link"]
        unnamed = [] if node.is_call("c") else unnamed  # which is neither one number nor a link
        name = arg.value if arg.kind == "keyword" else next(iter(unnamed), arg.label)
        if name in values or name not in (*kind.ranges, "link"):
            takes = ", ".join((*kind.ranges, "link"))
            raise ValueError(f"The {kind.name} family cannot take {arg.label}. It takes {takes}.")
        if name == "link":
            values[name] = node.value if node.kind == "constant" else node.label
            continue
        low, high = kind.ranges[name]
        if not (is_number and low < node.value < high):
            bounds = f"above {low:g}" + f" and below {high:g}" * (high < float("inf"))
            raise ValueError(f"The family's {name} must be a number {bounds}, not {node.label}.")
        values[name] = float(node.value)
    return values
