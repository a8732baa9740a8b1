"""The moments of the windows at the nodes of a lattice, by binning and Fourier transforms.

The rows are shared among the nodes by cubic B-splines. Dividing out the spline's own transform then
gives the exact sums for the cubic spline that interpolates the kernel at the nodes. Lengths are in
cells, and positions count from the first node.
"""

import math
from collections.abc import Iterator

import numpy as np

from gamformula.numerics.arrays import Floats, Ints, row_blocks
from gamformula.numerics.binning import Grid
from gamformula.numerics.kernels import Kernel
from gamformula.numerics.local.polynomials import monomials
from gamformula.numerics.local.quick.lattice import Lattice
from gamformula.numerics.local.quick.sums import GAUSSIAN_BOX, ROUNDING, Channels, Moments
from gamformula.numerics.local.space import ScatteredRows
from gamformula.numerics.local.windows import REACH

# The spline rings for so many nodes past the jump where a wide kernel is cut off.
_RINGING = 12
# Counting this share of a window's weight as noise rejects one that only the ringing determines.
_BLUR = 1e-9
# Rows are binned no farther than this from a node.
_FARTHEST = 600
# A moment costs as much as so many rows of a window at a node, and at a point of a transform.
_NODE, _POINT = 15, 1.3


class _Spectra:
    """The transforms of ``bins``, channels x nodes x nodes, padded to some ``shape``."""

    def __init__(self, bins: Floats, shape: list[int]) -> None:
        from scipy import fft

        rows, columns = self.shape = shape
        self._spectra = fft.rfft2(bins, shape)
        self._spectra *= 9 / np.outer(
            2 + np.cos(2 * np.pi * fft.fftfreq(rows)), 2 + np.cos(2 * np.pi * fft.rfftfreq(columns))
        )

    def correlate(self, taps: Floats, counts: list[int], places: Ints) -> Floats:
        """Return channels x filters x places. Each channel takes its count of the first filters."""
        from scipy import fft

        shifted = places + np.array(taps.shape[1:])[:, None] // 2
        wanted = np.ravel_multi_index(tuple(shifted), self.shape, mode="wrap")
        sums = np.zeros((len(counts), len(taps), len(wanted)))
        for some in row_blocks(len(taps), math.prod(self.shape)):
            filters = fft.fft(fft.rfft(taps[some], self.shape[1]), self.shape[0], axis=1)
            for total, spectrum, count in zip(sums, self._spectra, counts, strict=False):
                if len(lines := total[:count][some]):
                    found = fft.irfft2(spectrum * filters[: len(lines)], self.shape)
                    lines[:] = found.reshape(len(lines), -1).take(wanted, axis=1)
        return sums


def plane_moments(
    rows: ScatteredRows,
    channels: Channels,
    kernel: Kernel,
    lattice: Lattice,
    nodes: Ints,
    budget: float,
) -> Iterator[Moments]:
    """Yield the moments at sorted nodes, unless they cost more than ``budget`` rows of windows."""
    from scipy import fft

    points, distance, counts = rows.points, rows.distance, channels.counts(2)
    layers, *rest = np.unravel_index(nodes, lattice.shape)
    places, steps, last = np.array(rest), lattice.steps[1:], np.array(lattice.shape[1:]) - 1
    starts = np.flatnonzero(np.diff(layers, prepend=-1))
    radii = np.exp(lattice.low[0] + lattice.steps[0] * layers[starts])
    with np.errstate(over="ignore"):
        extents = np.minimum(distance.extents[:, None] / steps * radii, _FARTHEST**2)
    reach, cells = min(kernel.support, REACH) * extents, (points - lattice.low[1:]) / steps
    near = ((cells >= -reach[:, -1:]) & (cells <= last[:, None] + reach[:, -1:])).all(axis=0)
    cells, values = cells.compress(near, axis=1), channels.values.compress(near, axis=1)
    low, high = np.floor(cells.min(axis=1, initial=0)), cells.max(axis=1, initial=0).clip(last)
    farthest = np.maximum(high, last - low)[:, None]
    transformed = (farthest + np.minimum(reach, farthest)).prod(axis=0).sum()
    price = (sum(counts) + sum(counts[: channels.squared])) * (
        _NODE * len(nodes) + _POINT * transformed
    )
    if farthest.max() > _FARTHEST or price > budget:
        return
    sizes, grid = np.abs(values).sum(axis=1, keepdims=True).clip(1e-300), Grid(low, high, 1.0, 3)
    bins, spectra = np.array([grid.bin(cells, each) for each in values]), None
    places += 1 - low.astype(np.intp)[:, None]
    halves = np.ceil(np.minimum(reach, farthest + _RINGING)).astype(np.intp)
    needed = np.maximum(np.maximum(farthest, halves) + halves + 3, np.array(grid.shape)[:, None])
    boxes = np.minimum(min(kernel.support, GAUSSIAN_BOX) * extents, farthest)
    offsets = halves[:, -1, None, None] - np.indices(tuple(2 * halves[:, -1] + 1))
    lengths = np.hypot(*np.tensordot(distance.root * steps.T, offsets, 1))
    for k, which in enumerate(np.split(np.arange(len(nodes)), starts[1:])):
        # A narrower kernel has fewer taps, and needs less padding.
        within = [slice(spare, -spare or None) for spare in halves[:, -1] - halves[:, k]]
        shape = [fft.next_fast_len(math.ceil(n), real=True) for n in needed[:, k]]
        if spectra is None or spectra.shape != shape:
            spectra = _Spectra(bins, shape)
        at, box = places[:, which], boxes[:, k, None]
        weights = kernel.profile(lengths[*within] / radii[k]) / kernel.profile(np.zeros(1))
        taps = monomials(offsets[:, *within] / box[..., None], channels.orders[0], weights)
        sums = spectra.correlate(taps, counts, at)
        squares = sums[:0]
        if channels.squared:
            squares = spectra.correlate(taps * weights, counts[: channels.squared], at)
        noise = sizes * (ROUNDING + _BLUR * np.abs(sums[0, 0]) / sizes[0])
        yield Moments(
            which, sums, squares, noise, np.zeros(at.shape), (box * steps).repeat(len(which), 1)
        )
