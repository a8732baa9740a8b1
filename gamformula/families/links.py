"""Link functions, by R's names."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from gamformula.numerics.arrays import Floats
from gamformula.numerics.symbols import Expression, call

EPSILON = float(np.finfo(float).eps)


@dataclass(frozen=True)
class Link:
    """The map eta = g(mu).

    Attributes
    ----------
    slope
        d mu / d eta, from eta and mu.
    written
        The inverse as an expression, for equations and SQL.
    lowest
        eta must lie above this.
    """

    name: str
    forward: Callable[[Floats], Floats]
    inverse: Callable[[Floats], Floats]
    slope: Callable[[Floats, Floats], Floats]
    written: Callable[[Expression], Expression]
    lowest: float = -np.inf

    def __reduce__(self) -> tuple[object, ...]:
        return get_link, (self.name,)


def _exp(eta: Floats) -> Floats:
    # Squares of these bounds still fit in a float.
    return np.exp(np.clip(eta, -300.0, 300.0))


def _probability(mu: Floats) -> Floats:
    return np.clip(mu, EPSILON, 1 - EPSILON)


LINKS = {
    link.name: link
    for link in (
        Link(
            "identity",
            lambda mu: mu,
            lambda eta: eta,
            lambda eta, mu: np.ones_like(eta),
            lambda eta: eta,
        ),
        Link("log", np.log, _exp, lambda eta, mu: mu, lambda eta: call("exp", eta)),
        Link(
            "sqrt",
            np.sqrt,
            lambda eta: np.maximum(eta, 0) ** 2,
            lambda eta, mu: 2 * eta,
            lambda eta: eta**2,
            lowest=0.0,
        ),
        Link(
            "inverse",
            np.reciprocal,
            np.reciprocal,
            lambda eta, mu: -mu * mu,
            lambda eta: call("/", 1, eta),
        ),
        Link(
            "1/mu^2",
            lambda mu: mu**-2.0,
            lambda eta: eta**-0.5,
            lambda eta, mu: -0.5 * mu**3,
            lambda eta: call("/", 1, call("sqrt", eta)),
            lowest=0.0,
        ),
        Link(
            "logit",
            lambda mu: np.log(mu / (1 - mu)),
            lambda eta: 1 / (1 + np.exp(-np.clip(eta, -36.0, 36.0))),
            lambda eta, mu: mu * (1 - mu),
            lambda eta: call("plogis", eta),
        ),
        Link(
            "probit",
            special.ndtri,
            lambda eta: _probability(special.ndtr(eta)),
            lambda eta, mu: np.maximum(_exp(-0.5 * eta * eta) / np.sqrt(2 * np.pi), EPSILON),
            lambda eta: call("pnorm", eta),
        ),
        Link(
            "cloglog",
            lambda mu: np.log(-np.log1p(-mu)),
            lambda eta: _probability(-np.expm1(-_exp(eta))),
            lambda eta, mu: np.maximum(_exp(eta - _exp(eta)), EPSILON),
            lambda eta: call("pexp", call("exp", eta)),
        ),
    )
}


def get_link(name: str) -> Link:
    """Look a link up by its name, in any letter case."""
    key = str(name).lower().replace(" ", "")
    if key not in LINKS:
        raise ValueError(f"Unknown link {name!r}. Choose from: {', '.join(LINKS)}.")
    return LINKS[key]
