"""Azzalini's skew-normal and skew-t laws for several series, stated by their mean and covariance.

An error is a normal vector plus a `tilt` times one half-normal number, all times the base law's
common factor, less its mean. Unlike a law skewed axis by axis, it does not depend on the order of
the series, and every portfolio and every subset of them has a law of the same kind.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesfin.kernels.gaps import Complete, complete
from bayesfin.kernels.graphs import evaluate
from bayesfin.kernels.student import NORMAL_DF, StudentLogCdf, student_log_cdf
from bayesfin.kernels.triangular import log_det
from bayesfin.models.fitted import Ahead, Fitted, Simulation
from bayesfin.models.parts.building import Tensor, declare, setting
from bayesfin.models.parts.conjugate import colour
from bayesfin.models.parts.errors import Elliptical, Normal, StudentT, Terms, by_date, sample
from bayesfin.models.parts.linear import simulate_independent
from bayesfin.models.parts.priors import Priors

_COMMON_SD, _OWN_SCALE, _OWN_DF = 3.0, 2.0, 4.0


@dataclass(frozen=True)
class Skewed:
    """The skewed form of an elliptical law."""

    base: Elliptical

    @property
    def names(self) -> tuple[str, ...]:
        """The shape parameters."""
        return ("skew", *self.base.names)

    def observe(
        self,
        name: str,
        observed: Tensor,
        dims: Sequence[str],
        priors: Priors,
        *,
        mean: Tensor,
        cov: Tensor,
        whitener: Tensor,
        weights: Tensor | None,
        gaps: bool,
    ) -> Tensor:
        """Add the shape parameters and the likelihood, with one value for each date.

        `weights` and `gaps` are as in `linear.observe`.
        """
        skew = _declare_skew(priors, dims[1])
        shape = self.base.declare(priors)
        tilt, _, room = self._tilt(cov, skew, *shape)
        own = tilt / pt.sqrt(pt.diagonal(cov) - room * tilt**2)
        pm.Deterministic("marginal_skew", own, dims=dims[1])

        def logp(value: Tensor, mean: Tensor, cov: Tensor, W: Tensor, *rest: Tensor) -> Tensor:
            skew, by_weight, *shape = rest
            tilt = self._tilt(cov, skew, *shape)[0]
            forms = (_forms_with_gaps if gaps else _forms)(value, mean, tilt, W)
            if gaps or weights is not None:
                return self._log_density(Terms(), forms, *shape) * by_weight
            return by_date(lambda add: self._log_density(add, forms, *shape), value.shape[0])

        def draw(mean: Tensor, cov: Tensor, W: Tensor, *rest: Tensor) -> Tensor:
            skew, by_weight, *shape = rest
            normal = colour(pm.Normal.dist(size=(by_weight.shape[0], W.shape[0])), W)
            return mean + self._from_normal(normal, cov, skew, *shape)

        by_weight = pt.ones(observed.shape[:1]) if weights is None else weights
        parameters = [mean, cov, whitener, skew, by_weight, *shape]
        label = f"Skew{self.base.label}"
        return declare(name, label, parameters, logp=logp, draw=draw, dims=dims, observed=observed)

    def simulate(self, fit: Fitted, ahead: Ahead, mean: np.ndarray, cov: np.ndarray) -> Simulation:
        """Simulate independent returns, with a `mean` and a `cov` for each draw."""
        as_normal = replace(fit, options={"errors": "normal"})
        normal = simulate_independent(as_normal, ahead, mean[:, None], cov)
        errors = self._from_normal(
            pt.as_tensor(normal.paths - mean[:, None]),
            pt.as_tensor(cov[:, None]),
            pt.as_tensor(fit.draws["skew"][:, None]),
            *self.base.shape_draws(fit.draws, axes=2),
        )
        paths = mean[:, None] + sample(errors, ahead.rng)
        return replace(normal, paths=paths, missing=self.base.missing(fit.draws))

    def log_likelihood(self, fit: Fitted) -> np.ndarray:
        """Give each date's log density for each draw of `mu` and `cov`, compiling no graph."""
        Y, blocks = fit.returns.to_numpy(), []
        missing, zeroed = np.isnan(Y) * 1.0, np.nan_to_num(Y)

        def run(precision: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, ...]:
            return Complete.function(precision, rows, missing)

        for block in fit.in_blocks(10 * len(Y) + Y.shape[1] ** 2):
            mu, cov, skew = (block.draws[name] for name in ("mu", "cov", "skew"))
            shape = self.base.shape_draws(block.draws, axes=1)
            (tilts,) = evaluate(self._tilt(pt.as_tensor(cov), pt.as_tensor(skew), *shape)[:1])
            parts = [
                _polarised(partial(run, precision), zeroed - mean, tilt + 0 * zeroed)
                for precision, mean, tilt in zip(np.linalg.inv(cov), mu, tilts, strict=True)
            ]
            squares, product, length, hidden = map(pt.as_tensor, np.swapaxes(parts, 0, 1))
            spread = hidden + np.linalg.slogdet(cov)[1][:, None] / 2
            forms = _Forms(squares, product, length, spread, (1 - missing).sum(axis=1))
            total, leans, dfs = evaluate(self._factors(Terms(), forms, *shape))
            for row, lean, df in zip(total, leans, dfs + 0 * leans, strict=True):
                row += StudentLogCdf.function(lean, df)[0]
            blocks.append(total)
        return np.concatenate(blocks)

    def _tilt(self, cov: Tensor, skew: Tensor, *shape: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Give the tilt; the inverse covariance times it; and the variance of what it multiplies.

        The tilt's share of the covariance must leave some over, and does so for any `skew`.
        """
        room = 1 - self.base.mean_absolute(*shape) ** 2
        slant = skew / pt.sqrt(pt.diagonal(cov, axis1=-2, axis2=-1))
        along = pt.matvec(cov, slant)
        damping = pt.sqrt(1 + room * pt.sum(slant * along, axis=-1, keepdims=True))
        return along / damping, slant / damping, room

    def _from_normal(self, normal: Tensor, cov: Tensor, skew: Tensor, *shape: Tensor) -> Tensor:
        """Give a graph of errors, from normal ones with the same covariance along the last axis."""
        tilt, dual, room = self._tilt(cov, skew, *shape)
        size = (*tuple(normal.shape)[:-1], 1)
        left = pt.sqrt(1 - room * pt.sum(tilt * dual, axis=-1, keepdims=True))
        replaced = room / (1 + left) * pt.sum(normal * dual, axis=-1, keepdims=True)
        skewed = normal + tilt * (abs(pm.Normal.dist(size=size)) - replaced)
        return skewed * self.base.factor(size, *shape) - tilt * self.base.mean_absolute(*shape)

    def _log_density(self, add: Terms, forms: "_Forms", *shape: Tensor) -> Tensor:
        symmetric, lean, df = self._factors(add, forms, *shape)
        return symmetric + add.each(student_log_cdf(lean, pt.atleast_1d(df))[0])

    def _factors(self, add: Terms, forms: "_Forms", *shape: Tensor) -> list[Tensor]:
        """Give the log density but for the term log T(lean; df); then lean and df."""
        shift, product, length = self.base.mean_absolute(*shape), forms.product, forms.length
        stretch = 1 + shift**2 * length
        squares = forms.squares + shift / stretch * (2 * product + shift * (length - product**2))
        lean = (product + shift * length) / pt.sqrt(stretch * (stretch - length))
        df = NORMAL_DF
        if shape:
            df = shape[0] + forms.series
            lean *= pt.sqrt(df / (shape[0] - 2 + squares))
        symmetric = self.base.joint_log_density(add, squares, forms.series, *shape)
        spread = add.constant(pt.log(stretch / 4) / 2 + forms.log_spread)
        return [symmetric - spread, lean, pt.as_tensor(df)]


def _declare_skew(priors: Priors, series: str) -> Tensor:
    """Add `skew`. By default the series share it, and one goes its own way only on evidence.

    Among the many long-short portfolios, some look skewed by chance or by an outlier. A prior that
    is as open to those as to the market makes a mode of each.
    """
    count = len(pm.modelcontext(None).coords[series])
    share, default = setting(1 / count), None
    if "skew" not in priors:
        common = pm.Normal("common_skew", 0, _COMMON_SD)
        default = pm.StudentT.dist(_OWN_DF, mu=common * share, sigma=_OWN_SCALE * share)
    return priors.declare("skew", default, start=0.0, scale=_OWN_SCALE * share, dims=[series])


@dataclass(frozen=True)
class _Forms:
    """Each date's error e and the tilt t, as e'Pe, t'Pe and t'Pt in the inverse covariance P.

    `log_spread` is half the log determinant of the covariance, of so many `series`.
    """

    squares: Tensor
    product: Tensor
    length: Tensor
    log_spread: Tensor
    series: Tensor


def _forms(value: Tensor, mean: Tensor, tilt: Tensor, W: Tensor) -> _Forms:
    white, white_tilt = (value - mean) @ W.T, W @ tilt
    squares, length = pt.sum(white**2, axis=1), pt.sum(white_tilt**2)
    return _Forms(squares, white @ white_tilt, length, -log_det(W), value.shape[1])


def _forms_with_gaps(value: Tensor, mean: Tensor, tilt: Tensor, W: Tensor) -> _Forms:
    missing, precision = pt.isnan(value), W.T @ W
    errors, tilts = pt.switch(missing, 0, value) - mean, pt.broadcast_to(tilt, value.shape)
    squares, product, length, hidden = _polarised(
        lambda rows: complete(precision, rows, missing), errors, tilts
    )
    series = value.shape[1] - missing.sum(axis=1)
    return _Forms(squares, product, length, hidden - log_det(W), series)


def _polarised(
    complete: Callable[[Tensor], Sequence[Tensor]], errors: Tensor, tilts: Tensor
) -> list[Tensor]:
    """Give the three forms over each date's present series, and what gaps add to the log spread."""
    squares, log_dets, _ = complete(errors)
    length, both = complete(tilts)[0], complete(errors + tilts)[0]
    return [squares, (both - squares - length) / 2, length, log_dets / 2]


SKEWED = {"skew_normal": Skewed(Normal()), "skew_t": Skewed(StudentT())}
