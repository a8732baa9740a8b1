"""Anderson's acceleration of a fixed-point iteration, with a short memory."""

import numpy as np

from gamformula.numerics.arrays import Floats


class Mixer:
    """Combines the last few results of an iteration so that their changes cancel best.

    Examples
    --------
    >>> mixer, x = Mixer(), np.zeros(1)
    >>> for _ in range(2):
    ...     x = mixer.next(0.99 * x + 1, 1 - 0.01 * x)
    >>> x.round(6)
    array([100.])
    """

    def __init__(self, memory: int = 5) -> None:
        self.memory = memory
        self.forget()

    def forget(self) -> None:
        """Start afresh."""
        self._results: list[Floats] = []
        self._changes: list[Floats] = []
        self._least = np.inf

    def next(self, result: Floats, change: Floats) -> Floats:
        """Return where to go on from, given a step's result and its change on any fixed scale."""
        size = float(change @ change)
        if size > 4 * self._least:
            self.forget()
        self._least = min(self._least, size)
        self._results = [*self._results[-self.memory :], result]
        self._changes = [*self._changes[-self.memory :], change]
        if len(self._results) < 2:
            return result
        differences = np.diff(self._changes, axis=0)
        mixture = np.linalg.lstsq(differences @ differences.T, differences @ change, 1e-11)[0]
        return np.asarray(result - mixture @ np.diff(self._results, axis=0))
