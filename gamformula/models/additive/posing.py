"""From terms on their training rows to the arrays that the engine solves."""

import numpy as np

from gamformula.engine.additive.parametric import Parametric
from gamformula.engine.additive.problem import Problem
from gamformula.families.likelihood import Likelihood
from gamformula.formula.data.frame import Frame
from gamformula.models.additive.layout import Layout
from gamformula.numerics.arrays import Floats
from gamformula.terms.base import INTERCEPT
from gamformula.terms.design import Design


def pose(design: Design, frame: Frame, likelihood: Likelihood, conditioning: Floats) -> Problem:
    """Return the problem in the design's ``Layout``, conditioned for weights like those given."""
    blocks = [
        np.ones((frame.size, 1)) if label == INTERCEPT else design.terms[label].columns(frame)
        for label in Layout.of(design).blocks
    ]
    smoothers = [each for term in design.terms.values() for each in term.smoothers(frame)]
    return Problem(likelihood, frame.offset, Parametric.of(blocks, conditioning), smoothers)
