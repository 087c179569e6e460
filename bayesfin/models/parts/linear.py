"""The linear model Y = X B + U: its priors, its likelihood and its forecasts, written once."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytensor.tensor as pt

from bayesfin.errors import InputError
from bayesfin.kernels.shortcuts import SUM, remember
from bayesfin.kernels.triangular import quadratic_trace
from bayesfin.models.fitted import Ahead, Fitted, Simulation
from bayesfin.models.parts import conjugate
from bayesfin.models.parts.building import Tensor, declare, setting
from bayesfin.models.parts.conjugate import Rows, colour, log_det
from bayesfin.models.parts.errors import ELLIPTICAL, Elliptical, Normal, Terms, sample
from bayesfin.models.parts.priors import Priors
from bayesfin.priors.conjugate import NormalInverseWishart


@dataclass(frozen=True)
class LinearPrior:
    """Declares the parts of B and the covariance, each with the user's prior if there is one.

    The others keep the conjugate `prior` given the rest. `guide` is a rough posterior.
    """

    priors: Priors
    prior: NormalInverseWishart
    guide: NormalInverseWishart

    def covariance(self, name: str, dims: Sequence[str]) -> Tensor:
        """Add the covariance matrix, and give its whitener."""
        if name not in self.priors:
            return conjugate.whitener(conjugate.covariance(name, self.prior, self.guide, dims))
        cov = self.priors.declare(name, dims=dims)
        if self.priors.is_sampled(name) and cov.owner.op.__class__.__name__ == "Bounded":
            raise InputError(f"The prior for {name!r} must be a distribution of matrices.")
        if cov.owner is None:
            _require_positive_definite(name, cov.get_value())
        return conjugate.whitener(cov)

    def standard_deviation(self, name: str) -> Tensor:
        """Add the standard deviation of a single response, and give its whitener."""
        if name in self.priors:
            typical = setting(np.sqrt(self.guide.scale.item() / self.guide.df))
            sd = self.priors.declare(name, lower=0.0, start=typical)
            if sd.owner is None:
                _require_positive_definite(name, np.atleast_2d(sd.get_value()))
        else:
            sd = conjugate.standard_deviation(name, self.prior, self.guide)
        return pt.atleast_2d(1 / sd)

    def slopes(self, name: str, whitener: Tensor, regressor: str, response: str | None) -> Tensor:
        """Add the slopes, and give them as regressors by responses."""
        laws = Rows.slopes(self.prior), Rows.slopes(self.guide)
        return self._rows(name, *laws, whitener, (regressor, response), slice(1, None))

    def intercept(
        self, name: str, whitener: Tensor, response: str | None, slopes: Tensor | None = None
    ) -> Tensor:
        """Add the intercepts, and give them as one row."""
        laws = Rows.intercept(self.prior, slopes), Rows.intercept(self.guide, slopes)
        return self._rows(name, *laws, whitener, (None, response), slice(1))

    def sampler(self) -> dict[str, Any]:
        """Give settings for NUTS, which has less to learn where the guide is close."""
        return {"adaptation": "low_rank"} if len(self.priors) else {"tune": 250}

    def _rows(
        self,
        name: str,
        prior: Rows,
        guide: Rows,
        whitener: Tensor,
        both_dims: tuple[str | None, str | None],
        rows: slice,
    ) -> Tensor:
        dims = [dim for dim in both_dims if dim]
        axes = [axis for axis, dim in enumerate(both_dims) if dim]
        dropped = tuple(axis for axis in (0, 1) if axis not in axes)
        if name in self.priors:
            by_row = np.diag(np.linalg.inv(self.guide.precision))[rows]
            spread = np.sqrt(np.outer(by_row, np.diag(self.guide.scale)) / self.guide.df)
            start, scale = (setting(x.squeeze(dropped)) for x in (self.guide.mean[rows], spread))
            variable = self.priors.declare(name, start=start, scale=scale, dims=dims)
        else:
            variable = conjugate.coefficients(name, prior, guide, whitener, dims, axes)
        return pt.expand_dims(variable, dropped)


def observe(
    name: str,
    observed: Tensor,
    dims: Sequence[str],
    *,
    X: Tensor,
    B: Tensor,
    whitener: Tensor,
    law: Elliptical,
    shape: Sequence[Tensor],
    near: np.ndarray,
) -> Tensor:
    """Add the likelihood of a vector or matrix of responses, with one value for each date.

    With normal errors the sum comes from cross-products, so a gradient takes no longer for more
    dates. They are taken about the fixed coefficients `near`, which keeps their digits.
    """
    single = observed.ndim == 1

    def logp(
        value: Tensor, X: Tensor, B: Tensor, W: Tensor, near: Tensor, *shape: Tensor
    ) -> Tensor:
        Y = value[:, None] if single else value
        dates, series = Y.shape
        squares = pt.sum(((Y - X @ B) @ W.T) ** 2, axis=1)
        each = law.joint_log_density(Terms(), squares, series, *shape) + log_det(W)
        if isinstance(law, Normal):
            E, shift = Y - X @ near, (B - near) @ W.T
            squares = quadratic_trace(W, E.T @ E)
            squares += pt.sum(((X.T @ X) @ shift - 2 * (X.T @ E) @ W.T) * shift)
        total = law.joint_log_density(Terms(dates), squares, series, *shape) + dates * log_det(W)
        return remember(each, SUM, total)

    def draw(X: Tensor, B: Tensor, W: Tensor, near: Tensor, *shape: Tensor) -> Tensor:
        Y = X @ B + colour(law.random_vectors((X.shape[0], W.shape[0]), *shape), W)
        return Y[:, 0] if single else Y

    parameters = [X, B, whitener, setting(near), *shape]
    return declare(name, law.label, parameters, logp=logp, draw=draw, dims=dims, observed=observed)


def simulate_independent(
    fit: Fitted, ahead: Ahead, means: np.ndarray, cov: np.ndarray
) -> Simulation:
    """Simulate returns that are independent over time.

    `means` is draws by periods (or by one) by assets, and `cov` is draws by assets by assets.
    """
    law, (draws, assets, _) = ELLIPTICAL[fit.options["errors"]], cov.shape
    size = (draws, ahead.repeats * ahead.horizon, assets)
    white = sample(law.random_vectors(size, *law.shape_draws(fit.draws, axes=2)), ahead.rng)
    shocks = white @ np.linalg.cholesky(cov).mT
    means = np.broadcast_to(means, (draws, ahead.horizon, assets))
    paths = shocks.reshape(draws, ahead.repeats, ahead.horizon, assets).swapaxes(0, 1) + means
    return Simulation(paths, means.sum(axis=1), ahead.horizon * cov)


def _require_positive_definite(name: str, matrix: np.ndarray) -> None:
    if not np.allclose(matrix, matrix.T, rtol=1e-8, atol=0) or np.linalg.eigvalsh(matrix)[0] <= 0:
        raise InputError(f"The fixed value of {name!r} must be positive (definite, if a matrix).")
