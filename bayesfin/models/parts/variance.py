"""The forms of a GARCH variance, and their coefficients kept inside the stationary region."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

from bayesfin.data.tables import refuse_cells
from bayesfin.errors import InputError
from bayesfin.kernels import variance as kernel
from bayesfin.models.parts.bounded import candidates, known, support
from bayesfin.models.parts.building import Tensor, setting
from bayesfin.models.parts.errors import ErrorLaw
from bayesfin.models.parts.priors import Priors
from bayesfin.models.parts.series import Sample

COEFFICIENTS = ("alpha", "gamma", "beta")
_OMEGA_SLACK = 5.0
# Chains must not start where news lowers log h: the filter is chaotic there, and traps them.
_EGARCH_SPREAD = 0.02
_STARTS = {"alpha": 0.07, "gamma": 0.04, "beta": 0.85}


@dataclass(frozen=True)
class Moments:
    """E|z| and E[z^2; z < 0] of the errors."""

    absolute: Tensor
    downside: Tensor

    @classmethod
    def of(cls, law: ErrorLaw, shape: Sequence[Tensor]) -> "Moments":
        """Read them off an error law."""
        return cls(law.mean_absolute(*shape), law.downside_variance(*shape))


@dataclass(frozen=True)
class Squared:
    """h = omega + alpha e^2 + gamma e^2 [e < 0] + beta h. Methods take sums over the lags."""

    asymmetric: bool
    code = kernel.SQUARED

    def level(self, variance: Tensor) -> Tensor:
        """Give what the recursion runs in, for this variance."""
        return variance

    def before(self, variance: Tensor) -> list[Tensor]:
        """Give the level and the two news terms of the dates before the first."""
        return [self.level(variance), self.level(variance), self.level(variance) / 2]

    def expected_news(self, z: Moments) -> list[Tensor]:
        """Give what stands in for the two news terms of a missing date."""
        return [1.0, z.downside]

    def persistence(self, z: Moments, alpha: Tensor, gamma: Tensor, beta: Tensor) -> Tensor:
        """Give the share of a shock that is left after one period."""
        return alpha + gamma * z.downside + beta

    def long_run(self, z: Moments, omega: Tensor, **sums: Tensor) -> Tensor:
        """Give the unconditional variance."""
        return omega / (1 - self.persistence(z, **sums))

    def room(self, persistence: Callable[[Tensor], Tensor]) -> Tensor:
        """Solve persistence(x) = 1."""
        return (1 - persistence(0)) / (persistence(1) - persistence(0))

    def require_regressors(self, table: pd.DataFrame, what: str) -> None:
        """Refuse regressors in the variance that could make it negative."""
        remedy = 'the variance could then be too, so square it or use variance="egarch"'
        refuse_cells(table < 0, what, "is negative", remedy)


class Absolute(Squared):
    """sd = omega + alpha |e| + gamma |e| [e < 0] + beta sd."""

    code = kernel.ABSOLUTE

    def level(self, variance: Tensor) -> Tensor:
        return variance**0.5

    def expected_news(self, z: Moments) -> list[Tensor]:
        return [z.absolute, z.absolute / 2]

    def persistence(self, z: Moments, alpha: Tensor, gamma: Tensor, beta: Tensor) -> Tensor:
        news = alpha**2 + (2 * alpha + gamma) * gamma * z.downside
        return news + beta * (beta + 2 * z.absolute * (alpha + gamma / 2))

    def long_run(self, z: Moments, omega: Tensor, **sums: Tensor) -> Tensor:
        carried = z.absolute * (sums["alpha"] + sums["gamma"] / 2) + sums["beta"]
        return omega**2 * (1 + carried) / (1 - carried) / (1 - self.persistence(z, **sums))

    def room(self, persistence: Callable[[Tensor], Tensor]) -> Tensor:
        up, down, slack = persistence(1), persistence(-1), 1 - persistence(0)
        slope, curve = (up - down) / 2, (up + down) / 2 - persistence(0)
        return 2 * slack / (slope + pt.sqrt(slope**2 + 4 * curve * slack))


class Log(Squared):
    """log h = omega + alpha (|z| - sqrt(2 / pi)) + gamma z + beta log h."""

    code = kernel.LOG

    def level(self, variance: Tensor) -> Tensor:
        return pt.log(variance)

    def before(self, variance: Tensor) -> list[Tensor]:
        return [self.level(variance), 0.0, 0.0]

    def expected_news(self, z: Moments) -> list[Tensor]:
        return [z.absolute - kernel.NORMAL_MEAN_ABSOLUTE, 0.0]

    def persistence(self, z: Moments, alpha: Tensor, gamma: Tensor, beta: Tensor) -> Tensor:
        return pt.as_tensor(beta)

    def long_run(self, z: Moments, omega: Tensor, **sums: Tensor) -> Tensor:
        """Give exp(E log h), as h itself has no mean under fat-tailed errors."""
        drift = omega + sums["alpha"] * self.expected_news(z)[0]
        # Where beta is within rounding of 1 the level is beyond any float.
        return pt.exp(pt.clip(drift / (1 - sums["beta"]), -600, 600))

    def require_regressors(self, table: pd.DataFrame, what: str) -> None:
        """Any will do."""


FORMS = {
    "garch": Squared(False),
    "gjr": Squared(True),
    "egarch": Log(True),
    "absolute": Absolute(True),
}


@dataclass(frozen=True)
class Dynamics:
    """Declares alpha, gamma and beta. Their joint prior is the product of their own priors, cut
    to where the variance stays positive and, if `stationary`, persistence is below 1.

    `lags` gives each one's lag dimension: none for a scalar. `batch` is a dimension, such as
    regimes, along which each entry is its own process. `prefix` goes before their names in the
    model, and chains begin at `starts`.
    """

    form: Squared
    z: Moments
    priors: Priors
    lags: Mapping[str, tuple[str, ...]]
    stationary: bool
    batch: tuple[str, ...] = ()
    prefix: str = ""
    starts: Mapping[str, float] = field(default_factory=_STARTS.copy)

    def declare(self) -> dict[str, Tensor]:
        """Add the coefficients to the model: given values first, so that the rest can make room."""
        values: dict[str, Tensor] = {}
        for name in sorted(self.lags, key=self._is_sampled):
            if self._is_sampled(name):
                values[name] = self._sampled(name, values)
            else:
                floor = self._floor(name, values) if name != "gamma" or "alpha" in values else None
                values[name] = self.priors.declare(
                    self.prefix + name, lower=floor, dims=self._dims(name)
                )
                least = self._least_sums(values)
                if self.stationary and known(self.form.persistence(self.z, **least), -np.inf) >= 1:
                    raise InputError(
                        f"The fixed values of {', '.join(self.prefix + x for x in values)} put "
                        "persistence at 1 or more; lower them, or in garch pass stationary=False."
                    )
        return values

    def declare_omega(self, sums: Mapping[str, Tensor], series: Sample) -> Tensor:
        """Add omega, which is sampled relative to 1 - persistence plus a little slack.

        With no slack it would be a long-run level. The data pin that down only while 1 -
        persistence is large beside the error in it, which grows with the weight of news.
        """
        level, persistence = (
            self.form.level(setting(series.sd**2)),
            self.form.persistence(self.z, **sums),
        )
        dates = setting(series.count)
        news = abs(sums["alpha"] + (0 if isinstance(self.form, Log) else sums["gamma"] / 2))
        room = abs(1 - persistence) + _OMEGA_SLACK * news / pt.sqrt(dates) + 1 / dates
        if isinstance(self.form, Log):
            centre = (1 - persistence) * level
            default, guides = pm.Normal.dist(centre, 0.5), {"start": centre, "scale": room / 4}
        else:
            default = pm.HalfNormal.dist(level)
            guides = {"lower": 0.0, "start": level * room / 2, "scale": level * room}
        return self.priors.declare("omega", default, dims=self.batch, **guides)

    def sums(self, values: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """Sum each coefficient over its lags; one that the model lacks is zero."""
        return {
            name: 0.0
            if name not in values
            else values[name].sum(-1)
            if self.lags[name]
            else values[name]
            for name in COEFFICIENTS
        }

    def allowed(self, values: Mapping[str, Tensor]) -> Tensor:
        """Tell whether these coefficients are in the region, for each entry of any leading axes."""
        inside = pt.as_tensor(np.array(True))
        if self.stationary:
            inside = self.form.persistence(self.z, **self.sums(values)) < 1
        for name, value in values.items():
            if (floor := self._floor(name, values)) is not None:
                inside &= (value >= floor).all(-1) if self.lags[name] else value >= floor
        return inside

    def _sampled(self, name: str, values: Mapping[str, Tensor]) -> Tensor:
        pools = {
            other: candidates(self._prior(other)) for other in self.lags if other not in values
        }
        return self.priors.declare(
            self.prefix + name,
            self._default(name),
            lower=self._floor(name, values),
            upper=self._ceiling(name, values),
            start=np.float64(self.starts[name]) / self._count(name),
            scale=_EGARCH_SPREAD if isinstance(self.form, Log) else None,
            dims=self._dims(name),
            summed=bool(self.lags[name]),
            pool=(pools[name], self.allowed({**values, **pools})),
        )

    def _floor(self, name: str, values: Mapping[str, Tensor]) -> Tensor | None:
        if isinstance(self.form, Log):
            return (
                (0.0 if self.lags[name] else -1.0) if name == "beta" and self.stationary else None
            )
        if name == "gamma":
            return -values["alpha"]
        if name == "alpha" and "gamma" in values and not self._is_sampled("gamma"):
            return pt.maximum(0, -values["gamma"])
        return 0.0

    def _ceiling(self, name: str, values: Mapping[str, Tensor]) -> Tensor | None:
        if not self.stationary or (isinstance(self.form, Log) and name != "beta"):
            return None
        least = self._least_sums(values)
        offset = name == "alpha" and "gamma" in self.lags and "gamma" not in values
        offset = offset and known(support(self._prior("gamma"))[0], -np.inf) < 0

        def persistence(x: Tensor) -> Tensor:
            # A gamma that is still to come can be as low as -alpha.
            return self.form.persistence(
                self.z, **least | {name: x} | ({"gamma": -x} if offset else {})
            )

        return self.form.room(persistence)

    def _least_sums(self, values: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """Sum the coefficients so far, with the others at the bottom of their priors."""
        sums = self.sums(values)
        for name in self.lags:
            if name not in values and self._is_sampled(name):
                lowest = known(support(self._prior(name))[0], -np.inf)
                sums[name] = max(lowest, 0.0) * self._count(name)
        return sums

    def _default(self, name: str) -> Tensor:
        if name == "beta":
            return pm.Beta.dist(2.0 if self._count(name) == 1 else 1.0, 1.0)
        if name == "gamma" or isinstance(self.form, Log):
            return pm.Normal.dist(0, 0.25)
        return pm.Beta.dist(1.0, 4.0 * self._count(name))

    def _prior(self, name: str) -> Tensor:
        return self.priors.distribution(self.prefix + name, self._default(name), self._dims(name))

    def _is_sampled(self, name: str) -> bool:
        return self.priors.is_sampled(self.prefix + name)

    def _dims(self, name: str) -> tuple[str, ...]:
        return (*self.batch, *self.lags[name])

    def _count(self, name: str) -> int:
        return len(pm.modelcontext(None).coords[self.lags[name][0]]) if self.lags[name] else 1
