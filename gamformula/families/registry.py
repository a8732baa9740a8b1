"""The families, by R's names."""

from gamformula.families.base import Family
from gamformula.families.binomial import Binomial, QuasiBinomial
from gamformula.families.gamma import Gamma
from gamformula.families.gaussian import Gaussian
from gamformula.families.inverse_gaussian import InverseGaussian
from gamformula.families.links import get_link
from gamformula.families.poisson import Poisson, QuasiPoisson

FAMILIES: tuple[type[Family], ...] = (
    Gaussian,
    Binomial,
    Poisson,
    Gamma,
    InverseGaussian,
    QuasiBinomial,
    QuasiPoisson,
)
_BY_NAME = {name.lower(): kind for kind in FAMILIES for name in (kind.name, *kind.aliases)}


def get_family(name: str, link: str | None = None) -> Family:
    """Look a family up by R's name, in any letter case, with its default or the given link."""
    kind = _BY_NAME.get(str(name).lower().replace("_", "."))
    if kind is None:
        names = ", ".join(known.name for known in FAMILIES)
        raise ValueError(f"Unknown family {name!r}. Choose from: {names}.")
    chosen = get_link(kind.links[0] if link is None else link)
    if chosen.name not in kind.links:
        raise ValueError(
            f"The {kind.name} family cannot take the {chosen.name} link. "
            f"Choose from: {', '.join(kind.links)}."
        )
    return kind(chosen)
