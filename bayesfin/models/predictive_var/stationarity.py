"""The restriction of a vector autoregression to coefficients under which shocks die out."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.transforms import Transform

from bayesfin.errors import InputError
from bayesfin.kernels.spectral import spectral_radius
from bayesfin.models.parts.building import Tensor

type Draw = Callable[[int, np.random.Generator], tuple[np.ndarray, np.ndarray]]

_LEAST_SHARE = 0.01
_LEAST_TRIES = 1000
_TRIAL_DRAWS, _LEAST_TRIAL_SHARE = 50, 0.1
# Near a unit root, the largest root has a posterior sd of a few over the dates. Damping over a
# narrower range than that leaves the rest of the posterior straight.
_SHARPNESS_PER_DATE = 2.0
# A fully damped root is 1 give or take rounding, which must not count as a wall.
_LIMIT = 1 + 1e-9


def log_indicator(coef: Tensor, lags: int, sources: int) -> Tensor:
    """Give 0 for stationary coefficients, and minus infinity for explosive ones."""
    return pt.where(_largest_root(coef, lags, sources) < _LIMIT, 0.0, -np.inf)


def keep_inside(coef: Tensor, lags: int, sources: int, dates: int) -> None:
    """Let NUTS never meet the wall of `log_indicator`. `coef` must be free to take any value."""
    transforms = pm.modelcontext(None).rvs_to_transforms
    transforms[coef] = _Damped(transforms[coef], lags, sources, _sharpness(dates))


def _sharpness(dates: int) -> float:
    # Rounded to a power of four, so that samples of a similar length share their compiled code.
    return 4.0 ** round(np.log2(_SHARPNESS_PER_DATE * dates) / 2)


def _largest_root(coef: Tensor, lags: int, sources: int) -> Tensor:
    shift = pt.eye(lags * sources, (lags - 1) * sources)
    return spectral_radius(pt.concatenate([coef[:, -sources:], shift], axis=1))


class _Damped(Transform):
    """Follows an `inner` transform by one that draws every root inside the unit circle.

    Scaling lag l by s^l scales the roots by s. With r the largest root and m the `sharpness`,
    s = (1 + r^m)^(-1/m), which is 1 until r is near 1.
    """

    def __init__(self, inner: Transform, lags: int, sources: int, sharpness: float) -> None:
        self.inner, self.lags, self.sources, self.sharpness = inner, lags, sources, sharpness
        self.name = inner.name

    def forward(self, value: Tensor, *inputs: Any) -> Tensor:
        # An explosive start has no preimage, and is taken to one just inside the circle.
        power = self._log_power(value)
        inside = pt.where(power < 0, power, np.log(0.5))
        return self.inner.forward(
            self._scaled(value, inside - power - pt.log1mexp(inside)), *inputs
        )

    def backward(self, value: Tensor, *inputs: Any) -> Tensor:
        coef = self.inner.backward(value, *inputs)
        return self._scaled(coef, -pt.softplus(self._log_power(coef)))

    def log_jac_det(self, value: Tensor, *inputs: Any) -> Tensor:
        damping = pt.softplus(self._log_power(self.inner.backward(value, *inputs)))
        degree = self.sources**2 * self.lags * (self.lags + 1) / 2
        return self.inner.log_jac_det(value, *inputs) - (1 + degree / self.sharpness) * damping

    def _log_power(self, coef: Tensor) -> Tensor:
        return self.sharpness * pt.log(_largest_root(coef, self.lags, self.sources))

    def _scaled(self, coef: Tensor, log_power: Tensor) -> Tensor:
        lag = np.repeat(np.arange(1.0, self.lags + 1), self.sources)[:, None]
        block = coef[:, -self.sources :]
        return block.set(block * pt.exp(lag * log_power / self.sharpness))


def is_stationary(coef: np.ndarray, lags: int) -> np.ndarray:
    """Tell, for draws by regressors by equations, where all roots are inside the unit circle."""
    draws, order, _ = coef.shape
    sources = order // lags
    shift = np.broadcast_to(np.eye(order, order - sources), (draws, order, order - sources))
    companion = np.concatenate([coef[..., -sources:], shift], axis=-1)
    return np.abs(np.linalg.eigvals(companion)).max(axis=-1) < 1


def is_plausible(draw: Draw, lags: int) -> bool:
    """Tell whether a fair part of an unrestricted posterior is stationary."""
    B, _ = draw(_TRIAL_DRAWS, np.random.default_rng(0))  # the same data give the same model
    return bool(is_stationary(B[:, 1:], lags).mean() >= _LEAST_TRIAL_SHARE)


def stationary_draws(
    draw: Draw, lags: int, size: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Draw from the restricted posterior, by leaving out the draws that explode."""
    batches, kept, tried = [], 0, 0
    while kept < size:
        B, cov = draw(max(size - kept, _TRIAL_DRAWS), rng)
        stable = is_stationary(B[:, 1:], lags)
        batches.append((B[stable], cov[stable]))
        kept, tried = kept + stable.sum(), tried + len(stable)
        if tried >= _LEAST_TRIES and kept < _LEAST_SHARE * tried:
            raise InputError(
                f"Only {kept / tried:.1%} of the posterior is stationary, so the data contradict "
                "stationary=True; take differences of a trending predictor, or leave it out."
            )
    B, cov = (np.concatenate(parts)[:size] for parts in zip(*batches, strict=True))
    return B, cov
