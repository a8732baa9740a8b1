"""Dense n x n versions of the smoothers and of the backfitting equations."""

import numpy as np
from scipy.interpolate import BSpline
from scipy.linalg import block_diag

from gamformula.numerics.groups import WeightedGroups
from gamformula.numerics.splines.ridge import WeightedRidge
from gamformula.numerics.splines.smoother import WeightedSpline
from gamformula.terms.smooth.loess import LoessTerm
from tests.naive_loess import lo_matrix


def cubic_splines(knots):
    padded = np.r_[[knots[0]] * 3, knots, [knots[-1]] * 3]
    return BSpline(padded, np.eye(len(knots) + 2), 3)


def roughness(knots):
    """Return the integrals of products of second derivatives, by Gauss's two-point rule."""
    half = np.diff(knots) / 2
    nodes = (knots[:-1] + half)[:, None] + half[:, None] * np.array([-1, 1]) / np.sqrt(3)
    second = cubic_splines(knots)(nodes.ravel(), 2)
    return second.T @ (half.repeat(2)[:, None] * second)


def dense_smoother(smoother, basis, weights):
    """Return L, with t = L r, and the prior's share D of the covariance of t."""
    b = basis.tocsr().toarray()
    if isinstance(smoother, WeightedSpline):
        knots = smoother.system.space.knots
        penalty = smoother.lam[0] * roughness(knots)
        line = np.linalg.lstsq(
            cubic_splines(knots)(g := np.linspace(*knots[[0, -1]], 5000)), np.c_[g**0, g]
        )[0]
    elif isinstance(smoother, WeightedRidge):
        diagonal = smoother.lam @ smoother.problem.smoother.penalties
        penalty, line = np.diag(diagonal), np.eye(len(diagonal))[:, diagonal == 0]
    elif isinstance(smoother, WeightedGroups):
        precision = np.linalg.inv(smoother.root @ smoother.root.T)
        penalty, line = (
            np.kron(np.eye(smoother.source.levels), precision),
            np.zeros((basis.size, 0)),
        )
    else:
        # The block of a lo() term is its whole smoother matrix, and t is the partial residuals.
        return np.eye(len(weights)), np.zeros((len(weights),) * 2)
    gram = b.T @ (weights[:, None] * b)
    scale = np.diag(gram + penalty) ** -0.5
    inverse = scale[:, None] * np.linalg.inv(scale[:, None] * (gram + penalty) * scale) * scale
    inverse -= line @ np.linalg.inv(line.T @ gram @ line) @ line.T
    return inverse @ b.T * weights, inverse - inverse @ gram @ inverse


class DenseFit:
    """The solution of M t = L z at a fit's final weights, with its covariance."""

    def __init__(self, fit):
        self.model, training = fit._model, fit._evidence
        weights = training.solution.working_weights
        self._frame, self._weights = training.frame, weights
        blocks = self._blocks(training.frame)
        x = blocks[0]
        pairs = zip(training.solution.smoothers, training.problem.smoothers, strict=True)
        maps, priors = zip(
            (np.linalg.solve(x.T * weights @ x, x.T * weights), np.zeros((x.shape[1],) * 2)),
            *(dense_smoother(smoother, source.basis, weights) for smoother, source in pairs),
            strict=True,
        )
        left, design = np.vstack(maps), np.hstack(blocks)
        own = block_diag(*(np.ones((len(each), len(each))) for each in maps))
        inverse = np.linalg.inv(np.eye(len(left)) + (1 - own) * (left @ design))
        self.hat = design @ inverse @ left
        self.linear_predictor = self.hat @ (
            training.solution.working_response - training.problem.offset
        )
        middle = left / weights @ left.T + block_diag(*priors)
        self.covariance = fit.scale * inverse @ middle @ inverse.T

    def _blocks(self, frame, only=None):
        design, count = self.model.design, frame.size
        terms = [(term, only in (None, label)) for label, term in design.terms.items()]
        columns = [np.full((count, 1), only is None)]
        columns += [used * (term.columns(frame) @ np.eye(term.width)) for term, used in terms]
        bases = [used * basis for term, used in terms for basis in self._bases(term, frame)]
        return [np.hstack(columns)[:, self.model.estimable], *bases]

    def _bases(self, term, frame):
        if not isinstance(term, LoessTerm):
            return [basis.tocsr().toarray() for basis in term.bases(frame)]
        x, at = (each.matrix(v.label for v in term.variables) for each in (self._frame, frame))
        return [lo_matrix(x, self._weights, term.span, term.degree, term.vertices, at)]

    def rows(self, data, only=None):
        return np.hstack(self._blocks(self.model.design.reader.read(data, warn=False), only))

    def errors(self, rows):
        return np.sqrt(np.einsum("ij,ij->i", rows @ self.covariance, rows))
