"""The moments of returns given each posterior draw."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesfin.errors import InputError
from bayesfin.predictive.checks import read_only
from bayesfin.predictive.low_rank import FactorCovariance


@dataclass(frozen=True, eq=False, repr=False)
class ConditionalMoments:
    """The horizon's mean and covariance given each of S posterior draws of the parameters.

    Parameters
    ----------
    mean : ndarray, shape (S, N)
    cov : ndarray or FactorCovariance, shape (S, N, N)
        Both of decimal simple returns, with the assets in the order of the `Predictive`'s mean.

    Examples
    --------
    >>> ConditionalMoments(np.zeros((100, 2)), np.broadcast_to(np.eye(2), (100, 2, 2)))
    ConditionalMoments(100 posterior draws, 2 assets)
    """

    mean: np.ndarray
    cov: Any

    def __post_init__(self) -> None:
        factored = isinstance(self.cov, FactorCovariance)
        mean, cov = read_only(self.mean), self.cov if factored else read_only(self.cov)
        if mean.ndim != 2 or mean.size == 0 or cov.shape != (*mean.shape, mean.shape[1]):
            raise InputError(
                "Conditional moments need a mean of shape (S, N) and a cov of shape (S, N, N), "
                f"not {mean.shape} and {cov.shape}."
            )
        if not (np.isfinite(mean).all() and np.isfinite(cov.diagonal() if factored else cov).all()):
            raise InputError("Conditional moments hold NaN or infinity; give numbers.")
        object.__setattr__(self, "mean", mean)
        object.__setattr__(self, "cov", cov)

    def __reduce__(self) -> tuple:
        # Unpickled arrays would be writeable.
        return type(self), (self.mean, self.cov)

    def __repr__(self) -> str:
        draws, assets = self.mean.shape
        return f"ConditionalMoments({draws} posterior draws, {assets} assets)"
