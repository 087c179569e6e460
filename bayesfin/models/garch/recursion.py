"""From named parameters to the variance recursion, for one draw in a model or for many after it."""

from collections.abc import Mapping
from dataclasses import dataclass

import pytensor.tensor as pt

from bayesfin.kernels import variance as kernel
from bayesfin.kernels.recurrence import linear_recurrence
from bayesfin.models.parts.building import Tensor
from bayesfin.models.parts.series import Series
from bayesfin.models.parts.variance import Moments, Squared

# In the order of the kernel's state columns.
LAGGED = ("beta", "alpha", "gamma", "ar", "ma")


@dataclass(frozen=True)
class Recursion:
    """A process with these parameters, which may all have one leading axis of draws.

    `orders` gives the number of lags of each name in LAGGED; one lag has no axis of its own.
    `regression_mean` and `intercepts` take NumPy arrays as well as tensors.
    """

    form: Squared
    orders: Mapping[str, int]
    parameters: Mapping[str, Tensor]

    def regression_mean(self, exog: Tensor | None) -> Tensor:
        """Give the part of the mean that is known in advance, with dates on the last axis."""
        p = self.parameters
        constant = p.get("mu", p.get("intercept", 0 * p["omega"]))[..., None]
        return constant if exog is None else constant + p["coef"] @ exog.T

    def intercepts(self, variance_exog: Tensor | None) -> Tensor:
        """Give omega plus the regressors' part, with dates on the last axis."""
        omega = self.parameters["omega"][..., None]
        return (
            omega if variance_exog is None else omega + self.parameters["delta"] @ variance_exog.T
        )

    def weights_and_scalars(self, z: Moments) -> tuple[Tensor, Tensor]:
        """Pack the parameters as the kernel takes them."""
        p, lags = self.parameters, max(self.orders.values())
        zero = pt.zeros_like(p["omega"])

        def weight(name: str, lag: int) -> Tensor:
            if lag >= self.orders[name]:
                return zero
            return pt.as_tensor(p[name] if self.orders[name] == 1 else p[name][..., lag])

        rows = [pt.stack([weight(name, lag) for name in LAGGED], axis=-1) for lag in range(lags)]
        before = self.form.before(pt.as_tensor(p["initial_variance"]))
        scalars = [p.get("risk_premium", 0.0), *self.form.expected_news(z), *before]
        return pt.stack(rows, axis=-2), pt.stack([zero + x for x in scalars], axis=-1)

    def filter(
        self, series: Series, z: Moments, exog: Tensor | None, variance_exog: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """Give the mean and the variance of each date of the calendar, given the dates before."""
        p, mean, intercepts = (
            self.parameters,
            self.regression_mean(exog),
            self.intercepts(variance_exog),
        )
        e = series.values - mean
        simple = max(self.orders.values()) == 1 and not {"ar", "ma", "risk_premium"} & set(p)
        if simple and self.form.code == kernel.SQUARED and not series.has_gaps:
            # The residuals are known in advance, so the variance is a linear recurrence.
            alpha, gamma, before = p["alpha"], p.get("gamma", 0), p["initial_variance"]
            news = (alpha + gamma * (e < 0) if "gamma" in p else alpha) * e**2
            lagged = pt.concatenate([[(alpha + gamma / 2) * before], news[:-1]])
            return mean, linear_recurrence(intercepts + lagged, p.get("beta", 0.0), before)
        residuals, variance, _ = kernel.variance_recursion(
            e,
            intercepts + pt.zeros_like(series.values),
            *self.weights_and_scalars(z),
            series.present,
            self.form.code,
        )
        return series.values - residuals, variance
