"""Excess returns and factors, checked, and their least-squares regression."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayesfin.data.regressors import check_regressors, with_constant
from bayesfin.data.returns import Convention, Returns, check_returns
from bayesfin.data.tables import require_dates, require_variation
from bayesfin.errors import InputError, report
from bayesfin.labels import listing, when
from bayesfin.models.fitted import Fitted
from bayesfin.models.parts.gaps import require_overlap
from bayesfin.priors.histories import are_nested

_DATES_TO_SEE_A_LOSS = 36
_MOST_SCALE_RATIO = 30


@dataclass(frozen=True)
class Sample:
    """Assets' excess returns and factors on the same dates, in the input's unit.

    An asset may have gaps, as NaN.
    """

    assets: pd.DataFrame
    factors: pd.DataFrame
    convention: Convention

    @classmethod
    def of(cls, fit: Fitted) -> "Sample":
        """Give the data of a fit of `capm` or `apt`."""
        if not fit.options["traded"]:
            return cls(fit.returns, fit.tables["factors"], fit.convention)
        count = fit.options["factors"]
        return cls(fit.returns.iloc[:, :-count], fit.returns.iloc[:, -count:], fit.convention)

    @cached_property
    def joint(self) -> pd.DataFrame:
        """The assets, then the factors."""
        return pd.concat([self.assets, self.factors], axis=1)

    @cached_property
    def design(self) -> np.ndarray:
        """A column of ones, then the factors."""
        return with_constant(self.factors).to_numpy()

    @cached_property
    def counts(self) -> np.ndarray:
        """Each asset's number of dates."""
        return self.assets.count().to_numpy()

    @property
    def has_gaps(self) -> bool:
        """Whether some asset lacks some date."""
        return bool(self.counts.min() < len(self.assets))

    @cached_property
    def is_nested(self) -> bool:
        """Whether each asset's dates lie within those of every longer history."""
        return are_nested(self.assets.notna().to_numpy())

    def nested(self) -> "Sample":
        """Leave out the dates that keep the histories from being nested, and say so."""
        if self.is_nested:
            return self
        present = self.assets.notna()
        kept = (present | ~present.cummax()).all(axis=1)
        report(
            f"The marginal likelihood leaves out {(~kept).sum()} of {len(kept)} dates for a "
            f"missing value, the first on {when(kept.idxmin())}."
        )
        sample = Sample(self.assets[kept], self.factors[kept], self.convention)
        require_dates(sample.counts.min(), self.design.shape[1] + 3, "The marginal likelihood")
        return sample

    @cached_property
    def coefficients(self) -> np.ndarray:
        """The least-squares alphas, then a row of betas for each factor, from each own history."""
        Y, found = self.assets.to_numpy(), np.empty((self.design.shape[1], len(self.counts)))
        whole = self.counts == len(Y)
        found[:, whole] = np.linalg.lstsq(self.design, Y[:, whole])[0]
        for asset in np.flatnonzero(~whole):
            rows = ~np.isnan(Y[:, asset])
            found[:, asset] = np.linalg.lstsq(self.design[rows], Y[rows, asset])[0]
        return found

    @cached_property
    def residuals(self) -> np.ndarray:
        """The least-squares residuals."""
        return self.assets.to_numpy() - self.design @ self.coefficients

    @cached_property
    def residual_variances(self) -> np.ndarray:
        """Each asset's, with the divisor T - K - 1."""
        return np.nansum(self.residuals**2, axis=0) / (self.counts - self.design.shape[1])

    @cached_property
    def filled(self) -> np.ndarray:
        """Returns with no gap, and with each asset's own coefficients and residual variance."""
        stretch = np.sqrt(len(self.assets) / self.counts)
        return self.design @ self.coefficients + np.nan_to_num(self.residuals) * stretch

    def per_period(self, annual: Any, what: str) -> Any:
        """Convert an annual decimal to the input's unit and frequency."""
        if np.all((annual == 0) | np.isinf(annual)):
            return annual
        return annual * self.convention.scale / self.convention.per_year(what)


def check_sample(
    returns: Any, factors: Any, *, traded: bool, gaps: bool, risk_free: Any, **reading: Any
) -> tuple[Sample, Returns]:
    """Check the data of a pricing model; also give the returns of all that can be held.

    With `gaps`, a short history leaves the other assets all of theirs.
    """
    if risk_free is None:
        raise InputError(
            "A pricing model needs risk_free=: a Series of returns per period, an annual rate, or "
            "0 if the returns are excess already. The factors must be excess returns either way."
        )
    if reading.get("kind") == "log":
        raise InputError(
            "Pricing models are about simple returns, and the alpha of a log return is off by half "
            'its variance; convert with numpy.expm1 and leave out kind="log".'
        )
    table = check_regressors(factors, "factors")
    if table.columns.inferred_type == "integer":  # positions would clash with those of the assets
        table = table.add_prefix("factor_")
    others = {"factors": table}
    checked = check_returns(returns, "returns", others, risk_free=risk_free, **reading)
    checked = _with_factors(checked) if gaps else checked.complete_dates()
    if isinstance(returns, pd.DataFrame) and returns.columns.inferred_type == "mixed-integer":
        # Numbered assets and a rival's factor keep the names that the rival gives them.
        checked = replace(checked, table=checked.table.set_axis(returns.columns, axis=1))
    sample = Sample(checked.table, checked.others["factors"], checked.convention)
    if len(shared := sample.assets.columns.intersection(sample.factors.columns)):
        raise InputError(f"{listing(shared)} is both an asset and a factor; drop it from returns.")
    needed = table.shape[1] + 4
    require_dates(len(sample.assets), needed, "A pricing model of these factors")
    if len(short := sample.assets.columns[sample.counts < needed]):
        raise InputError(f"returns: {listing(short)} has under {needed} dates; drop the asset.")
    require_overlap(sample.assets)
    require_variation(sample.joint, "returns and factors")
    if traded:
        _require_excess_returns(sample)
    _require_own_risk(sample)
    return sample, replace(checked, table=sample.joint) if traded else checked


def _with_factors(checked: Returns) -> Returns:
    """Leave out the dates that lack a factor, or have no asset."""
    seen = checked.table.notna().any(axis=1)
    kept = replace(checked, table=checked.table.fillna(0.0).where(seen)).complete_dates()
    return replace(kept, table=checked.table.loc[kept.table.index])


def require_same_unit(assets: pd.DataFrame, factors: pd.DataFrame, convention: Convention) -> None:
    """Refuse decimal factors beside returns in percent, which would make betas 100 times larger."""
    ratio = assets.std().median() / factors.std().max()
    if convention.unit == "percent" and ratio > _MOST_SCALE_RATIO:
        raise InputError(
            f"The factors move {ratio:.0f} times less than the returns; pass both in percent."
        )


def _require_excess_returns(sample: Sample) -> None:
    factors = sample.factors
    sample.convention.require_returns(factors, "factors (pass traded=False if they are no returns)")
    if len(factors) >= _DATES_TO_SEE_A_LOSS and (safe := factors.quantile(0.02) >= 0).any():
        raise InputError(
            f"factors: {listing(factors.columns[safe])} hardly ever loses, so it is no excess "
            "return. Drop a risk-free rate from the factors; for other series pass traded=False."
        )
    require_same_unit(sample.assets, factors, sample.convention)


def _require_own_risk(sample: Sample) -> None:
    values, vectors = np.linalg.eigh(sample.factors.corr())
    if values[0] < 1e-10:
        collinear = sample.factors.columns[np.abs(vectors[:, 0]) > 1e-4]
        raise InputError(f"factors: {listing(collinear)} are collinear; drop one.")
    if (spanned := sample.residual_variances < 1e-10 * sample.assets.var().to_numpy()).any():
        raise InputError(
            f"returns: {listing(sample.assets.columns[spanned])} is only a mix of the factors, "
            "with no risk of its own; drop it."
        )
