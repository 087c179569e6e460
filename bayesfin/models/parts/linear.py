"""The linear model Y = X B + U: its priors, its likelihood and its forecasts, written once."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pytensor.tensor as pt

from bayesfin import limits
from bayesfin.errors import InputError
from bayesfin.kernels.gaps import complete
from bayesfin.kernels.shortcuts import SUM, remember
from bayesfin.kernels.triangular import log_det, quadratic_trace
from bayesfin.kernels.variables import Recipe
from bayesfin.models.fitted import Ahead, Fitted, Simulation
from bayesfin.models.parts import conjugate
from bayesfin.models.parts.building import Tensor, data, declare, setting
from bayesfin.models.parts.conjugate import Rows, colour
from bayesfin.models.parts.errors import ELLIPTICAL, Elliptical, Normal, Terms, sample
from bayesfin.models.parts.priors import Priors
from bayesfin.priors.conjugate import NormalInverseWishart

_NUMBERS_AT_ONCE = 2_000_000
_COPIES_OF_RESPONSES = 4
_MANY_RESPONSES = 16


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
        typical = np.sqrt(self.guide.scale.squeeze() / self.guide.df)
        return pt.atleast_2d(1 / self.scales(name, self.prior.scale.squeeze(), typical))

    def scales(
        self, name: str, scale: np.ndarray, typical: np.ndarray, dims: Sequence[str] = ()
    ) -> Tensor:
        """Add standard deviations near `typical`, whose default priors have this `scale`."""
        if name not in self.priors:
            return conjugate.standard_deviation(name, self.prior.df, scale, typical, dims)
        sd = self.priors.declare(name, lower=0.0, start=setting(typical), dims=dims)
        if sd.owner is None:
            _require_positive_definite(name, np.diag(np.atleast_1d(sd.get_value())))
        return sd

    def slopes(self, name: str, whitener: Tensor, regressor: str, response: str | None) -> Tensor:
        """Add the slopes, and give them as regressors by responses."""
        laws = Rows.slopes(self.prior), Rows.slopes(self.guide)
        return self._rows(name, *laws, whitener, (regressor, response), slice(1, None))

    def intercept(
        self, name: str, whitener: Tensor, response: str | None, slopes: Tensor | None = None
    ) -> Tensor:
        """Add the intercepts, and give them as one row."""
        prior, guide = Rows.intercept(self.prior, slopes), Rows.intercept(self.guide, slopes)
        return self._rows(name, prior, guide, whitener, (None, response), slice(1))

    def sampler(self, *, guide_is_exact: bool = False) -> dict[str, Any]:
        """Give settings for NUTS, which has less to learn where the guide is close."""
        if guide_is_exact and len(self.guide.scale) >= _MANY_RESPONSES:
            # On a standard normal of many dimensions, longer steps halve the work for each draw.
            return {"tune": 120, "target_accept": 0.6}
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
    weights: Tensor | None = None,
    sd: Tensor | None = None,
    gaps: bool = False,
) -> Tensor:
    """Add the likelihood of a vector or matrix of responses, with one value for each date.

    With normal errors the sum comes from cross-products, so a gradient takes no longer for more
    dates. They are taken about the fixed coefficients `near`, which keeps their digits.

    Each date's log density is multiplied by its entry of `weights`, and its errors by that of `sd`.
    With `gaps`, NaN in `observed` is integrated out.
    """
    single = observed.ndim == 1
    optional = {key: x for key, x in {"weights": weights, "sd": sd}.items() if x is not None}

    def logp(value: Tensor, X: Tensor, B: Tensor, W: Tensor, near: Tensor, *rest: Tensor) -> Tensor:
        by_date, shape = _split(optional, rest)
        Y = value[:, None] if single else value
        dates, series = Y.shape
        if gaps:
            missing = pt.isnan(Y)
            squares, log_dets, _ = complete(W.T @ W, pt.switch(missing, 0, Y) - X @ B, missing)
            series, spread = series - missing.sum(axis=1), log_dets / 2 - log_det(W)
        else:
            squares, spread = pt.sum(((Y - X @ B) @ W.T) ** 2, axis=1), -log_det(W)
        if "sd" in by_date:
            squares, spread = squares / by_date["sd"] ** 2, spread + series * pt.log(by_date["sd"])
        each = law.joint_log_density(Terms(), squares, series, *shape) - spread
        if "weights" in by_date:
            each, dates = each * by_date["weights"], by_date["weights"].sum()
        if gaps or "sd" in by_date or (by_date and not isinstance(law, Normal)):
            return each
        if isinstance(law, Normal):
            E, shift = Y - X @ near, (B - near) @ W.T
            if by_date:
                X, E = (part * pt.sqrt(by_date["weights"])[:, None] for part in (X, E))
            squares = quadratic_trace(W, E.T @ E)
            squares += pt.sum(((X.T @ X) @ shift - 2 * (X.T @ E) @ W.T) * shift)
        total = law.joint_log_density(Terms(dates), squares, series, *shape) + dates * log_det(W)
        return remember(each, SUM, total)

    parameters = [X, B, whitener, setting(near), *optional.values(), *shape]
    draw = Recipe(_draw_responses, (law, tuple(optional), single))
    return declare(
        name, law.label, parameters, logp=logp, draw=draw, dims=dims, observed=observed, shown=3
    )


def _draw_responses(
    law: Elliptical, optional: tuple[str, ...], single: bool, *parameters: Tensor
) -> Tensor:
    X, B, W, _, *rest = parameters
    by_date, shape = _split(optional, rest)
    errors = colour(law.random_vectors((X.shape[0], W.shape[0]), *shape), W)
    Y = X @ B + (errors * by_date["sd"][:, None] if "sd" in by_date else errors)
    return Y[:, 0] if single else Y


def _split(
    optional: Collection[str], rest: Sequence[Tensor]
) -> tuple[dict[str, Tensor], Sequence[Tensor]]:
    """Part what differs by date from the law's shape parameters."""
    return dict(zip(optional, rest, strict=False)), rest[len(optional) :]


def data_with_gaps(name: str, table: pd.DataFrame, *dims: str) -> Tensor:
    """Add data that keeps NaN in its gaps, which `pm.Data` would refuse."""
    variable = data(name, table.fillna(0), *dims)
    variable.set_value(np.array(table, dtype=float, order="C"))
    return variable


def expected_responses(fit: Fitted, X: np.ndarray) -> np.ndarray:
    """Give intercept + X beta, as draws by rows by responses."""
    intercept = fit.draws["intercept"].reshape(fit.size, 1, -1)
    limits.require_memory(
        _COPIES_OF_RESPONSES * intercept.size * len(X),
        f"Predicting {len(X):,} rows from {fit.size:,} draws",
        "pass fewer rows at a time",
    )
    return intercept + X @ fit.draws["beta"].reshape(fit.size, X.shape[1], -1)


def draw_errors(fit: Fitted, cov: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Give `count` errors for each draw of the covariance, as draws by count by assets."""
    law, (draws, assets, _) = ELLIPTICAL[fit.options["errors"]], cov.shape
    # As `law.random_vectors`, whose graph would make a small forecast's draws several times slower.
    errors = rng.standard_normal((draws, count, assets))
    if shape := law.shape_draws(fit.draws, axes=2):
        errors *= sample(law.factor((draws, count, 1), *shape), rng)
    step = max(1, _NUMBERS_AT_ONCE // assets**2)
    for block in (slice(first, first + step) for first in range(0, draws, step)):
        errors[block] = errors[block] @ np.linalg.cholesky(cov[block]).mT
    return errors


def simulate_independent(
    fit: Fitted, ahead: Ahead, means: np.ndarray, cov: np.ndarray
) -> Simulation:
    """Simulate returns that are independent over time.

    `means` is draws by periods (or by one) by assets, and `cov` is draws by assets by assets.
    """
    (draws, assets, _), horizon = cov.shape, ahead.horizon
    shocks = draw_errors(fit, cov, ahead.repeats * horizon, ahead.rng)
    means = np.broadcast_to(means, (draws, horizon, assets))
    paths = shocks.reshape(draws, ahead.repeats, horizon, assets).swapaxes(0, 1) + means
    missing = ELLIPTICAL[fit.options["errors"]].missing(fit.draws)
    total = cov if horizon == 1 else horizon * cov
    return Simulation(paths, means.sum(axis=1), total, missing=missing)


def _require_positive_definite(name: str, matrix: np.ndarray) -> None:
    if not np.allclose(matrix, matrix.T, rtol=1e-8, atol=0) or np.linalg.eigvalsh(matrix)[0] <= 0:
        raise InputError(f"The fixed value of {name!r} must be positive (definite, if a matrix).")
