"""What a predictor's information loses to other parameters that are estimated with it."""

from abc import ABC, abstractmethod

from gamformula.numerics.arrays import Floats


class Nuisance(ABC):
    """The matrix N such that W - N is the information on eta, with other parameters profiled out.

    W is the diagonal of the working weights. ``residuals`` are the working residuals, so that W
    times them is the score.
    """

    residuals: Floats

    @abstractmethod
    def times(self, columns: Floats) -> Floats:
        """Return N X, for X with a row for each training row."""

    def scores(self, columns: Floats) -> Floats:
        """Return each row's share of the score along each column, less what the others take up."""
        raise NotImplementedError
