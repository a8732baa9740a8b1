"""Maximise the kernel-weighted likelihood in many windows at once, by Fisher scoring.

In a window, row i has the kernel weight D_i and the design x_i: each monomial of its offset from
the target, times each covariate. With s_i and I_i its score and information, a step is
J^-1 sum_i D_i s_i x_i, where J = sum_i D_i I_i x_i x_i'. The covariance at unit scale is the
sandwich J^-1 (sum_i D_i^2 I_i x_i x_i') J^-1. Least squares needs one step.
"""

from dataclasses import dataclass

import numpy as np

from gamformula.engine.local_likelihood import Likelihood
from gamformula.numerics.arrays import Bools, Floats, Ints
from gamformula.numerics.local_fit import invert_in_order, monomials, recentring
from gamformula.numerics.local_pieces import Estimates
from gamformula.numerics.local_tree import NODES
from gamformula.numerics.local_windows import Neighbours

# What can be unusual about a window. A STEEP one needs to be condensed more finely.
EMPTY, SINGULAR, PURE, SEPARATED, UNFINISHED, STEEP = (1 << bit for bit in range(6))
MAX_STEPS = 100
# Scoring stops when a step lowers the deviance by less than this share of a typical one.
TOLERANCE = 1e-14


@dataclass(frozen=True, eq=False)
class LocalModel:
    """What is fitted in each window.

    The channels of a row's values are w, then w y for each of the ``responses``, then the
    ``covariates`` other than the intercept, then the offset if there is one. Offsets from the
    target are measured in ``units``, one for each predictor.
    """

    likelihood: Likelihood
    degree: int
    units: Floats
    responses: int = 1
    covariates: int = 0
    has_offset: bool = False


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

    def gram(self, information: Floats) -> Floats:
        """Return sum_i D_i I_i x_i x_i'."""
        count, columns, _ = self.design.shape
        classes, transposed = len(information), self.design.swapaxes(1, 2)
        gram = np.empty((count, classes, columns, classes, columns))
        for j, k in zip(*np.tril_indices(classes) if classes > 1 else ([0], [0]), strict=True):
            block = (self.design * (information[j, k] * self.kernel)[:, None]) @ transposed
            gram[:, j, :, k] = gram[:, k, :, j] = block
        return gram.reshape(count, classes * columns, -1)


class WindowFits:
    """The fits in one block of windows."""

    def __init__(self, model: LocalModel, windows: Neighbours) -> None:
        self.model, classes = model, model.responses
        values, kernel = windows.values, windows.kernel
        shares = kernel * values[0]
        self._mass = shares.sum(axis=1)
        shares /= self._mass[:, None]
        # About the centre of the weight, the monomials are far from collinear even at a boundary.
        offsets = windows.offsets / model.units[:, None, None]
        self._centres = np.einsum("dml,ml->dm", offsets, shares)
        offsets -= self._centres[:, :, None]
        offsets *= shares != 0  # so that rows outside the window keep a possible mean
        design = monomials(offsets, model.degree)
        if model.covariates:
            covariates = values[classes : classes + 1 + model.covariates] * (shares != 0)
            covariates[0] = 1.0
            design = (design[:, None] * covariates).reshape(-1, *kernel.shape)
        totals = values[1 : 1 + classes]
        means = np.einsum("cml,ml->cm", totals, kernel) / self._mass
        self._level, free, pure = model.likelihood.start(means)
        base = self._level[:, :, None]
        if model.has_offset:
            typical = np.einsum("ml,ml->m", values[-1], shares)
            base = base + (values[-1] - typical[:, None]) * (shares != 0)
            self._level = self._level - typical
        self._rows = _Rows(design.swapaxes(0, 1), kernel, values[0], totals, base)
        self._free = free.T.repeat(len(design), axis=1)
        self.flags = (EMPTY * windows.empty + PURE * pure).astype(np.int8)
        self._inverse, ranks = invert_in_order(self._rows.gram(values[None, :1]))
        self.flags[ranks < len(design)] |= SINGULAR
        if model.likelihood.is_least_squares:
            score = self._rows.total(totals - values[0] * base)
            self._coefficients = np.einsum("mpq,mq->mp", self._inverse, score)
        else:
            self._score(ranks * free.sum(axis=0), pure)

    def _score(self, ranks: Ints, pure: Bools) -> None:
        """Iterate each window until it converges, halving any step that overshoots."""
        likelihood, rows, (count, size) = self.model.likelihood, self._rows, self._free.shape
        self._coefficients, self._inverse = np.zeros((count, size)), np.zeros((count, size, size))
        active, step, gain = np.arange(count), np.zeros((count, size)), np.full(count, np.inf)
        for _ in range(MAX_STEPS):
            trial, free = self._coefficients[active] + step, self._free[active]
            with np.errstate(
                all="ignore"
            ):  # an impossible mean gives NaN, and is stepped back from
                eta = rows.base + rows.change(trial)
                score, information = likelihood.derivatives(eta, rows.weights, rows.totals)
                score = rows.total(score)
                inverse, kept = invert_in_order(
                    rows.gram(information) * (free[:, :, None] & free[:, None, :])
                )
                ahead = np.einsum("mpq,mq->mp", inverse, score) * ~pure[active, None]
                promised = np.einsum("mp,mp->m", ahead, score)
                # Along the step the likelihood rose at the rate gain. It may now fall, but slowly.
                taken = (np.einsum("mp,mp->m", step, score) >= -0.4 * gain) & np.isfinite(promised)
            self._coefficients[active[taken]], self._inverse[active[taken]] = (
                trial[taken],
                inverse[taken],
            )
            step, gain = (
                np.where(taken[:, None], ahead, step / 2),
                np.where(taken, promised, gain / 2),
            )
            done = np.abs(gain) <= TOLERANCE * likelihood.spread * self._mass[active]
            if done.any():
                finished = active[done & taken]
                if likelihood.can_separate:
                    moves = np.abs(rows.change(step)).max(axis=(0, 2))
                    endless = (moves > 0.1) | (kept < ranks[active])
                    self.flags[active[done & endless]] |= SEPARATED
                self._coefficients[finished] += step[done & taken]
                self.flags[active[done & ~taken]] |= UNFINISHED
                if done.all():
                    return
                active, step, gain, rows = active[~done], step[~done], gain[~done], rows.take(~done)
        self.flags[active] |= UNFINISHED

    def _information(self) -> Floats:
        rows = self._rows
        if self.model.likelihood.is_least_squares:
            return rows.weights[None, None]
        with np.errstate(all="ignore"):
            eta = rows.base + rows.change(self._coefficients)
            return self.model.likelihood.derivatives(eta, rows.weights, rows.totals)[1]

    def flag_steep(self) -> None:
        """Flag condensed windows in which eta changes too much across a cell that has weight."""
        rows = self._rows
        change = rows.change(self._coefficients)
        rises = np.abs(change[..., NODES - 1 :: NODES] - change[..., ::NODES]).max(axis=0)
        if rises.max() > 2:
            weights = np.abs(np.einsum("ccml->ml", self._information()) * rows.kernel)
            weights = weights.reshape(*rises.shape, NODES).sum(axis=2)
            # The mean has poles at a distance of pi in eta, which sets the error of a polynomial.
            errors = (np.minimum(rises, 1e3) / (4 * np.pi)) ** NODES * weights
            self.flags[~(errors.sum(axis=1) <= 1e-6 * weights.sum(axis=1))] |= STEEP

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
                middle = self._rows.gram(self._information() * self._rows.kernel)
                found.matrices[:, 1] = solved @ middle @ solved.swapaxes(1, 2)
        return found

    def row_weights(self, covariates: Floats) -> Floats:
        """Return the weight of each (working) response in eta at the targets, windows x rows."""
        solved = covariates[:, None] @ self._readout(1) @ self._inverse
        rows = self._rows
        return np.asarray((solved @ rows.design)[:, 0] * rows.kernel * self._information()[0, 0])
