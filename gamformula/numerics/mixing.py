"""Aids to a fixed-point iteration: Anderson's acceleration, and Aitken's damping."""

import numpy as np

from gamformula.numerics.arrays import Floats


class Mixer:
    """Combines the last few results of an iteration so that their changes cancel best.

    It starts afresh when a squared change is ``growth`` times the least so far.

    Examples
    --------
    >>> mixer, x = Mixer(), np.zeros(1)
    >>> for _ in range(2):
    ...     x = mixer.next(0.99 * x + 1, 1 - 0.01 * x)
    >>> x.round(6)
    array([100.])
    """

    def __init__(self, memory: int = 5, growth: float = 4.0) -> None:
        self.memory, self.growth = memory, growth
        self.forget()

    def forget(self) -> None:
        """Start afresh."""
        self._results: list[Floats] = []
        self._changes: list[Floats] = []
        self._least = np.inf

    def next(self, result: Floats, change: Floats) -> Floats:
        """Return where to go on from, given a step's result and its change on any fixed scale."""
        size = float(change @ change)
        if size > self.growth * self._least:
            self.forget()
        self._least = min(self._least, size)
        self._results = [*self._results[-self.memory :], result]
        self._changes = [*self._changes[-self.memory :], change]
        if len(self._results) < 2:
            return result
        differences = np.diff(self._changes, axis=0)
        mixture = np.linalg.lstsq(differences @ differences.T, differences @ change, 1e-11)[0]
        return np.asarray(result - mixture @ np.diff(self._results, axis=0))


def damped_share(move: Floats, last_move: Floats, last_share: float, weights: Floats) -> float:
    """Return Aitken's share of a step, which is under 1 if the steps swing to and fro."""
    weighted = weights * (change := last_move - move)
    share = last_share * float(weighted @ last_move) / max(float(weighted @ change), 1e-300)
    return 1.0 if not 0 < share < 0.9 else max(share, 0.05)
