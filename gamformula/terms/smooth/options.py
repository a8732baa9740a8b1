"""Read the options that smoothers share, mgcv's among them."""

from dataclasses import dataclass, replace
from typing import Any

from gamformula.errors import DataError, FormulaError
from gamformula.formula.data.columns import DURATION, NUMBER
from gamformula.formula.expressions.variable import Variable
from gamformula.terms.call import Call

MOST_DF = 500
MOST_LEVELS = 100
#: mgcv's options, with the values that stand for their absence.
MGCV_OPTIONS: dict[str, Any] = {"k": -1, "bs": None, "m": None, "fx": False}

_BASES = {"tp": "tp", "ts": "tp", "cr": "cr", "cs": "cr", "ps": "ps", "bs": "ps"}
_BASES |= {"cc": "cc", "cp": "cc"}
#: The shapes that the bases of R's scam stand for.
SCAM_SHAPES = {
    **{"mpi": ("increasing",), "mpd": ("decreasing",), "cx": ("convex",), "cv": ("concave",)},
    **{"micx": ("increasing", "convex"), "micv": ("increasing", "concave")},
    **{"mdcx": ("decreasing", "convex"), "mdcv": ("decreasing", "concave")},
}
_NEEDS = {
    "ad": "a penalty that varies along x. Transform x, or use lo()",
    "ds": 'Duchon splines. bs="tp" is their usual case',
    "gp": 'a Gaussian process covariance. bs="tp" is the nearest',
    "mrf": "a graph of neighbours. For regions, use re(), or s(x, z) of their centres",
    "so": "a boundary for the soap film. s(x, z) smooths without one",
    "sos": "splines on the sphere. For a small region, use s(x, z) of projected coordinates",
    "sz": "curves that sum to zero over levels. Use s(x) + s(x, by=ordered(g))",
    "re": "a term of its own, as in re(g)",
    "fs": 'a factor beside the variable, as in s(x, g, bs="fs")',
}


@dataclass(frozen=True)
class Recipe:
    """How to make the functions of one variable.

    Attributes
    ----------
    basis
        "tp", "cr", "ps" or "cc".
    size
        The number of functions, or None if it is to follow the data.
    order
        Of the derivative that is penalised.
    period
        Of a cyclic basis; None is the range of the data.
    """

    basis: str
    size: int | None = None
    order: int = 2
    period: float | None = None


def per_variable(call: Call, name: str, count: int) -> list[Call]:
    """Return the call once for each variable, with that variable's own value of an option."""
    value = call.options[name]
    values = value if isinstance(value, tuple) else (value,)
    if len(values) not in (1, count):
        more = f", or one for each of the {count} variables" * (count > 1)
        raise FormulaError(f"{name} must be one value{more}, not {len(values)} values.")
    every = values * (count // len(values))
    return [replace(call, options={**call.options, name: each}) for each in every]


def read_basis(call: Call, default: str) -> str:
    """Return which of the four kinds of basis ``bs`` names."""
    name = call.options["bs"]
    if name in _NEEDS:
        raise FormulaError(f'bs="{name}" is not available here: it would need {_NEEDS[name]}.')
    if name is not None and name not in _BASES:
        known = ", ".join(f'"{each}"' for each in _BASES)
        raise FormulaError(f"bs must be one of {known} in this term, not {name!r}.")
    return _BASES.get(name, default)


def can_vanish(call: Call) -> bool:
    """Tell whether the penalty is to reach the straight lines too, by ``select`` or by ``bs``."""
    name = call.options["bs"]
    return call.select or bool({"ts", "cs"} & set(name if isinstance(name, tuple) else (name,)))


def read_size(call: Call, least: int) -> int | None:
    """Return ``k``, unless it is mgcv's -1 for no choice."""
    return None if call.options["k"] in (-1, None) else call.integer("k", least, MOST_DF)


def read_order(call: Call) -> int:
    """Return the order of the penalised derivative, from ``m`` as the basis counts it."""
    m, name = call.options["m"], call.options["bs"]
    if m is None:
        return 2
    if name in ("ps", "cp", "bs"):
        # The first number is the order of the B-splines: their degree, or one less.
        pair, cubic = m if isinstance(m, tuple) else (m,), 2 + (name == "bs")
        if pair[0] != cubic or len(pair) > 2:
            raise FormulaError(
                f'm={m!r} would need B-splines that are not cubic. With bs="{name}", write '
                f"m=c({cubic}, 1), c({cubic}, 2) or c({cubic}, 3) for the order of the penalty."
            )
        m = pair[1] if len(pair) == 2 else 2
    return replace(call, options={"m": m}).integer("m", 1, 3)


def read_period(call: Call, variable: Variable) -> float | None:
    """Return ``period`` in the variable's unit, if it is given."""
    if call.options["period"] is None:
        return None
    periods = call.numbers("period", DURATION if variable.unit.is_time else NUMBER)
    if len(periods) != 1 or periods[0] <= 0:
        raise FormulaError("period must be one positive number: the length of a cycle.")
    return float(periods[0])


def read_recipe(call: Call, variable: Variable, default: str) -> Recipe:
    """Return the recipe of one variable, from options that are its own."""
    period = read_period(call, variable)
    basis = read_basis(call, "cc" if period else default)
    if period and basis != "cc":
        raise FormulaError(f'period goes with bs="cc", not with bs="{call.options["bs"]}".')
    order = read_order(call)
    return Recipe(basis, read_size(call, max(order + 1, 4 if basis == "cc" else 3)), order, period)


def read_recipes(call: Call, variables: tuple[Variable, ...]) -> list[Recipe]:
    """Return the recipe of each margin of a tensor product. A period of 0 is none."""
    count, recipes = len(variables), []
    split = {name: per_variable(call, name, count) for name in ("k", "bs", "m", "period")}
    is_shared = not isinstance(call.options["period"], tuple)
    has_cycle = any(each.options["bs"] in ("cc", "cp") for each in split["bs"])
    for at, variable in enumerate(variables):
        own = {name: calls[at].options[name] for name, calls in split.items()}
        if own["period"] == 0 or (is_shared and has_cycle and own["bs"] not in ("cc", "cp")):
            own["period"] = None
        recipes.append(read_recipe(replace(call, options=own), variable, "cr"))
    return recipes


def read_df(call: Call) -> float | None:
    """Return ``df``, or None if the data are to choose it."""
    if not isinstance(df := call.options["df"], str):
        return call.number("df", 1, MOST_DF)
    if df.lower() != "auto":
        raise FormulaError(f'df must be a number or "auto", not {df!r}.')
    return None


def is_unpenalised(call: Call) -> bool:
    """Return ``fx``, which must be the same for every margin."""
    flags = {each.flag("fx") for each in per_variable(call, "fx", len(call.variables))}
    if len(flags) > 1:
        raise FormulaError(
            "fx must be the same for every margin. For few df in one direction, lower its k."
        )
    return flags.pop()


def check_levels(by: Variable | None) -> None:
    """Refuse a factor with too many levels to have a smoother each."""
    if by is not None and len(by.levels) > MOST_LEVELS:
        raise DataError(
            f"{by.label} has {len(by.levels):,} levels, and by= can draw a curve "
            f"for at most {MOST_LEVELS}. For a shift per level, use re({by.label})."
        )
