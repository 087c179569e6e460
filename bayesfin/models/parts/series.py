"""What all models of one series' volatility share: its dates and gaps, its mean, its likelihood."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters

from bayesfin.data.returns import Returns
from bayesfin.data.stale import FLAT, MOST_ZERO_SHARE, NEVER
from bayesfin.data.tables import require_dates
from bayesfin.errors import report
from bayesfin.labels import listing, when
from bayesfin.models.parts.building import Tensor, data, declare, dim, setting
from bayesfin.models.parts.errors import ErrorLaw, Terms, by_date
from bayesfin.models.parts.priors import Priors

MEANS = ("constant", "zero")
LEAST_DATES = 30


def rounding_tick(checked: Returns) -> float:
    """Give the return of one tick, if a series has many zeros and rounding made them; else 0."""
    y, zeros = checked.table.iloc[:, 0], checked.zeros.iloc[:, 0]
    share, length = zeros.sum() / y.count(), dict(checked.trading.stale_from).get(y.name, NEVER)
    # The calendar has blanked zeros that are too many for the tick, unless they are flat spells.
    if length >= NEVER or not MOST_ZERO_SHARE < share < 0.5:
        return 0.0
    # Moves of one tick are about twice as many as the zeros, so this is near their median.
    return float((y[~zeros] - y[zeros].median()).abs().quantile(share))


def without_zeros(checked: Returns, most_share: float = MOST_ZERO_SHARE) -> tuple[Returns, bool]:
    """Treat a series' true zeros as unobserved where there are too many, and say so.

    This is for a density with a free peak, which they would reward with a variance of zero.
    Also gives the `stale_zeros` option, by which `new_data` is read alike.
    """
    table, zeros = checked.table, checked.zeros
    count, total = int(zeros.sum().sum()), table.count().sum()
    if most_share and count <= most_share * total:
        return checked, False
    if count:
        report(
            f"{count} of {total} returns are exactly zero, the first on "
            f"{when(zeros.any(axis=1).idxmax())}; this model treats them as unobserved."
        )
    return replace(checked, table=table.mask(zeros)), True


def without_flat_spells(checked: Returns) -> tuple[Returns, list[bool]]:
    """Treat as unobserved the many zeros of an asset that is at times not invested, and say so.

    A conditional variance would collapse on them. Also gives the `stale_zeros` option.
    """
    table, lengths = checked.table, dict(checked.trading.stale_from)
    flat = [lengths.get(name) == FLAT for name in table.columns]
    if not any(flat):
        return checked, flat
    dropped = checked.zeros & flat
    report(
        f"{dropped.sum().sum()} of {table.count()[flat].sum()} returns of "
        f"{listing(table.columns[flat])} are exactly zero, the first on "
        f"{when(dropped.any(axis=1).idxmax())}; this model describes the other dates."
    )
    return replace(checked, table=table.mask(dropped)), flat


def rare_zeros(checked: Returns) -> list[tuple[int, float]]:
    """Give the position and value of exact zeros, if they are so few that other models keep them.

    A model that leaves them out passes this to `describe`, and they still get a log-likelihood.
    """
    returns, positions = checked.table.iloc[:, 0], np.flatnonzero(checked.zeros)
    rare = len(positions) <= MOST_ZERO_SHARE * returns.count()
    return [(int(position), returns.iloc[position]) for position in positions] if rare else []


@dataclass(frozen=True)
class Sample:
    """The figures that default priors scale with: numbers, or arrays with one for each asset."""

    sd: Any
    average: Any
    count: Any

    def declare_mean(
        self, priors: Priors, name: str, slack: float = 1.0, dims: Sequence[str] = ()
    ) -> Tensor:
        """Add a constant mean, whose prior is `slack` standard deviations of a return wide."""
        error = self.sd / np.sqrt(self.count)
        default = pm.Normal.dist(0, setting(slack * np.hypot(self.sd, self.average)))
        return priors.declare(
            name, default, start=setting(self.average), scale=setting(error), dims=dims
        )


@dataclass(frozen=True)
class Series(Sample):
    """Returns in a model. Recursions run over the `calendar`; the likelihood skips its gaps.

    `values` covers the calendar, with 0 in a gap, and `present` is 0 there and 1 elsewhere.
    """

    date: str
    calendar: str
    observed: Tensor
    values: Tensor
    present: Tensor

    @classmethod
    def add(cls, returns: pd.Series, model_name: str) -> "Series":
        """Put a series and its dimensions into the open model."""
        seen = returns.dropna()
        require_dates(len(seen), LEAST_DATES, model_name)
        date = dim("date", seen.index)
        observed = data("observed_returns", seen, date)
        calendar, values, present = date, observed, pt.ones_like(observed)
        if len(seen) < len(returns):
            calendar = dim("calendar", returns.index)
            present = data("present", returns.notna(), calendar)
            values = pt.zeros_like(present)[present.nonzero()].set(observed)
        return cls(
            seen.std(ddof=0), seen.mean(), len(seen), date, calendar, observed, values, present
        )

    @property
    def has_gaps(self) -> bool:
        """Whether some date of the calendar is unobserved."""
        return self.calendar != self.date

    def on_dates(self, path: Tensor) -> Tensor:
        """Keep the observed dates of something that covers the calendar along its last axis."""
        return path[..., self.present.nonzero()[0]] if self.has_gaps else path

    def observe(
        self,
        law: ErrorLaw,
        mean: Tensor,
        variance: Tensor,
        shape: Sequence[Tensor],
        allowed: Tensor,
    ) -> Tensor:
        """Add the likelihood, which is zero where the parameters are not `allowed`."""

        def logp(
            value: Tensor, mean: Tensor, variance: Tensor, ok: Tensor, *shape: Tensor
        ) -> Tensor:
            def density(add: Terms) -> Tensor:
                inside = check_parameters(pt.zeros(()), ok, msg="coefficients in their region")
                return law.log_density(add, value - mean, variance, *shape) + inside

            return by_date(density, value.shape[0])

        def draw(mean: Tensor, variance: Tensor, ok: Tensor, *shape: Tensor) -> Tensor:
            return mean + pt.sqrt(variance) * law.random(variance.shape, *shape)

        return declare(
            "returns",
            law.label,
            [mean, variance, allowed, *shape],
            logp=logp,
            draw=draw,
            dims=(self.date,),
            observed=self.observed,
        )
