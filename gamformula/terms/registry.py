"""The kinds of term, by the name that a formula calls them."""

from gamformula.terms.base import Term
from gamformula.terms.parametric.categorical import Categorical
from gamformula.terms.parametric.cut import Cut
from gamformula.terms.parametric.piecewise import Piecewise
from gamformula.terms.parametric.polynomial import Polynomial
from gamformula.terms.parametric.regression_spline import BSpline, NaturalSpline
from gamformula.terms.smooth.loess import LoessTerm
from gamformula.terms.smooth.random import Random
from gamformula.terms.smooth.slopes import Slopes
from gamformula.terms.smooth.spline import Smooth
from gamformula.terms.smooth.tensor import Tensor

KINDS: dict[str, type[Term]] = {
    "|": Slopes,
    "||": Slopes,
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
    "ti": Tensor,
}
