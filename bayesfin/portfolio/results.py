"""What the optimisers return."""

from dataclasses import dataclass
from operator import index

import numpy as np
import pandas as pd

from bayesfin.display import PERCENT, Displayed, Summary
from bayesfin.labels import listing
from bayesfin.portfolio.mandate import Mandate
from bayesfin.portfolio.objectives import Objective, volatility
from bayesfin.predictive import Predictive
from bayesfin.predictive.attribution import volatility_parts


@dataclass(frozen=True, eq=False, repr=False)
class Portfolio(Displayed):
    """Weights, with annual figures under the predictive distribution that they were chosen for.

    Examples
    --------
    >>> from bayesfin.portfolio import equal_weights
    >>> portfolio = equal_weights(Predictive.from_moments([0.05, 0.07], np.eye(2) / 50))
    >>> round(portfolio.expected_return, 4), round(portfolio.volatility, 4)
    (0.06, 0.1)
    """

    title: str
    _mandate: Mandate
    _weights: np.ndarray
    # None where the weights depend on more than the moments.
    _objective: Objective | None = None

    @property
    def predictive(self) -> Predictive:
        """The distribution that the weights were chosen for."""
        return self._mandate.predictive

    @property
    def weights(self) -> pd.Series:
        """The fraction of wealth in each asset."""
        return pd.Series(self._weights, self.predictive.assets, name="weight", copy=True)

    @property
    def cash(self) -> float:
        """The fraction of wealth outside the assets; negative if it is borrowed."""
        return round(1 - float(self._weights.sum()), 9) + 0.0

    @property
    def expected_return(self) -> float:
        """The annual mean return, with cash and after costs; excess if the predictive's are."""
        return self.predictive.require_annual("expected_return").mean(self._mean)

    @property
    def volatility(self) -> float:
        """The annual standard deviation of the return."""
        return self.predictive.require_annual("volatility").volatility(self._mean, self._sd)

    @property
    def sharpe_ratio(self) -> float | None:
        """The annual Sharpe ratio; None without a risk-free rate, or without risk."""
        if self._mandate.risk_free is None or self._sd == 0:
            return None
        annual = self.predictive.require_annual("sharpe_ratio")
        return annual.sharpe_ratio(self._mean, self._sd, self._mandate.risk_free)

    @property
    def risk_contributions(self) -> pd.Series:
        """Each asset's share of the risk. They sum to 1; times `volatility`, they sum to that."""
        parts = volatility_parts(self._mandate.moments.cov, self._weights)
        shares = parts / (self._sd or 1.0) + 0.0
        return pd.Series(shares, self.predictive.assets, name="risk contribution")

    @property
    def trades(self) -> pd.Series | None:
        """The fraction of wealth to buy, or if negative to sell; None without ``current=``."""
        current = self._mandate.current
        return None if current is None else (self.weights - current).rename("trade")

    @property
    def turnover(self) -> float | None:
        """Purchases plus sales; None without ``current=``."""
        return None if (trades := self.trades) is None else float(trades.abs().sum())

    @property
    def cost(self) -> float:
        """The fraction of wealth paid to trade to the weights."""
        return self._mandate.paid(self._weights)

    @property
    def tracking_error(self) -> float | None:
        """The annual volatility relative to the benchmark; None without ``benchmark=``."""
        if self._mandate.benchmark is None:
            return None
        self.predictive.require_annual("tracking_error")
        active = self._mandate.annual_root @ (self._weights - self._mandate.benchmark)
        return float(np.linalg.norm(active))

    @property
    def _mean(self) -> float:
        return float(self._mandate.net_return(self._weights, self._mandate.mean))

    @property
    def _sd(self) -> float:
        return volatility(self._weights, self._mandate.moments)

    def _figures(self) -> dict[str, float | None]:
        label = "expected excess return" if self.predictive.excess else "expected return"
        if "cov" in self.predictive.missing:
            per_year, annual = self.predictive.horizons_per_year, self.predictive.annual
            mean = None if "mean" in self.predictive.missing else annual.mean(self._mean)
            return {f"{label} {'a year' if per_year else 'per horizon'}": mean}
        if self.predictive.horizons_per_year is None:
            return {f"{label} per horizon": self._mean, "volatility per horizon": self._sd}
        return {
            f"{label} a year": self.expected_return,
            "volatility a year": self.volatility,
            "Sharpe ratio": self.sharpe_ratio,
            "tracking error a year": self.tracking_error,
        }

    def _summary(self) -> Summary:
        trading = {"cash": self.cash or None, "turnover": self.turnover, "cost": self.cost or None}
        table = self.weights.to_frame()
        if "cov" not in self.predictive.missing:
            table = pd.concat([table, self.risk_contributions], axis=1)
        shown = held = self._weights != 0
        if (trades := self.trades) is not None:
            table, shown = table.assign(trade=trades), held | (trades != 0)
        if len(table) > 20:
            table = table[shown]
        ended = listing(self.predictive.ended) or None
        assets = {"assets held": f"{held.sum()} of {len(held)}", "stopped trading": ended}
        return Summary(
            self.title,
            self._figures() | trading | assets,
            table,
            formats={"Sharpe ratio": ".2f", "cost": ".3%"},
            default_format=PERCENT,
        )


@dataclass(frozen=True, eq=False, repr=False)
class Frontier(Displayed):
    """Portfolios from the least risk to the most return. ``frontier[i]`` is a `Portfolio`.

    Examples
    --------
    >>> from bayesfin.portfolio import frontier
    >>> line = frontier(Predictive.from_moments([0.05, 0.07], np.eye(2) / 50), points=3)
    >>> line.expected_return.round(3).tolist()
    [0.06, 0.065, 0.07]
    """

    title: str
    portfolios: tuple[Portfolio, ...]

    def __len__(self) -> int:
        return len(self.portfolios)

    def __getitem__(self, point: int) -> Portfolio:
        return self.portfolios[index(point)]

    @property
    def weights(self) -> pd.DataFrame:
        """The weights, point by asset."""
        rows = [each._weights for each in self.portfolios]
        return pd.DataFrame(np.array(rows), self._points, self[0].predictive.assets)

    @property
    def expected_return(self) -> pd.Series:
        """The annual expected return at each point."""
        return self._figure("expected_return")

    @property
    def volatility(self) -> pd.Series:
        """The annual volatility at each point."""
        return self._figure("volatility")

    @property
    def sharpe_ratio(self) -> pd.Series | None:
        """The annual Sharpe ratio at each point; None without a risk-free rate."""
        return None if self[0]._mandate.risk_free is None else self._figure("sharpe_ratio")

    @property
    def _points(self) -> pd.Index:
        return pd.RangeIndex(len(self), name="point")

    def _figure(self, name: str) -> pd.Series:
        values = [getattr(each, name) for each in self.portfolios]
        return pd.Series(values, self._points, name=name, dtype=float)

    def _summary(self) -> Summary:
        table = pd.DataFrame([each._figures() for each in self.portfolios], self._points)
        table = table.dropna(axis=1, how="all").assign(held=(self.weights != 0).sum(axis=1))
        return Summary(self.title, {}, table, {"Sharpe ratio": ".2f"}, PERCENT)
