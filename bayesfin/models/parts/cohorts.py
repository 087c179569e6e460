"""A covariance matrix whose prior is a chain of regressions, one for each cohort of assets.

Its density and its transform work on the whitener of the matrix with the assets in the chain's
order, whose rows are those regressions.
"""

from collections.abc import Sequence

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import linalg

from bayesfin.kernels.shortcuts import recall, remember
from bayesfin.kernels.triangular import lower_inverse, quadratic_trace
from bayesfin.kernels.variables import Recipe
from bayesfin.models.parts.building import Tensor, declare, setting
from bayesfin.models.parts.conjugate import Bartlett, draw_bartlett
from bayesfin.priors.histories import Chain

_SORTED_WHITENER = "sorted whitener"


def chained_covariance(name: str, prior: Chain, guide: Chain, dims: Sequence[str]) -> Tensor:
    """Declare a generalised inverse-Wishart matrix (Brown, Le and Zidek 1994)."""
    size, (scale, slopes, precisions) = len(prior.order), prior.matrices()
    starts, stops = (
        prior.by_asset(x) for x in zip(*((s.start, s.stop) for s in prior.slices), strict=True)
    )
    df, guide_df = (
        x.by_asset([link.df for link in x.links]) + size - stops for x in (prior, guide)
    )
    guide_whitener = linalg.inv(
        np.linalg.cholesky(guide.mean_cov[np.ix_(prior.order, prior.order)])
    )
    guide_whitener /= np.sqrt(guide_df - size + np.arange(1, size + 1) + starts)[:, None]
    constant = sum(link.log_constant() for link in prior.links)
    guides = guide_df + starts, np.tril(guide_whitener)
    parameters = df, scale, *guides, prior.order, slopes, precisions, constant
    return declare(
        name,
        "GeneralisedInverseWishart",
        [*map(setting, parameters)],
        logp=_logp,
        draw=Recipe(_draw, ()),
        start=_start,
        transform=_SortedBartlett(),
        dims=dims,
        shown=2,
    )


def _logp(value: Tensor, df: Tensor, scale: Tensor, *rest: Tensor) -> Tensor:
    order, slopes, precisions, constant = rest[2:]
    W = recall(value, _SORTED_WHITENER, lower_inverse(pt.linalg.cholesky(_sorted(value, order))))
    own = W * pt.eq(precisions, 0)
    squares = quadratic_trace(own, scale) + pt.sum(precisions * (W + own @ slopes) ** 2)
    return constant + (df + df.shape[0] + 1) @ pt.log(pt.diagonal(W)) - squares / 2


def _draw(df: Tensor, scale: Tensor, *rest: Tensor) -> Tensor:
    order, slopes, precisions, _ = rest[2:]
    within = pt.eq(precisions, 0)
    own = (draw_bartlett(df, df.shape[0]) * within) @ lower_inverse(pt.linalg.cholesky(scale))
    noise = pm.Normal.dist(size=scale.shape) * (1 - within) / pt.sqrt(precisions + within)
    return _unsorted(own - own @ slopes + noise, order)


def _start(df: Tensor, scale: Tensor, *rest: Tensor) -> Tensor:
    size = df.shape[0]
    return _SortedBartlett().from_free(pt.zeros(size * (size + 1) // 2), df, scale, *rest)


class _SortedBartlett(Bartlett):
    def to_free(self, cov: Tensor, *parameters: Tensor) -> Tensor:
        return super().to_free(_sorted(cov, parameters[4]), *parameters)

    def from_free(self, free: Tensor, *parameters: Tensor) -> Tensor:
        W = self.whitener(free, *parameters)
        return remember(_unsorted(W, parameters[4]), _SORTED_WHITENER, W)


def _sorted(cov: Tensor, order: Tensor) -> Tensor:
    return cov[order.astype("int64")][:, order.astype("int64")]


def _unsorted(whitener: Tensor, order: Tensor) -> Tensor:
    root = lower_inverse(whitener)[pt.argsort(order)]
    return root @ root.T
