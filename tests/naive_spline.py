"""Smoothing splines by dense algebra, and in 80-digit arithmetic, to test the fast ones against."""

from decimal import Decimal, localcontext

import numpy as np
from scipy.interpolate import BSpline, CubicSpline


def dense_basis(knots, natural):
    """Return basis(x, order): the B-splines, or the natural splines that are 1 at one knot."""
    if natural:
        return CubicSpline(knots, np.eye(len(knots)), bc_type="natural")
    return BSpline(np.r_[[knots[0]] * 3, knots, [knots[-1]] * 3], np.eye(len(knots) + 2), 3)


def dense_fit(x, y, weights, lam, knots):
    """Return the basis, the coefficients and their covariance at unit scale."""
    basis = dense_basis(knots, natural=len(knots) == len(np.unique(x)))
    widths = np.diff(knots)
    penalty = 0
    for node in 0.5 + np.array([-1, 1]) / np.sqrt(12):
        curvature = basis(knots[:-1] + node * widths, 2)
        penalty = penalty + curvature.T * widths / 2 @ curvature
    design = basis(x)
    covariance = np.linalg.inv(design.T * weights @ design + lam * penalty)
    return basis, covariance @ design.T @ (weights * y), covariance


def precise_fit(x, y, weights, lam):
    """Return the fit and 1 - leverage at sorted, distinct x, by Reinsch's banded equations."""
    with localcontext(prec=80):
        x, y, w = ([Decimal(float(v)) for v in part] for part in (x, y, weights))
        lam, n, zero = Decimal(float(lam)), len(x), Decimal(0)
        h = [x[i + 1] - x[i] for i in range(n - 1)]
        # q[j][a] is Q[j + a, j]. Two spare entries make the indices -1, -2, n - 2 and n - 1 zero.
        q = [(1 / h[j], -1 / h[j] - 1 / h[j + 1], 1 / h[j + 1]) for j in range(n - 2)]
        q += [(zero,) * 3] * 2
        d, l1, l2, z = ([zero] * n for _ in range(4))
        for j in range(n - 2):
            m0, m1, m2 = (
                lam * sum(q[j][a] * q[j + k][a - k] / w[j + a] for a in range(k, 3))
                for k in range(3)
            )
            d[j] = (
                (h[j] + h[j + 1]) / 3 + m0 - l1[j - 1] ** 2 * d[j - 1] - l2[j - 2] ** 2 * d[j - 2]
            )
            if j < n - 3:
                l1[j] = (h[j + 1] / 6 + m1 - l1[j - 1] * l2[j - 1] * d[j - 1]) / d[j]
            l2[j] = m2 / d[j]
            z[j] = sum(q[j][a] * y[j + a] for a in range(3))
            z[j] -= l1[j - 1] * z[j - 1] + l2[j - 2] * z[j - 2]
        second, s0, s1, s2 = ([zero] * n for _ in range(4))
        for j in reversed(range(n - 2)):
            second[j] = z[j] / d[j] - l1[j] * second[j + 1] - l2[j] * second[j + 2]
            s2[j] = -l1[j] * s1[j + 1] - l2[j] * s0[j + 2]
            s1[j] = -l1[j] * s0[j + 1] - l2[j] * s1[j + 1]
            s0[j] = 1 / d[j] - l1[j] * s1[j] - l2[j] * s2[j]
        fit, slack = [], []
        for i in range(n):
            a, b, c = q[i - 2][2], q[i - 1][1], q[i][0]
            fit.append(y[i] - lam / w[i] * (a * second[i - 2] + b * second[i - 1] + c * second[i]))
            squares = a * a * s0[i - 2] + b * b * s0[i - 1] + c * c * s0[i]
            products = a * b * s1[i - 2] + b * c * s1[i - 1] + a * c * s2[i - 2]
            slack.append(lam / w[i] * (squares + 2 * products))
        return np.array(fit, dtype=float), np.array(slack, dtype=float)
