"""The predictive distribution of returns: what a model hands to a decision."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import FrozenInstanceError
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from bayesfin import limits
from bayesfin.display import PERCENT, Displayed, Summary
from bayesfin.errors import InputError, report
from bayesfin.labels import listing, require_count, when
from bayesfin.predictive import checks, existence, ingredients, risk
from bayesfin.predictive.annual import Annual
from bayesfin.predictive.attribution import RiskContributions, attribute
from bayesfin.predictive.conditional import ConditionalMoments
from bayesfin.predictive.factors import NEEDS_FACTORS, FactorForm
from bayesfin.predictive.linalg import normal_draws, standardised_third_moments

if TYPE_CHECKING:
    import xarray as xr

_NORMAL_PAIRS = 10_000


class Predictive(Displayed):
    """The joint distribution of decimal simple returns over a horizon. It cannot be changed.

    `bayesfin.forecast` makes one from a fit; `from_moments` and `from_draws` from your own figures.

    Parameters
    ----------
    mean : Series
    cov : DataFrame
        The moments over the whole horizon. Everything is matched to the names of `mean`.
    draws : DataFrame or None
        Equally likely outcomes, draw by asset. None means a normal distribution.
    paths : xarray.DataArray, optional
        The return of each period, with dims (draw, step, asset).
    horizon : int
        In periods of the data.
    periods_per_year : float, optional
        Periods of the data in a year. Without it there are no annual figures.
    as_of : Timestamp, optional
        The last date that the forecast knows.
    excess : bool
        Whether the risk-free rate has been taken off.
    conditional : ConditionalMoments, optional
        The moments given each posterior draw, for intervals on weights.
    factors : FactorForm, optional
        The factors behind the returns, for attribution, scenarios and quick optimisation.
    missing : mapping, optional
        Why "mean", "cov", "coskewness" or "expected_shortfall" does not exist, as in a stable law.
        Asking for it then raises that reason; what was given for it is ignored.
        "short_shortfall" refuses only the expected shortfall of holdings with a short position.
    ended : list of names, optional
        The assets that have stopped trading. Their risk can be measured, but optimisers hold none.

    Examples
    --------
    >>> predictive = Predictive.from_moments({"fund": 0.05}, 0.2**2)
    >>> round(predictive.value_at_risk(0.99), 4)
    0.4153
    """

    horizon: int
    periods_per_year: float | None
    as_of: pd.Timestamp | None
    excess: bool
    conditional: ConditionalMoments | None
    factors: FactorForm | None
    missing: Mapping[str, str]
    ended: pd.Index
    _mean: pd.Series
    _cov: pd.DataFrame
    _draws: pd.DataFrame | None
    _paths: "xr.DataArray | None"

    def __init__(
        self,
        *,
        mean: pd.Series,
        cov: pd.DataFrame | None,
        draws: pd.DataFrame | None,
        paths: "xr.DataArray | None" = None,
        horizon: int = 1,
        periods_per_year: float | None = None,
        as_of: pd.Timestamp | None = None,
        excess: bool = False,
        conditional: ConditionalMoments | None = None,
        factors: FactorForm | None = None,
        missing: Mapping[str, str] | None = None,
        ended: Iterable[Hashable] = (),
    ) -> None:
        require_count(horizon, "horizon")
        if periods_per_year is not None:
            periods_per_year = checks.number(periods_per_year, "periods_per_year", above=0)
        if not isinstance(excess, bool | np.bool_):
            raise InputError(f"excess must be True or False, not {excess!r}.")
        assets = ingredients.asset_names(mean)
        draws = None if draws is None else ingredients.own_draws(draws, assets)
        ingredients.require_matching(assets, draws, conditional, factors)
        missing = existence.implied(missing or {})
        if missing and draws is None:
            raise InputError("A normal distribution has every moment; give draws= with missing=.")
        means = np.nan if "mean" in missing else checks.finite_by_name(mean, assets, "mean")
        matrix = np.nan if "cov" in missing else checks.covariance_by_name(cov, assets)
        vars(self).update(
            _mean=pd.Series(means, assets, name="mean"),
            _cov=pd.DataFrame(matrix, assets, assets),
            _draws=draws,
            _paths=None if paths is None else ingredients.own_paths(paths, draws, horizon),
            horizon=int(horizon),
            periods_per_year=periods_per_year,
            as_of=as_of,
            excess=bool(excess),
            conditional=None if "cov" in missing else conditional,
            factors=None if "cov" in missing else factors,
            missing=missing,
            ended=ingredients.among(ended, assets, "ended"),
        )

    @classmethod
    def from_moments(
        cls, mean: Any, cov: Any, periods_per_year: float | None = 1, *, excess: bool = False
    ) -> Self:
        """Make a normal distribution, whose value at risk and expected shortfall are exact.

        Parameters
        ----------
        mean : Series, dict or array
        cov : DataFrame or array
            Moments of decimal simple returns over one period. Arrays go with arrays only.
        periods_per_year : float or None
            12 for monthly moments. The default takes them as annual.
        excess : bool
            Whether the risk-free rate has been taken off.

        Examples
        --------
        >>> Predictive.from_moments([0.05, 0.08], [[0.01, 0.0], [0.0, 0.04]]).mean.tolist()
        [0.05, 0.08]
        """
        made = cls(mean=mean, cov=cov, draws=None, periods_per_year=periods_per_year, excess=excess)
        ingredients.require_decimals(made._mean, made._cov, None)
        ingredients.require_one_period(made._mean, made._cov, made.periods_per_year, np.inf)
        return made

    @classmethod
    def from_factors(
        cls,
        mean: Any,
        loadings: Any,
        factor_cov: Any,
        specific_sd: Any,
        periods_per_year: float | None = 1,
        *,
        excess: bool = False,
    ) -> Self:
        """Make a normal distribution with the covariance B F B' + diag(specific_sd^2).

        Parameters
        ----------
        mean, specific_sd : Series, dict or array
            Of decimal simple returns over one period.
        loadings : DataFrame
            B, assets by factors.
        factor_cov : DataFrame
            F. The factors have mean zero, so a shock is a surprise.
        periods_per_year, excess
            As in `from_moments`.

        Examples
        --------
        >>> predictive = Predictive.from_factors([0.05, 0.07], [[0.5], [1.5]], 0.2**2, 0.1)
        >>> predictive.cov.round(2).to_numpy().tolist()
        [[0.02, 0.03], [0.03, 0.1]]
        """
        assets = ingredients.asset_names(mean)
        means = pd.Series(checks.finite_by_name(mean, assets, "mean"), assets)
        form = FactorForm.known(means, loadings, factor_cov, specific_sd)
        cov = pd.DataFrame(np.asarray(form.pooled), assets, assets)
        return cls.from_moments(means, cov, periods_per_year, excess=excess).replace(factors=form)

    @classmethod
    def from_draws(
        cls, frame: Any, periods_per_year: float | None = 1, *, excess: bool = False
    ) -> Self:
        """Make a distribution of equally likely scenarios, with their sample moments.

        Parameters
        ----------
        frame : DataFrame, Series or array
            Decimal simple returns over one period, a row for each scenario.
        periods_per_year : float or None
            12 for monthly returns. The default takes them as annual.
        excess : bool
            Whether the risk-free rate has been taken off.

        Examples
        --------
        >>> Predictive.from_draws([-0.1, 0.0, 0.1, 0.2]).expected_shortfall(0.75)
        0.1
        """
        draws = checks.labelled_table(frame, "draws")
        if len(draws) < 2:
            raise InputError("draws needs at least 2 rows, one for each scenario.")
        made = cls(
            mean=draws.mean(),
            cov=draws.cov(),
            draws=draws,
            periods_per_year=periods_per_year,
            excess=excess,
        )
        ingredients.require_decimals(made._mean, made._cov, made._draws)
        ingredients.require_one_period(made._mean, made._cov, made.periods_per_year, len(draws))
        return made

    # pandas copies a shallow copy when it is first written to, so callers edit only their own.
    @property
    def mean(self) -> pd.Series:
        """The expected return of each asset over the horizon."""
        self.require("mean")
        return self._mean.copy(deep=False)

    @property
    def cov(self) -> pd.DataFrame:
        """The covariance of the returns over the horizon."""
        self.require("cov")
        return self._cov.copy(deep=False)

    @property
    def coskewness(self) -> pd.DataFrame:
        """E[z_i z_j z_k] of the standardised draws, with i by row and the pair (j, k) by column."""
        self.require("coskewness")
        assets = self.assets
        limits.require_memory(
            2 * len(assets) ** 3, f"The coskewness of {len(assets):,} assets", "use fewer assets"
        )
        third = 0.0 if self._draws is None else standardised_third_moments(self._draws.to_numpy())
        return pd.DataFrame(third, assets, pd.MultiIndex.from_product([assets, assets]))

    @property
    def draws(self) -> pd.DataFrame:
        """Equally likely outcomes; for a normal distribution, a sample with its exact moments."""
        return (self._normal_sample if self._draws is None else self._draws).copy(deep=False)

    @property
    def paths(self) -> "xr.DataArray | None":
        """The return of each period by (draw, step, asset), read-only; None if there are none."""
        return None if self._paths is None else self._paths.copy(deep=False)

    @property
    def assets(self) -> pd.Index:
        """The names of the assets."""
        return self._mean.index.copy()

    @property
    def is_normal(self) -> bool:
        """Whether this is the normal distribution with its moments, as from `from_moments`."""
        return self._draws is None

    @property
    def horizons_per_year(self) -> float | None:
        """How many horizons a year holds, where the frequency is known."""
        return None if self.periods_per_year is None else self.periods_per_year / self.horizon

    @property
    def annual(self) -> Annual:
        """What makes figures annual; it leaves them as they are if the frequency is unknown."""
        return Annual(self.horizons_per_year or 1)

    @property
    def annual_figures(self) -> pd.DataFrame:
        """Each asset's annual `mean` and `volatility`. Past a year they compound."""
        annual, sd = self.require_annual("annual_figures"), np.sqrt(np.diag(self._cov))
        figures = {"mean": annual.mean(self._mean), "volatility": annual.volatility(self._mean, sd)}
        return pd.DataFrame(figures)

    def require(self, quantity: str) -> None:
        """Refuse "mean", "cov", "coskewness" or "expected_shortfall" where it does not exist."""
        existence.require(quantity, self.missing)

    def require_annual(self, what: str) -> Annual:
        """Give `annual`, or refuse `what`, which is stated in annual terms."""
        if self.horizons_per_year is None:
            raise InputError(
                f"{what} is annual, but the frequency of the returns is unknown; "
                "give the data a date index, or pass periods_per_year= with it."
            )
        return self.annual

    def report_ended(self) -> Self:
        """Warn of any assets that have stopped trading, and give this distribution back."""
        if len(self.ended):
            report(
                f"{listing(self.ended)} stopped trading before the data ends, so optimisers hold "
                "none of it, and sell any that is held. Its past returns still count in the fit."
            )
        return self

    def value_at_risk(self, level: float, weights: object = None) -> float:
        """Give the loss over the horizon that is exceeded with probability 1 - `level`.

        Parameters
        ----------
        level : float
            Like 0.99.
        weights : Series or dict, optional
            Holdings by name, as fractions or money, never normalised. Several assets need them.

        Examples
        --------
        >>> round(Predictive.from_moments(0.0, 0.01**2).value_at_risk(0.99, weights=1e6))
        23263
        """
        level, held = checks.probability_level(level), checks.holdings(weights, self.assets)
        if self._draws is None:
            return self._normal_loss(held, risk.normal_quantile(level))
        return risk.loss_quantile(self._draws.to_numpy() @ -held, level)

    def expected_shortfall(self, level: float, weights: object = None) -> float:
        """Give the mean loss over the horizon in the worst share 1 - `level` of outcomes.

        Parameters
        ----------
        level, weights
            As in `value_at_risk`.

        Examples
        --------
        >>> round(Predictive.from_moments(0.0, 0.01**2).expected_shortfall(0.975), 5)
        0.02338
        """
        self.require("expected_shortfall")
        level, held = checks.probability_level(level), checks.holdings(weights, self.assets)
        if (held < 0).any():
            self.require("short_shortfall")
        if self._draws is None:
            return self._normal_loss(held, risk.normal_tail_mean(level))
        return risk.tail_mean(self._draws.to_numpy() @ -held, level)

    def risk_contributions(
        self,
        weights: object = None,
        measure: str = "volatility",
        level: float | None = None,
        *,
        prob: float = 0.9,
    ) -> RiskContributions:
        """Split a book's risk over the horizon into parts that sum to it.

        Parameters
        ----------
        weights : Series or dict, optional
            As in `value_at_risk`.
        measure : {"volatility", "expected_shortfall", "value_at_risk"}
        level : float, optional
            Of the last two; 0.95 by default.
        prob : float
            The probability inside each credible interval.

        Examples
        --------
        >>> predictive = Predictive.from_moments([0.0, 0.0], np.diag([0.3, 0.4]) ** 2)
        >>> predictive.risk_contributions([1, 1]).by_asset.round(2).tolist()
        [0.18, 0.32]
        """
        return attribute(self, weights, measure, level, prob)

    def given(self, shocks: Any, *, others: str = "follow") -> Self:
        """Give the distribution in a scenario where some factors take set values.

        Parameters
        ----------
        shocks : dict or Series
            The sum of each factor's moves over the periods of the horizon, in its own unit.
        others : {"follow", "unchanged"}
            Whether the other factors move as their covariance with these implies, or keep their
            own distribution.

        Examples
        --------
        >>> loadings = pd.DataFrame({"market": [0.5, 1.5]})
        >>> predictive = Predictive.from_factors([0.05, 0.07], loadings, 0.2**2, 0.1)
        >>> predictive.given({"market": -0.3}).mean.round(2).tolist()
        [-0.1, -0.38]
        """
        if self.factors is None:
            raise InputError(f"A scenario {NEEDS_FACTORS}")
        assets, draws = self.assets, None if self._draws is None else self._draws.to_numpy()
        form, cov, draws = self.factors.shocked(shocks, others, draws)
        each = self.conditional and ConditionalMoments(form.asset_means, form.given)
        return self.replace(
            mean=pd.Series(form.asset_means.mean(axis=0), assets),
            cov=pd.DataFrame(cov, assets, assets),
            draws=None if draws is None else pd.DataFrame(draws, columns=assets),
            conditional=each,
            factors=form,
        )

    def to_skfolio(self) -> Any:
        """Give the moments and draws as a `skfolio.prior.ReturnDistribution`, in `assets` order.

        An asset that has stopped trading is NaN, which skfolio reads as not investable.

        Examples
        --------
        >>> Predictive.from_moments([0.05], [[0.01]]).to_skfolio().mu  # doctest: +SKIP
        array([0.05])
        """
        from skfolio.prior import ReturnDistribution

        blank = np.where(self.assets.isin(self.ended), np.nan, 0.0)
        return ReturnDistribution(
            mu=self.mean.to_numpy() + blank,
            covariance=self.cov.to_numpy() + blank + blank[:, None],
            returns=self.draws.to_numpy() + blank,
        )

    def replace(self, **changes: Any) -> Self:
        """Give a copy in which some of the constructor's arguments differ.

        A new `mean`, `cov` or `draws` drops `conditional` and `factors`, which describe the old
        ones, and new `draws` drop `paths`. Moments and draws do not follow each other: to move
        both, use `entropy_pooling` or `copula_pooling`.

        Examples
        --------
        >>> Predictive.from_moments(0.01, 0.05**2).replace(periods_per_year=12).periods_per_year
        12.0
        """
        stale = ["conditional", "factors"] if {"mean", "cov", "draws"} & set(changes) else []
        stale += ["paths"] if "draws" in changes else []
        dropped: dict[str, Any] = dict.fromkeys(stale)
        return type(self)(**self._arguments() | dropped | changes)

    def __setattr__(self, name: str, value: object) -> None:
        raise FrozenInstanceError(f"A Predictive cannot be changed; use replace({name}=...).")

    def __delattr__(self, name: str) -> None:
        raise FrozenInstanceError("A Predictive cannot be changed.")

    def __reduce__(self) -> tuple:
        return partial(type(self), **self._arguments()), ()

    def _arguments(self) -> dict[str, Any]:
        return {k.lstrip("_"): v for k, v in vars(self).items() if k != "_normal_sample"}

    @cached_property
    def _normal_sample(self) -> pd.DataFrame:
        sample = normal_draws(self._mean.to_numpy(), self._cov.to_numpy(), _NORMAL_PAIRS)
        return pd.DataFrame(sample, columns=self.assets).rename_axis(index="draw")

    def _normal_loss(self, held: np.ndarray, deviations: float) -> float:
        variance = max(held @ self._cov.to_numpy() @ held, 0.0)
        return float(deviations * np.sqrt(variance) - self._mean.to_numpy() @ held)

    def _summary(self) -> Summary:
        table = pd.DataFrame({"mean": self._mean, "volatility": np.sqrt(np.diag(self._cov))})
        if self.annual.per_year != 1:
            table = table.join(self.annual_figures.add_prefix("annual "))
        table = table.dropna(axis="columns")
        periods = f"{self.horizon} period{'s' if self.horizon > 1 else ''}"
        return Summary(
            f"Predictive distribution of {'excess' if self.excess else 'total'} returns",
            {
                "horizon": periods,
                "periods a year": self.periods_per_year or "unknown",
                "as of": None if self.as_of is None else when(self.as_of),
                "shape": "normal" if self._draws is None else f"{len(self._draws):,} draws",
                "factors": self.factors and listing(self.factors.names),
                "stopped trading": listing(self.ended) or None,
                "does not exist": listing(existence.in_words(self.missing))
                if self.missing
                else None,
            },
            None if table.empty else table,
            formats={"periods a year": "g", "mean": ".3%", "volatility": ".3%"},
            default_format=PERCENT,
        )


def require_predictive(value: object) -> Predictive:
    """Refuse anything else where a `Predictive` is expected."""
    if not isinstance(value, Predictive):
        raise InputError(
            f"Expected a Predictive, not a {type(value).__name__}; make one with forecast(idata), "
            "Predictive.from_moments(mean, cov) or Predictive.from_draws(returns)."
        )
    return value
