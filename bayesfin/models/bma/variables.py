"""Inclusion indicators, and slopes whose g-prior depends on them."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import _support_point
from pytensor.tensor.random.basic import BernoulliRV

from bayesfin.kernels.subsets import COLLINEAR
from bayesfin.kernels.triangular import log_det
from bayesfin.models.bma.space import Space
from bayesfin.models.parts.building import Reparameterisation, Tensor, declare, setting


class _Indicator(BernoulliRV):
    """A Bernoulli variable whose chains start with it off, as the full subset may be collinear."""


@_support_point.register(_Indicator)
def _start_off(op: _Indicator, rv: Tensor, rng: Tensor, size: Tensor, p: Tensor) -> Tensor:
    return pt.zeros_like(rv) + (p >= 1)


class Indicators(pm.Bernoulli):
    """Whether each regressor is in the model."""

    rv_op = _Indicator()


def g_prior_slopes(name: str, space: Space, held: Tensor, sigma: Tensor, dim: str) -> Tensor:
    """Declare slopes: the g-prior for those that are held, and each other one as if held alone.

    The others never reach the likelihood, so their prior changes no result.
    """

    def logp(
        value: Tensor, held: Tensor, unit: Tensor, gram: Tensor, g: Tensor, _: Tensor
    ) -> Tensor:
        root = _root(held, gram, 1 / g, 1 / g)
        white = (value / unit) @ root
        density = log_det(root) - pt.sum(pt.log(unit) + (white**2 + np.log(2 * np.pi)) / 2)
        return pt.switch(pt.all(pt.diagonal(root) ** 2 * g > COLLINEAR), density, -np.inf)

    def draw(held: Tensor, unit: Tensor, gram: Tensor, g: Tensor, _: Tensor) -> Tensor:
        return unit * _solve(_root(held, gram, 1 / g, 1 / g).T, pm.Normal.dist(size=held.shape))

    unit = sigma / setting(space.lengths[:-1])
    pull = setting(space.gram[:-1, -1] * space.lengths[-1]) / sigma
    return declare(
        name,
        "GPrior",
        [held * 1.0, unit, setting(space.gram[:-1, :-1]), setting(space.g), pull],
        logp=logp,
        draw=draw,
        start=lambda held, *_: pt.zeros_like(held),
        transform=_GivenSubset(),
        dims=(dim,),
    )


class _GivenSubset(Reparameterisation):
    """Standardise slopes by their posterior given the subset and sigma.

    A Gibbs step on an indicator holds the standardised values fixed, so the slopes move with it,
    and it mixes as if they were summed out.
    """

    def to_free(self, value: Tensor, *parameters: Tensor) -> Tensor:
        root, shift = self._posterior(*parameters)
        return (value / parameters[1]) @ root - shift

    def from_free(self, free: Tensor, *parameters: Tensor) -> Tensor:
        root, shift = self._posterior(*parameters)
        return parameters[1] * _solve(root.T, free + shift)

    def log_jacobian(self, free: Tensor, *parameters: Tensor) -> Tensor:
        return pt.log(parameters[1]).sum() - log_det(self._posterior(*parameters)[0])

    @staticmethod
    def _posterior(*parameters: Tensor) -> tuple[Tensor, Tensor]:
        held, _, gram, g, pull = parameters
        root = _root(held, gram, 1 + 1 / g, 1 / g)
        return root, pt.linalg.solve_triangular(root, held * pull, lower=True)


def _root(held: Tensor, gram: Tensor, of_held: Tensor, of_others: Tensor) -> Tensor:
    # The ridge keeps the factor of a collinear subset finite, so that its density is -inf, not NaN.
    diagonal = of_others * (1 - held) + of_held * held * COLLINEAR / 1000
    return pt.linalg.cholesky(of_held * pt.outer(held, held) * gram + pt.diag(diagonal))


def _solve(upper: Tensor, vector: Tensor) -> Tensor:
    return pt.linalg.solve_triangular(upper, vector, lower=False)
