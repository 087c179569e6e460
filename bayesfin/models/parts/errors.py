"""Laws for errors with mean zero and variance one, so that a variance parameter is a variance."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesfin.kernels.graphs import evaluate
from bayesfin.kernels.shortcuts import SUM, remember
from bayesfin.kernels.sum_log import sum_log
from bayesfin.labels import require_choice
from bayesfin.models.parts.building import Tensor
from bayesfin.models.parts.priors import Priors

_LOG_2PI = np.log(2 * np.pi)


@dataclass(frozen=True)
class Terms:
    """The pieces of a log density: one value for each date, or the sum over `count` dates."""

    count: Tensor | None = None

    def constant(self, x: Tensor) -> Tensor:
        """A piece that is the same on every date."""
        return x if self.count is None else self.count * x

    def each(self, x: Tensor) -> Tensor:
        """A piece that differs by date."""
        return x if self.count is None else x.sum()

    def log(self, x: Tensor) -> Tensor:
        """The logarithm of a piece that differs by date."""
        return pt.log(x) if self.count is None else sum_log(x)


def by_date(log_density: Callable[[Terms], Tensor], count: Tensor) -> Tensor:
    """Give a log density for each date, whose sum takes the quick route."""
    return remember(log_density(Terms()), SUM, log_density(Terms(count)))


class ErrorLaw:
    """A law of standardised errors z. Methods take its shape parameters last, as in `names`."""

    label: str
    names: tuple[str, ...] = ()

    def declare(self, priors: Priors) -> list[Tensor]:
        """Add the shape parameters to the model."""
        return []

    def log_density(self, add: Terms, e: Tensor, variance: Tensor, *shape: Tensor) -> Tensor:
        """Give the log density of residuals `e` with this variance."""
        raise NotImplementedError

    def random(self, size: Any, *shape: Tensor) -> Tensor:
        """Give a graph of independent draws."""
        raise NotImplementedError

    def mean_absolute(self, *shape: Tensor) -> Tensor:
        """Give E|z|, half of which comes from each side, as the mean is zero."""
        raise NotImplementedError

    def downside_variance(self, *shape: Tensor) -> Tensor:
        """Give E[z^2; z < 0]."""
        return pt.as_tensor(np.float64(0.5))

    def missing(self, draws: Mapping[str, np.ndarray]) -> dict[str, str]:
        """Say which moments do not exist under these draws, as `Simulation` takes it."""
        return {}

    def shape_draws(self, draws: Mapping[str, np.ndarray], axes: int = 0) -> list[Tensor]:
        """Give the posterior draws of the shape parameters, followed by `axes` axes of length 1."""
        return [pt.as_tensor(draws[name].reshape(-1, *[1] * axes)) for name in self.names]


class Elliptical(ErrorLaw):
    """A law that also serves several series: a normal vector times one common factor."""

    def joint_log_density(
        self, add: Terms, squares: Tensor, series: Tensor, *shape: Tensor
    ) -> Tensor:
        """Give the log density of an uncorrelated vector from its sum of squares."""
        raise NotImplementedError

    def factor(self, size: Any, *shape: Tensor) -> Tensor:
        """Give a graph of draws of the common factor."""
        raise NotImplementedError

    def log_density(self, add: Terms, e: Tensor, variance: Tensor, *shape: Tensor) -> Tensor:
        return self.joint_log_density(add, e**2 / variance, 1, *shape) - add.log(variance) / 2

    def random(self, size: Any, *shape: Tensor) -> Tensor:
        return pm.Normal.dist(size=size) * self.factor(size, *shape)

    def random_vectors(self, size: Sequence[Any], *shape: Tensor) -> Tensor:
        """Give a graph of uncorrelated vectors along the last axis."""
        return pm.Normal.dist(size=tuple(size)) * self.factor((*size[:-1], 1), *shape)


class Normal(Elliptical):
    """Normal errors."""

    label = "Normal"

    def joint_log_density(
        self, add: Terms, squares: Tensor, series: Tensor, *shape: Tensor
    ) -> Tensor:
        return -(add.constant(series * _LOG_2PI) + add.each(squares)) / 2

    def factor(self, size: Any, *shape: Tensor) -> Tensor:
        return 1

    def mean_absolute(self, *shape: Tensor) -> Tensor:
        return pt.as_tensor(np.sqrt(2 / np.pi))


class StudentT(Elliptical):
    """Student-t errors with `nu` > 2 degrees of freedom."""

    label = "StudentT"
    names = ("nu",)

    def declare(self, priors: Priors, dims: Sequence[str] = ()) -> list[Tensor]:
        # An exponential cut at 2 is 2 plus that exponential.
        return [priors.declare("nu", pm.Exponential.dist(0.1), lower=2.0, start=8.0, dims=dims)]

    def joint_log_density(
        self, add: Terms, squares: Tensor, series: Tensor, *shape: Tensor
    ) -> Tensor:
        (nu,) = shape
        constant = _t_constant(nu, series)
        return add.constant(constant) - (nu + series) / 2 * add.log(1 + squares * (1 / (nu - 2)))

    def factor(self, size: Any, *shape: Tensor) -> Tensor:
        (nu,) = shape
        return pt.sqrt((nu - 2) / pm.Gamma.dist(nu / 2, 0.5, size=size))

    def mean_absolute(self, *shape: Tensor) -> Tensor:
        return _t_mean_absolute(shape[0])

    def missing(self, draws: Mapping[str, np.ndarray]) -> dict[str, str]:
        share = np.mean(draws["nu"] <= 3)
        reason = f"nu is 3 or less in {share:.2%} of the draws; give it a prior above 3"
        return {"coskewness": reason} if share else {}


class SkewT(ErrorLaw):
    """Hansen's (1994) skewed t. A negative `skew`, within (-1, 1), makes the left tail longer."""

    label = "SkewT"
    names = ("nu", "skew")

    def declare(self, priors: Priors) -> list[Tensor]:
        skew = priors.declare("skew", pm.Normal.dist(0, 0.3), lower=-1.0, upper=1.0, start=0.0)
        return [*StudentT().declare(priors), skew]

    def missing(self, draws: Mapping[str, np.ndarray]) -> dict[str, str]:
        return StudentT().missing(draws)

    def log_density(self, add: Terms, e: Tensor, variance: Tensor, *shape: Tensor) -> Tensor:
        nu, skew = shape
        shift, stretch = self._standardiser(nu, skew)
        x = stretch * e / pt.sqrt(variance) + shift
        squares = (x * pt.switch(x < 0, 1 / (1 - skew), 1 / (1 + skew))) ** 2
        symmetric = StudentT().joint_log_density(add, squares, 1, nu)
        return symmetric + add.constant(pt.log(stretch)) - add.log(variance) / 2

    def random(self, size: Any, *shape: Tensor) -> Tensor:
        nu, skew = shape
        shift, stretch = self._standardiser(nu, skew)
        side = pt.switch(pm.Uniform.dist(size=size) < (1 - skew) / 2, skew - 1, skew + 1)
        return (side * abs(StudentT().random(size, nu)) - shift) / stretch

    def mean_absolute(self, *shape: Tensor) -> Tensor:
        return 2 * self._short_side(1, *shape)

    def downside_variance(self, *shape: Tensor) -> Tensor:
        short = self._short_side(2, *shape)
        return pt.switch(shape[1] < 0, 1 - short, short)

    @staticmethod
    def _standardiser(nu: Tensor, skew: Tensor) -> tuple[Tensor, Tensor]:
        shift = 2 * skew * _t_mean_absolute(nu)
        return shift, pt.sqrt(1 + 3 * skew**2 - shift**2)

    def _short_side(self, power: int, *shape: Tensor) -> Tensor:
        """Give E|z|^power over the side of zero that holds the mode."""
        nu, skew = shape[0], abs(shape[1])
        shift, stretch = self._standardiser(nu, skew)
        narrow, wide, half = 1 - skew, 1 + skew, _t_mean_absolute(nu) / 2
        beyond_mode = narrow * (
            shift / 2 + narrow * half
            if power == 1
            else shift**2 / 2 + 2 * shift * narrow * half + narrow**2 / 2
        )
        # From the mode to zero the density is smooth, and Gauss-Legendre is exact to rounding.
        nodes, weights = np.polynomial.legendre.leggauss(24)
        x = shift[..., None] * (nodes + 1) / 2
        density = StudentT().joint_log_density(
            Terms(), (x / wide[..., None]) ** 2, 1, nu[..., None]
        )
        within = pt.sum(weights * (shift[..., None] - x) ** power * pt.exp(density), axis=-1)
        return (beyond_mode + within * shift / 2) / stretch**power


class GED(ErrorLaw):
    """The generalised error distribution: normal at `nu` = 2, Laplace at 1."""

    label = "GED"
    names = ("nu",)

    def declare(self, priors: Priors) -> list[Tensor]:
        return [priors.declare("nu", pm.LogNormal.dist(np.log(1.5), 0.4), lower=0.0, start=1.5)]

    def log_density(self, add: Terms, e: Tensor, variance: Tensor, *shape: Tensor) -> Tensor:
        (nu,) = shape
        log_scale = self._log_scale(nu)
        constant = pt.log(nu / 2) - log_scale - pt.gammaln(1 / nu)
        # The tiny term keeps the gradient finite where a residual is exactly zero.
        powers = pt.exp(nu * (pt.log(e**2 / variance + 1e-300) / 2 - log_scale))
        return add.constant(constant) - add.each(powers) - add.log(variance) / 2

    def random(self, size: Any, *shape: Tensor) -> Tensor:
        (nu,) = shape
        size_of_error = pm.Gamma.dist(1 / nu, 1, size=size) ** (1 / nu) * pt.exp(
            self._log_scale(nu)
        )
        return pt.sign(pm.Normal.dist(size=size)) * size_of_error

    def mean_absolute(self, *shape: Tensor) -> Tensor:
        (nu,) = shape
        return pt.exp(self._log_scale(nu) + pt.gammaln(2 / nu) - pt.gammaln(1 / nu))

    @staticmethod
    def _log_scale(nu: Tensor) -> Tensor:
        return (pt.gammaln(1 / nu) - pt.gammaln(3 / nu)) / 2


ELLIPTICAL: dict[str, Elliptical] = {"normal": Normal(), "t": StudentT()}
LAWS: dict[str, ErrorLaw] = {**ELLIPTICAL, "skew_t": SkewT(), "ged": GED()}


def choose_law[Law](errors: str, laws: Mapping[str, Law]) -> Law:
    """Look up the `errors=` argument."""
    require_choice(errors, laws, "errors")
    return laws[errors]


def sample(graph: Tensor, rng: np.random.Generator) -> np.ndarray:
    """Draw once from a random graph, in NumPy."""
    generators = pm.pytensorf.find_rng_nodes([graph])
    for generator, child in zip(generators, rng.spawn(len(generators)), strict=True):
        generator.set_value(child, borrow=True)
    return evaluate([graph])[0]


def _t_constant(nu: Tensor, series: Tensor) -> Tensor:
    return (
        pt.gammaln((nu + series) / 2) - pt.gammaln(nu / 2) - pt.log(np.pi * (nu - 2)) * series / 2
    )


def _t_mean_absolute(nu: Tensor) -> Tensor:
    return 2 * pt.exp(_t_constant(nu, 1)) * (nu - 2) / (nu - 1)
