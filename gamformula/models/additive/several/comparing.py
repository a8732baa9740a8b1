"""Set a smaller fit beside a larger one that has several predictors, for the calibrated test."""

from dataclasses import replace

import numpy as np

from gamformula.families.several.extended import DISPERSION
from gamformula.inference.calibrated import TermTests
from gamformula.models.additive.several.fitting import constant_predictor
from gamformula.models.additive.several.state import PredictorState
from gamformula.models.additive.state import FitState
from gamformula.numerics.arrays import Floats


def nests(small: FitState, large: FitState) -> bool:
    """Tell whether one fit is the other at some finite coefficients, and not only in a limit."""
    added = large.model.components.keys() - small.model.components.keys()
    first = set(list(large.model.components)[:1])
    is_same = small.model.family_name == large.model.family_name
    return (
        is_same and added - first <= {DISPERSION} and len(small.components) <= len(large.components)
    )


def in_larger(small: FitState, large: PredictorState) -> tuple[TermTests, Floats, bool]:
    """Return the smaller fit's tests under the larger's information, and their working response.

    The last result says whether their offsets are the same.
    """
    fit, names = large.joint.fit, list(large.model.components)
    own = dict(zip(small.model.components or names[:1], small.components or [small], strict=True))
    constant = constant_predictor(fit.surface.data)
    empty = replace(large.designs[0], terms={}, contains={}, intercept=True)
    designs = [own[name].model.design if name in own else empty for name in names]
    problems = [own[name].problem if name in own else constant for name in names]
    problems += fit.places.predictors[len(names) :]
    fitted = [each for state in own.values() for each in state.solution.smoothers]
    pairs = zip(fit.places.predictors, problems, strict=True)
    shifts = np.array([theirs.offset - ours.offset for theirs, ours in pairs])
    response = fit.solution.working_response + fit.stacking.whitened(shifts)
    return (
        large.testing.of_smaller(designs, problems, dict(enumerate(fitted))),
        response,
        not shifts.any(),
    )
