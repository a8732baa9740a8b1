"""Loess for errors with long tails: refits with bisquare weights."""

import numpy as np

from gamformula.numerics.arrays import Floats
from gamformula.numerics.loess.surface import LoessSurface, Smooth

FITS = 4
# The weight of a rejected row. Above zero, it leaves a window of rejected rows its ordinary fit.
REJECTED = 1e-30


def robust_smooth(surface: LoessSurface, y: Floats) -> tuple[Smooth, Floats]:
    """Return the last of four fits, and the robustness weights that it used."""
    smooth, robustness = surface.smooth(y), np.ones(len(y))
    for _ in range(FITS - 1):
        u = np.abs(y - smooth.fitted)
        u = np.minimum(u / _cutoff(u, y, robustness), 1.0)
        robustness = np.where(u <= 0.001, 1.0, np.where(u > 0.999, REJECTED, (1 - u**2) ** 2))
        smooth = surface.smooth(y, robustness)
    return smooth, robustness


def pseudo_residuals(
    surface: LoessSurface, y: Floats, fitted: Floats, robustness: Floats
) -> Floats:
    """Return the residuals of the pseudovalues, to which least-squares theory applies.

    For residuals e and robustness weights rho, these values are fit + rho e / mean(psi'), where
    psi' = sqrt(rho) (1 - 5 w e^2 / c^2) is the slope of the bisquare's influence function.
    """
    root, residuals = np.sqrt(surface.rows.weights), y - fitted
    u = root * residuals / _cutoff(root * np.abs(residuals), root * y, robustness)
    slopes = np.sqrt(robustness * (robustness > REJECTED)) * (1 - 5 * u**2)
    pseudovalues = fitted + robustness * residuals / slopes.mean()
    return np.asarray(pseudovalues - surface.smooth(pseudovalues).fitted)


def _cutoff(sizes: Floats, y: Floats, robustness: Floats) -> float:
    """Return six median absolute residuals, but never so little that rounding error counts.

    Where most rows are fitted exactly, the median is rounding error, which differs from one unit
    of y to another. The floor is far above it, and follows the spread of the rows that are kept.
    """
    kept, whole = y[robustness > REJECTED], float(np.abs(y).mean())
    spread = float(np.abs(kept - np.median(kept)).mean()) or whole
    floor = max(1e-7 * spread, 1e-13 * whole)
    return max(6 * float(np.median(sizes)), floor) or 1.0
