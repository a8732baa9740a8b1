"""The kinds of term, by the name that a formula calls them."""

from gamformula.terms.base import Term
from gamformula.terms.categorical import Categorical
from gamformula.terms.cut import Cut
from gamformula.terms.loess import LoessTerm
from gamformula.terms.piecewise import Piecewise
from gamformula.terms.polynomial import Polynomial
from gamformula.terms.random import Random
from gamformula.terms.regression_spline import BSpline, NaturalSpline
from gamformula.terms.smooth import Smooth
from gamformula.terms.tensor import Tensor

KINDS: dict[str, type[Term]] = {
    "C": Categorical,
    "bs": BSpline,
    "cut": Cut,
    "lo": LoessTerm,
    "ns": NaturalSpline,
    "piecewise": Piecewise,
    "poly": Polynomial,
    "re": Random,
    "s": Smooth,
    "te": Tensor,
}
