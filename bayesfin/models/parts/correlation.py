"""A correlation matrix with an LKJ prior, sampled around the data's own."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy.special import betaln

from bayesfin.errors import InputError
from bayesfin.kernels.correlation import correlation_matrix
from bayesfin.kernels.graphs import evaluate
from bayesfin.kernels.shortcuts import recall, remember
from bayesfin.models.parts.building import Reparameterisation, Tensor, declare, setting
from bayesfin.models.parts.priors import Priors

_LOG_DET = "log determinant"


def declare_correlation(
    priors: Priors, name: str, guess: np.ndarray, count: float, dims: tuple[str, str]
) -> Tensor:
    """Add a correlation matrix whose posterior is like that of `count` dates around `guess`.

    The prior is LKJ(1), the uniform one, unless the user gives an `LKJCorr` or a fixed matrix.
    """
    if not priors.is_sampled(name):
        given = priors.declare(name, dims=dims)
        if given.owner is None:
            _require_correlations(name, given.get_value())
        return given
    eta = _concentration(name, priors.distribution(name, None, dims)) if name in priors else 1.0
    size, centre = len(guess), np.linalg.cholesky(guess)
    # Of the linear map from the sampler's numbers to the factor's rows over their last entries.
    constant = -np.log(count) * size * (size - 1) / 4
    return declare(
        name,
        "LKJ",
        [setting(x) for x in (eta, _log_normaliser(eta, size), centre, count**-0.5, constant)],
        logp=_log_density,
        draw=_draw,
        start=lambda eta, normaliser, centre, *_: centre @ centre.T,
        transform=_AroundCentre(),
        dims=dims,
    )


def _concentration(name: str, prior: Tensor) -> float:
    if not isinstance(prior.owner.op, pm.LKJCorr.rv_type):
        raise InputError(
            f"The prior for {name!r} must be pm.LKJCorr.dist(n=, eta=) or a fixed matrix."
        )
    return float(evaluate([prior.owner.inputs[3]])[0])


def _require_correlations(name: str, matrix: np.ndarray) -> None:
    shaped = np.allclose(matrix, matrix.T) and np.allclose(np.diag(matrix), 1)
    if not shaped or np.linalg.eigvalsh(matrix)[0] <= 0:
        raise InputError(
            f"The fixed value of {name!r} must be a correlation matrix: symmetric, positive "
            "definite, and with ones on its diagonal."
        )


def _log_normaliser(eta: float, size: int) -> float:
    """Each partial correlation of a vine is a symmetric beta variable on (-1, 1)."""
    counts = np.arange(1, size)
    shapes = eta + (counts - 1) / 2
    return float(counts @ ((2 * shapes - 1) * np.log(2) + betaln(shapes, shapes)))


def _log_density(value: Tensor, eta: Tensor, normaliser: Tensor, *_: Tensor) -> Tensor:
    diagonal = pt.diagonal(pt.linalg.cholesky(value))
    computed = pt.switch(pt.allclose(pt.diagonal(value), 1), 2 * pt.log(diagonal).sum(), np.nan)
    return (eta - 1) * recall(value, _LOG_DET, computed) - normaliser


def _draw(eta: Tensor, normaliser: Tensor, centre: Tensor, *_: Tensor) -> Tensor:
    """The correlations of a Wishart matrix, from Bartlett's factor."""
    size = centre.shape[0]
    squares = pm.Gamma.dist(eta + (size - 1 - pt.arange(size)) / 2, 0.5)
    factor = pt.tril(pm.Normal.dist(size=(size, size)), -1) + pt.diag(pt.sqrt(squares))
    factor /= pt.sqrt(pt.sum(factor**2, axis=1, keepdims=True))
    return factor @ factor.T


class _AroundCentre(Reparameterisation):
    """The parameters are eta, the normaliser, the centre, the scale and the Jacobian's constant."""

    def to_free(self, matrix: Tensor, *parameters: Tensor) -> Tensor:
        centre, scale = parameters[2:4]
        factor = pt.linalg.cholesky(matrix)
        factor *= (pt.diagonal(centre) / pt.diagonal(factor))[:, None]
        mixer = pt.linalg.solve_triangular(centre, factor, lower=True)
        return mixer[pt.tri(centre.shape[0], k=-1).nonzero()] / scale

    def from_free(self, free: Tensor, *parameters: Tensor) -> Tensor:
        matrix, log_det, _ = correlation_matrix(free * parameters[3], parameters[2])
        return remember(matrix, _LOG_DET, log_det)

    def log_jacobian(self, free: Tensor, *parameters: Tensor) -> Tensor:
        centre, scale, constant = parameters[2:]
        return (centre.shape[0] + 1) / 2 * correlation_matrix(free * scale, centre)[1] + constant
