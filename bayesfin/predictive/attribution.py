"""Where a book's risk comes from: Euler's split of volatility, value at risk and shortfall."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesfin.display import Displayed, Summary
from bayesfin.errors import InputError
from bayesfin.labels import require_choice
from bayesfin.predictive import checks, risk
from bayesfin.predictive.factors import NEEDS_FACTORS, OTHER_SOURCES, FactorForm
from bayesfin.predictive.low_rank import Covariance

if TYPE_CHECKING:
    from bayesfin.predictive.distribution import Predictive

MEASURES = ("volatility", "expected_shortfall", "value_at_risk")
_DEFAULT_LEVEL = 0.95
_LEAST_NEIGHBOURS = 10


@dataclass(frozen=True, eq=False, repr=False)
class RiskContributions(Displayed):
    """A book's risk over the horizon, in the unit of its weights, split into parts that sum to it.

    Attributes
    ----------
    measure : str
    level : float or None
    prob : float
        The probability between `lower` and `upper`.
    total : float
    horizon : int
    excess : bool
        Whether the risk is that of returns over the risk-free rate.
    assets : DataFrame
        By asset: `weight`, `contribution` and `share`; `lower` and `upper` where the `Predictive`
        has posterior draws; and `error`, the standard error from simulation, where there is one.
    factors : DataFrame or None
        The same by factor, with the book's `exposure`, where the `Predictive` has factors. Two more
        rows hold "specific" risk and the "mean" return, which for volatility is the doubt about it.
    """

    measure: str
    level: float | None
    prob: float
    total: float
    horizon: int
    excess: bool
    assets: pd.DataFrame
    factors: pd.DataFrame | None = None

    @property
    def by_asset(self) -> pd.Series:
        """Each holding times the rate at which the risk grows with it."""
        return self.assets["contribution"]

    @property
    def by_factor(self) -> pd.Series:
        """Each exposure times the rate at which the risk grows with it, then the other sources."""
        if self.factors is None:
            raise InputError(f"Risk by factor {NEEDS_FACTORS}")
        return self.factors["contribution"]

    @property
    def title(self) -> str:
        """The measure, in words."""
        words = self.measure.replace("_", " ").capitalize()
        return words if self.level is None else f"{words} at {self.level * 100:g}%"

    @property
    def in_money(self) -> bool:
        """Whether the weights are too large to be fractions of wealth."""
        return checks.are_money(self.assets["weight"])

    def _summary(self) -> Summary:
        facts = {
            "total": self.total,
            "horizon": f"{self.horizon:,} period{'s' * (self.horizon > 1)}",
            "returns": "excess" if self.excess else None,
            "intervals": f"{self.prob * 100:g}%" if "lower" in self.assets else None,
        }
        formats = {"share": ".1%", "weight": ",.2f" if self.in_money else ".2%"}
        amount = (",.0f" if abs(self.total) >= 1000 else ",.2f") if self.in_money else ".3%"
        return Summary(f"{self.title}, by asset", facts, self.assets, formats, amount)

    def _summaries(self) -> list[Summary]:
        first = self._summary()
        if self.factors is None:
            return [first]
        spell = (f"{{:z{first.default_format}}}" if self.in_money else "{:z.4g}").format
        exposures = self.factors["exposure"].map(spell, na_action="ignore").fillna("")
        table = self.factors.assign(exposure=exposures)
        return [first, replace(first, title=f"{self.title}, by factor", facts={}, table=table)]

    def __repr__(self) -> str:
        return "\n\n".join(summary.text() for summary in self._summaries())

    def _repr_html_(self) -> str:
        return "".join(summary.html() for summary in self._summaries())


def volatility_parts(cov: Covariance, held: np.ndarray) -> np.ndarray:
    """Split the standard deviation of a book by asset, for one covariance or a stack of them."""
    parts = held * (cov @ held)
    return _over_root(parts, parts.sum(axis=-1, keepdims=True))


def attribute(
    predictive: "Predictive", weights: object, measure: str, level: float | None, prob: float
) -> RiskContributions:
    """Do the work of `Predictive.risk_contributions`."""
    require_choice(measure, MEASURES, "measure")
    prob = checks.probability_level(prob, "prob")
    held = checks.holdings(weights, predictive.assets)
    split: _Split
    if measure == "volatility":
        if level is not None:
            raise InputError(
                'level= has no effect on volatility; pass measure="expected_shortfall" or '
                '"value_at_risk" with it.'
            )
        split = _Split(predictive, held, prob, deviations=1.0, drift=0.0)
    else:
        level = checks.probability_level(_DEFAULT_LEVEL if level is None else level)
        # The measure itself refuses a level out of reach, and a tail with no mean.
        total = getattr(predictive, measure)(level, weights)
        split = _tail_split(predictive, held, prob, measure, level, total)
    assets = split.by_asset()
    total = float(assets["contribution"].sum()) if level is None else total
    assets.insert(0, "weight", held)
    factors = None if predictive.factors is None else split.by_factor(predictive.factors)
    terms = predictive.horizon, predictive.excess
    return RiskContributions(measure, level, prob, total, *terms, assets, factors)


@dataclass(frozen=True)
class _Tail:
    """A tail measure as a weighted sum of some draws' losses, which splits as the losses do.

    `edge` weighs the same draws to give the loss expected at the value at risk. For that measure,
    `ranks` holds each draw's distance from it, in standard errors of a quantile. `copies` counts
    each draw's repeats, which resampling leaves and which add no precision.
    """

    rows: np.ndarray
    copies: np.ndarray
    weights: np.ndarray
    edge: np.ndarray
    ranks: np.ndarray | None = None

    def parts(self, losses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Give the contribution of each column of losses in `rows`, and its standard error."""
        parts, spread = self.weights @ losses, losses - self.edge @ losses
        noise = self.copies * self.weights**2
        if self.ranks is not None:
            # The regression's own noise, and that of the quantile, which moves along its slope.
            slope = self.ranks @ spread / (self.ranks @ self.ranks)
            of_line = noise @ (spread - np.outer(self.ranks, slope)) ** 2
            return parts, np.sqrt(of_line + self.copies.mean() * slope**2)
        return parts, np.sqrt(noise @ spread**2)


@dataclass(frozen=True)
class _Split:
    """A measure that is `deviations` times the volatility, less `drift` times the mean.

    That is the measure itself for volatility and for a normal distribution. With a `tail` it only
    says how the parts move from one posterior draw to another.
    """

    predictive: "Predictive"
    held: np.ndarray
    prob: float
    deviations: Any
    drift: float
    tail: _Tail | None = None

    def by_asset(self) -> pd.DataFrame:
        predictive, given = self.predictive, self.predictive.conditional
        pooled = each = None
        if self.deviations is not None:
            pooled = self._of_moments(predictive.mean.to_numpy(), predictive.cov.to_numpy())
            each = None if given is None else self._of_moments(given.mean, given.cov)
        losses = self.tail and predictive.draws.to_numpy()[self.tail.rows] * -self.held
        return self._table(predictive.assets, pooled, each, losses)

    def by_factor(self, form: FactorForm) -> pd.DataFrame:
        held, given = self.held, form.given
        exposures, mean = held @ given.loadings, form.asset_means @ held
        shared = exposures * (given.factor_cov @ exposures[..., None])[..., 0]
        variances = np.column_stack([shared, given.specific @ held**2, np.zeros(len(mean))])
        each = self.deviations * _over_root(variances, variances.sum(axis=1, keepdims=True))
        each[:, -1] -= self.drift * mean
        # Specific risk is whatever is left, so that the parts sum to the predictive's own total.
        variance, parts = held @ self.predictive.cov.to_numpy() @ held, variances.mean(axis=0)
        parts[-1] = mean.var()
        parts[-2] += variance - parts.sum()
        pooled = self.deviations * _over_root(parts, variance)
        pooled[-1] -= self.drift * (self.predictive.mean.to_numpy() @ held)
        losses = None
        if self.tail is not None and form.origins is not None and form.outcomes is not None:
            rows, origins = self.tail.rows, form.origins[self.tail.rows]
            moves = exposures[origins] * (form.outcomes[rows] - form.factor_means[origins])
            rest = self.predictive.draws.to_numpy()[rows] @ held - moves.sum(axis=1) - mean[origins]
            losses = -np.column_stack([moves, rest, mean[origins]])
        table = self._table(pd.Index([*form.names, *OTHER_SOURCES]), pooled, each, losses)
        table.insert(0, "exposure", [*exposures.mean(axis=0), np.nan, np.nan])
        return table

    def _of_moments(self, mean: np.ndarray, cov: Any) -> np.ndarray:
        parts = volatility_parts(cov, self.held)
        return self.deviations * parts - self.drift * self.held * mean

    def _table(self, names: pd.Index, pooled: Any, each: Any, losses: Any) -> pd.DataFrame:
        parts, error = (pooled, None) if self.tail is None else self.tail.parts(losses)
        columns = {"contribution": parts + 0.0, "share": parts / (parts.sum() or 1.0) + 0.0}
        if each is not None and len(each) > 1:
            upper = (1 + self.prob) / 2
            low, middle, high = np.quantile(each, [1 - upper, 0.5, upper], axis=0) + parts - pooled
            # The interval moves with the simulated part, so it carries that part's error.
            noise = 0 if error is None else risk.normal_quantile(upper) * error
            columns["lower"] = middle - np.hypot(middle - low, noise)
            columns["upper"] = middle + np.hypot(high - middle, noise)
        # The standard error of a tail's mean takes a variance; that of a quantile does not.
        if self.tail and not (self.tail.ranks is None and "cov" in self.predictive.missing):
            columns["error"] = error
        return pd.DataFrame(columns, names)


def _tail_split(
    predictive: "Predictive",
    held: np.ndarray,
    prob: float,
    measure: str,
    level: float,
    total: float,
) -> _Split:
    shortfall = measure == "expected_shortfall"
    if predictive.is_normal:
        multiple = risk.normal_tail_mean(level) if shortfall else risk.normal_quantile(level)
        return _Split(predictive, held, prob, multiple, 1.0)
    tail = _tail(predictive.draws.to_numpy(), held, level, shortfall)
    deviations = None
    if predictive.conditional is not None or predictive.factors is not None:
        sd = volatility_parts(predictive.cov.to_numpy(), held).sum()
        deviations = (total + predictive.mean.to_numpy() @ held) / (sd or 1.0)
    return _Split(predictive, held, prob, deviations, 1.0, tail)


def _tail(draws: np.ndarray, held: np.ndarray, level: float, shortfall: bool) -> _Tail:
    """Weigh the worst draws.

    The one draw at the value at risk would be all noise, so the parts of that measure come from a
    straight line through its neighbours, which keeps their sum exact.
    """
    losses, size = draws @ -held, risk.tail_size(len(draws), level)
    reach = max(size * 0.75, _LEAST_NEIGHBOURS)
    rows = np.argsort(-losses, kind="stable")[: int(size + reach) + 1]
    rank, gap = np.arange(len(rows)), losses[rows] - risk.loss_quantile(losses, level)
    near = np.abs(rank - size) <= reach
    centred = np.where(near, gap - gap[near].mean(), 0)
    edge = near / near.sum() - gap[near].mean() * centred / (centred @ centred or 1.0)
    _, which, counts = np.unique(draws[rows], axis=0, return_inverse=True, return_counts=True)
    if shortfall:
        return _Tail(rows, counts[which], np.clip(size - rank, 0, 1) / size, edge)
    ranks = np.where(near, rank - size, 0) / np.sqrt(size * level)
    return _Tail(rows, counts[which], edge, edge, ranks)


def _over_root(parts: np.ndarray, variance: np.ndarray) -> np.ndarray:
    return np.where(variance > 0, parts, 0) / np.sqrt(np.where(variance > 0, variance, 1))
