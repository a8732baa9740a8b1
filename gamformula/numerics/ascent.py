"""Newton's ascent of a function of a few bounded variables, by finite differences."""

import itertools
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from gamformula.numerics.arrays import Floats

Objective: TypeAlias = Callable[[Floats], float]

_STEP = 2e-3
_LONGEST = 1.5


def derivatives(value: Objective, at: Floats, low: Floats, high: Floats) -> tuple[Floats, Floats]:
    """Return the gradient and minus the Hessian, from values within the bounds."""
    centre, steps = np.clip(at, low + _STEP, high - _STEP), _STEP * np.eye(len(at))
    middle = value(centre)
    up, down = (np.array([value(centre + side * step) for step in steps]) for side in (1, -1))
    information = np.diag(2 * middle - up - down)
    for i, j in itertools.combinations(range(len(at)), 2):
        both = value(centre + steps[i] + steps[j]) + value(centre - steps[i] - steps[j])
        information[i, j] = (2 * middle - both - information[i, i] - information[j, j]) / 2
        information[j, i] = information[i, j]
    information /= _STEP**2
    return (up - down) / (2 * _STEP) - information @ (at - centre), information


def climb(value: Objective, at: Floats, low: Floats, high: Floats) -> tuple[Floats, float]:
    """Take steps until one is short, and return the place and the squared length of the way.

    Lengths are in standard errors, if ``value`` is a log-likelihood.
    """
    at, total = np.clip(at, low, high), 0.0
    for _ in range(10):
        gradient, information = derivatives(value, at, low, high)
        free, step = np.where(gradient > 0, at < high, at > low), np.zeros(len(at))
        values, vectors = np.linalg.eigh(information[np.ix_(free, free)])
        step[free] = vectors @ (gradient[free] @ vectors / np.maximum(np.abs(values), 1e-6))
        step /= max(1.0, np.abs(step).max() / _LONGEST)
        length = np.abs(step).max()
        # A short step is within the reach of the quadratic, and needs no check.
        if length > 0.1:
            before, tries = value(at), (step / 2**halvings for halvings in range(12))
            rising = (each for each in tries if value(np.clip(at + each, low, high)) >= before)
            step = next(rising, 0 * step)
        last, at = at, np.clip(at + step, low, high)
        total += abs(float(gradient @ (at - last)))
        if length < 0.3 or not step.any():
            break
    return at, total


def interval(value: Objective, at: Floats, low: Floats, high: Floats, multiple: float) -> Floats:
    """Return, for each variable, where the quadratic at a maximum falls by ``multiple``^2 / 2."""
    gradient, information = derivatives(value, at, low, high)
    inside, ends = (at > low) & (at < high), np.empty((len(at), 2))
    for own in range(len(at)):
        others = inside & (np.arange(len(at)) != own)
        link = information[own, others]
        curvature = information[own, own] - link @ np.linalg.solve(
            information[others][:, others], link
        )
        # At a bound the gradient need not vanish, and then shortens the interval.
        slope = abs(gradient[own]) * (not inside[own])
        root = np.sqrt(slope**2 + max(curvature, 1e-12) * multiple**2)
        ends[own] = at[own] + np.array([-1, 1]) * multiple**2 / (slope + root)
    return np.clip(ends, low[:, None], high[:, None])
