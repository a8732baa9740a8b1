"""Maximise the kernel-weighted likelihood in many windows at once, by Fisher scoring.

In a window, row i has the kernel weight D_i and the design x_i: each monomial of its offset from
the target, times each covariate. With s_i and I_i its score and information, a step is
J^-1 sum_i D_i s_i x_i, where J = sum_i D_i I_i x_i x_i'. The covariance at unit scale is the
sandwich J^-1 (sum_i D_i^2 I_i x_i x_i') J^-1. Least squares needs one step.

Nearby windows can share one design, about a common centre, which makes these sums a few large
matrix products. They start from a fit in the block before, so that their first step is shared too.
A window that the common centre or start does not suit is fitted again on its own.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gamformula.engine.local.likelihood import Likelihood, information_matrix
from gamformula.numerics.arrays import Bools, Floats, Ints
from gamformula.numerics.local.polynomials import (
    ALIASED,
    WELL_POSED,
    invert_in_order,
    monomials,
    recentring,
)
from gamformula.numerics.local.quick.pieces import Estimates
from gamformula.numerics.local.tree import NODES
from gamformula.numerics.local.windows import Neighbours

# What can be unusual about a window. A STEEP one needs finer cells; an AWKWARD one, its own design.
EMPTY, SINGULAR, PURE, SEPARATED, UNFINISHED, STEEP, AWKWARD = (1 << bit for bit in range(7))
MAX_STEPS, _SHARED_STEPS = 60, 20
# Scoring stops when a step lowers the deviance by less than this share of a typical one. The few
# windows that are still moving after 25 steps are nearly all separated, and are held to less.
TOLERANCE, LATE_TOLERANCE = 1e-14, 1e-10
# The deviance is blind to a rare class. If a step would still move eta by an amount between these,
# scoring goes on while it converges fast. More than that is taken for separation.
_SETTLED, _ENDLESS = 1e-5, 0.1
# Another window's fit is no start if a step from it promises this share of a typical deviance.
_POOR_START = 0.05
# Each window that shares a design repays the making of so many products of two columns.
_WORTH_PRODUCTS = 16


@dataclass(frozen=True, eq=False)
class LocalModel:
    """What is fitted in each window.

    The channels of a row's values are w, then w y for each of the ``responses``, then the
    ``covariates`` other than the intercept, then the offset if there is one. Offsets from the
    target are measured in ``units``, one for each predictor. A rare class that has under the
    share ``blur`` of a window's information need not be fitted accurately there.
    """

    likelihood: Likelihood
    degree: int
    units: Floats
    responses: int = 1
    covariates: int = 0
    has_offset: bool = False
    blur: float = 0.0

    @property
    def size(self) -> int:
        """The number of coefficients for each monomial."""
        return self.responses * (1 + self.covariates)

    @property
    def is_additive(self) -> bool:
        """Whether the values of rows may be summed, so that rows can be merged or condensed."""
        return not (self.covariates or self.has_offset)


@dataclass(frozen=True)
class _Rows:
    """The rows of some windows; the windows are the last axis but one, except in the design."""

    design: Floats  # windows x columns x rows
    kernel: Floats
    weights: Floats
    totals: Floats
    base: Floats  # eta when all coefficients are zero

    def take(self, windows: Bools) -> "_Rows":
        return _Rows(
            self.design[windows],
            *(
                each[..., windows, :]
                for each in (self.kernel, self.weights, self.totals, self.base)
            ),
        )

    def change(self, coefficients: Floats) -> Floats:
        """Return what coefficients, windows x (responses * columns), add to eta."""
        count, columns, _ = self.design.shape
        return (coefficients.reshape(count, -1, columns) @ self.design).swapaxes(0, 1)

    def total(self, score: Floats) -> Floats:
        """Return sum_i D_i s_i x_i."""
        sums = (score * self.kernel).swapaxes(0, 1) @ self.design.swapaxes(1, 2)
        return sums.reshape(len(sums), -1)

    def _squares(self, weights: Floats) -> Floats:
        weighted = self.design * (weights * self.kernel)[:, None]
        if weighted.shape[1] > 3:
            return weighted @ self.design.swapaxes(1, 2)
        # For so few columns, a matrix product spends its time packing.
        return np.asarray(np.vecdot(weighted[:, :, None], self.design[:, None]))

    def gram(self, factors: Floats, responses: int = 1) -> Floats:
        """Return sum_i D_i I_i x_i x_i', from the factors of the information."""
        blocks = information_matrix(np.array([self._squares(each) for each in factors]), responses)
        size = responses * self.design.shape[1]
        return blocks.transpose(2, 0, 3, 1, 4).reshape(-1, size, size)

    def too_steep(self, eta: Floats, factors: Floats, condensed: Bools, blur: float) -> Bools:
        """Mark the windows in which eta changes too much across a condensed cell that matters."""
        rises = (eta[..., NODES - 1 :: NODES] - eta[..., ::NODES]) * condensed
        if len(eta) > 1:  # the information has a factor for each pair of classes
            first, second = np.tril_indices(len(eta), -1)
            rises = rises[first] - rises[second]
        if (rises := np.abs(rises)).max() <= 2:
            return np.zeros(rises.shape[1], dtype=bool)
        weights = factors * self.kernel
        # A product with ones is several times quicker than a sum along so short an axis.
        weights = np.abs(weights, out=weights).reshape(-1, NODES) @ np.ones(NODES)
        weights = weights.reshape(rises.shape)
        # A logistic curve has poles at a distance of pi, which sets the error of a polynomial.
        errors = np.minimum(rises / (4 * np.pi), 1) ** NODES * weights
        allowed = 1e-6 * weights.sum(axis=2) + blur * weights.sum(axis=(0, 2))
        return np.asarray((errors.sum(axis=2) > allowed).any(axis=0))


@dataclass(frozen=True)
class _SharedRows(_Rows):
    """Rows that all the windows have, with one design, and one set of weights and totals."""

    def take(self, windows: Bools) -> "_Rows":
        return replace(self, kernel=self.kernel[windows], base=self.base[:, windows])

    def change(self, coefficients: Floats) -> Floats:
        each = coefficients.reshape(len(coefficients), -1, self.design.shape[1])
        return np.asarray(each.swapaxes(0, 1) @ self.design)

    def _sums(self, factors: Floats, columns: Floats) -> Floats:
        """Return sum_i D_i factor_i columns_i, multiplying whichever pair is smaller first."""
        if factors.shape[-2] == 1 and len(columns) < len(self.kernel):
            return self.kernel @ (factors * columns).swapaxes(-1, -2)
        return (factors * self.kernel) @ columns.T

    def total(self, score: Floats) -> Floats:
        return self._sums(score, self.design[0]).swapaxes(0, 1).reshape(len(self.kernel), -1)

    @cached_property
    def _products(self) -> tuple[Floats, Ints]:
        """The distinct products of two columns, and where each pair finds its own."""
        design, order = self.design[0], np.arange(self.design.shape[1])
        low, high = np.minimum.outer(order, order), np.maximum.outer(order, order)
        products = np.concatenate([design[: k + 1] * design[k] for k in order])
        return products, high * (high + 1) // 2 + low

    def _squares(self, weights: Floats) -> Floats:
        if self.design.shape[1] ** 2 > _WORTH_PRODUCTS * len(self.kernel):
            return super()._squares(weights)
        products, positions = self._products
        return self._sums(weights, products).take(positions, axis=1)


def fit_windows(model: LocalModel, blocks: Iterable[Neighbours]) -> Iterator["WindowFits"]:
    """Yield the fits of each block, and then those that replace its awkward ones."""
    fits = None
    for windows in blocks:
        yield (fits := WindowFits(model, windows, fits))
        if len(awkward := np.flatnonzero(fits.flags & AWKWARD)):
            yield from (WindowFits(model, each) for each in windows.apart(awkward))


class WindowFits:
    """The fits in one block of windows, which may start from those ``before``."""

    def __init__(
        self, model: LocalModel, windows: Neighbours, before: "WindowFits | None" = None
    ) -> None:
        self.model, self.targets, classes = model, windows.targets, model.responses
        self._at = windows.at
        values, kernel, self._shared = windows.values, windows.kernel, windows.shared
        if self._shared:
            sums = values[: 1 + classes, 0] @ kernel.T
            shares = (1 / sums[:1] / len(kernel)) @ kernel * values[0]
        else:
            sums = np.vecdot(values[: 1 + classes], kernel)
            shares = kernel * values[0] / sums[0, :, None]
        self._mass, means, inside = sums[0], sums[1:] / sums[0], shares != 0
        # About the centre of the weight, the monomials are far from collinear even at a boundary.
        origin = windows.points[:, 0, shares.argmax(axis=1)] if self._shared else windows.at
        offsets = (windows.points - origin[:, :, None]) / model.units[:, None, None]
        centres = np.vecdot(offsets, shares)
        self._centres = centres + (origin - windows.at) / model.units[:, None]
        offsets -= centres[:, :, None]
        offsets *= inside  # so that rows outside the window keep a possible mean
        design = monomials(offsets, model.degree)
        if model.covariates:
            covariates = values[classes : classes + 1 + model.covariates] * inside
            covariates[0] = 1.0
            design = (design[:, None] * covariates).reshape(-1, *shares.shape)
        totals = values[1 : 1 + classes]
        self._level, free, pure = model.likelihood.start(means)
        if self._shared and model.likelihood.is_least_squares:
            self._level = self._level[:, [np.abs(self._level).argmin()]]  # any nearby level will do
        base = self._level[:, :, None]
        if model.has_offset:
            typical = np.vecdot(values[-1], shares)
            base = base + (values[-1] - typical[:, None]) * inside
            self._level = self._level - typical
        kind = _SharedRows if self._shared else _Rows
        self._rows = kind(design.swapaxes(0, 1), kernel, values[0], totals, base)
        self._free = free.T.repeat(len(design), axis=1)
        self.flags = (EMPTY * windows.empty + PURE * pure).astype(np.int8)
        self._aliased = WELL_POSED if self._shared else ALIASED
        self._inverse, ranks = invert_in_order(self._rows.gram(values[:1]), self._aliased)
        self.flags[ranks < len(design)] |= AWKWARD if self._shared else SINGULAR
        if self._shared and model.has_offset:  # which a pure window's level must match
            self.flags[pure] |= AWKWARD
        if model.likelihood.is_least_squares:
            score = self._rows.total(totals - values[0] * base)
            self._coefficients = np.einsum("mpq,mq->mp", self._inverse, score)
        else:
            # An impossible mean gives NaN, and is stepped back from.
            with np.errstate(all="ignore"):
                self._coefficients = self._start(before)
                self._maximise(
                    ranks * free.sum(axis=0), pure, windows.condensed if model.degree else None
                )

    def _start(self, before: "WindowFits | None") -> Floats:
        """Return coefficients that give all windows the eta of a good fit nearby; or else zeros."""
        model, rows, cold = self.model, self._rows, np.zeros(self._free.shape)
        if not (before and self._shared and rows.design.shape[1] > 1) or (self.flags & PURE).any():
            return cold
        gaps = (before._at - self._at.mean(axis=1, keepdims=True)) / model.units[:, None]
        near = (gaps**2).sum(axis=0).argmin()
        if before.flags[near] or (before._free[near] != self._free).any():
            return cold
        centre = (before._at[:, near] - self._at[:, 0]) / model.units + before._centres[:, near]
        shift = recentring((centre - self._centres[:, 0])[:, None], model.degree)[0]
        found = shift @ before._coefficients[near].reshape(model.responses, len(shift), -1)
        warm = cold + found.ravel()
        warm[:, :: rows.design.shape[1]] += before._level[:, near] - self._level.T
        warm *= self._free
        eta = rows.base[:, :1] + rows.change(warm[:1])
        score, inverse = self._scoring(rows, eta, self._free)[:2]
        step = np.einsum("mpq,mq->mp", inverse, score)
        good = np.vecdot(step, score) < _POOR_START * model.likelihood.spread * self._mass
        return np.where(good[:, None], warm + step, cold)

    def _scoring(
        self, rows: _Rows, eta: Floats, free: Bools
    ) -> tuple[Floats, Floats, Ints, Floats]:
        """Return the score, the inverse and the rank of J, and the factors of the information."""
        score, factors = self.model.likelihood.derivatives(eta, rows.weights, rows.totals)
        gram = rows.gram(factors, len(eta)) * (free[:, :, None] & free[:, None, :])
        return rows.total(score), *invert_in_order(gram, self._aliased), factors

    def _maximise(self, ranks: Ints, pure: Bools, condensed: Bools | None) -> None:
        """Iterate each window until it converges, halving any step that overshoots."""
        likelihood, rows, (count, size) = self.model.likelihood, self._rows, self._free.shape
        self._inverse, close = np.zeros((count, size, size)), np.zeros(count, dtype=bool)
        active, step, gain = np.arange(count), np.zeros((count, size)), np.full(count, np.inf)
        for number in range(1, MAX_STEPS + 1):
            trial = self._coefficients[active] + step
            eta = rows.base + rows.change(trial) if trial.any() else rows.base
            score, inverse, kept, factors = self._scoring(rows, eta, self._free[active])
            ahead = np.einsum("mpq,mq->mp", inverse, score) * ~pure[active, None]
            promised = np.einsum("mp,mp->m", ahead, score)
            # Along the step the likelihood rose at the rate gain. It may now fall, but slowly.
            taken = (np.einsum("mp,mp->m", step, score) >= -0.4 * gain) & np.isfinite(promised)
            self._coefficients[active[taken]] = trial[taken]
            self._inverse[active[taken]] = inverse[taken]
            step = np.where(taken[:, None], ahead, step / 2)
            quick, gain = taken & (promised < gain / 4), np.where(taken, promised, gain / 2)
            tolerance = TOLERANCE if number < 25 else LATE_TOLERANCE
            done = np.abs(gain) <= tolerance * likelihood.spread * self._mass[active]
            failed = ~taken & done & ~close[active] | ~done & (number == MAX_STEPS)
            if self._shared:
                failed |= (kept < ranks[active]) | ~np.isfinite(promised)
                failed |= ~done & (number == _SHARED_STEPS)
            moves = np.abs(rows.change(step)).max(axis=(0, 2)) if (done | failed).any() else 0.0
            close[active] = done
            done &= ~(quick & (moves > _SETTLED) & (moves <= _ENDLESS) & (number < MAX_STEPS))
            if condensed is not None and number > 1 and (done.any() or number % 4 == 0):
                steep = rows.too_steep(eta, factors, condensed[active], self.model.blur)
                steep &= taken | done | (number > 8)
                self.flags[active[steep]] |= STEEP
                done |= steep
            if not (done := done | failed).any():
                continue
            self._coefficients[active[done & ~failed]] += step[done & ~failed]
            endless = np.zeros_like(done)
            if self._shared:
                self.flags[active[failed | done & (moves > _ENDLESS)]] |= AWKWARD
            elif likelihood.can_separate:
                # The likelihood has stopped rising, but eta has not; or the weights have vanished.
                endless = (moves > _ENDLESS) | (kept < ranks[active])
                endless |= failed & (np.abs(eta).max(axis=(0, 2)) > 30)
            self.flags[active[done & endless]] |= SEPARATED
            self.flags[active[failed & ~endless]] |= UNFINISHED
            if done.all():
                return
            active, step, gain, rows = active[~done], step[~done], gain[~done], rows.take(~done)

    def _information(self) -> Floats:
        rows = self._rows
        if self.model.likelihood.is_least_squares:
            return rows.weights[None]
        with np.errstate(all="ignore"):
            eta = rows.base + rows.change(self._coefficients)
            return self.model.likelihood.derivatives(eta, rows.weights, rows.totals)[1]

    def _readout(self, terms: int) -> Floats:
        """Map the coefficients to those of the first ``terms`` monomials about the target."""
        model = self.model
        shift = recentring(self._centres, model.degree)[:, :terms]
        if model.responses == 1 and not model.covariates:
            return shift
        classes, columns = np.eye(model.responses), np.eye(1 + model.covariates)
        readout = np.einsum("cd,mtp,ab->mctadpb", classes, shift, columns)
        return np.asarray(readout.reshape(len(shift), -1, self._free.shape[1]))

    def estimates(self, terms: int, matrices: int) -> Estimates:
        """Return coefficients in the order responses x monomials x covariates."""
        readout = self._readout(terms)
        found = Estimates.blank(len(readout), readout.shape[1], matrices)
        found.values[:] = np.einsum("mrp,mp->mr", readout, self._coefficients)
        found.values[:, :: terms * (1 + self.model.covariates)] += self._level.T
        found.flags[:] = self.flags
        if matrices:
            solved = readout @ self._inverse
            found.matrices[:, 0] = solved @ readout.swapaxes(1, 2)
            if matrices > 1:
                middle = self._rows.gram(
                    self._information() * self._rows.kernel, self.model.responses
                )
                found.matrices[:, 1] = solved @ middle @ solved.swapaxes(1, 2)
        return found

    def row_weights(self, covariates: Floats) -> Floats:
        """Return the weight of each (working) response in eta at the targets, windows x rows."""
        solved = covariates[:, None] @ self._readout(1) @ self._inverse
        rows = self._rows
        return np.asarray((solved @ rows.design)[:, 0] * rows.kernel * self._information()[0])
