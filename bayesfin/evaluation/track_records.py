"""What a backtest of portfolios gives: returns, weights, and the figures that judge them."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayesfin.data.dates import span
from bayesfin.data.returns import Convention
from bayesfin.display import PERCENT, Displayed, Summary
from bayesfin.predictive import checks

RISK_AVERSION = 3.0
_RATIOS = ("Sharpe ratio", "its standard error", "Sharpe ratio less the model's", "error of that")


@dataclass(frozen=True, eq=False, repr=False)
class Backtest(Displayed):
    """A strategy's record out of sample. Returns are decimal and simple, whatever went in.

    Attributes
    ----------
    weights : DataFrame
        After each rebalancing, by the first date on which they are held.
    returns : Series
        Of each period, after costs.
    turnover : Series
        Purchases plus sales at each rebalancing, as a fraction of wealth.
    costs : Series
        The fraction of wealth paid in each period.
    risk_free : Series or None
        What cash returned in each period, where a rate is known.
    baselines : dict of Backtest
        "equal weights" and "plug-in Markowitz", on the same dates and at the same costs.
    failures : dict
        By date, why a rebalancing was skipped.
    """

    weights: pd.DataFrame
    returns: pd.Series
    turnover: pd.Series
    costs: pd.Series
    risk_free: pd.Series | None
    baselines: Mapping[str, "Backtest"]
    failures: Mapping[Hashable, str]
    periods_per_year: float | None
    window: str

    @property
    def wealth(self) -> pd.Series:
        """What 1 has grown to at the end of each period."""
        return (1 + self.returns).cumprod().rename("wealth")

    @property
    def drawdown(self) -> pd.Series:
        """The share of the highest wealth so far, the first 1 included, that has been lost."""
        wealth = self.wealth
        return (1 - wealth / wealth.cummax().clip(lower=1)).rename("drawdown")

    @property
    def strategies(self) -> dict[str, "Backtest"]:
        """This record, named "model", and then the baselines."""
        return {"model": self, **self.baselines}

    def summary(self, risk_aversion: float = RISK_AVERSION) -> pd.DataFrame:
        """Give annual figures after costs, a row for the model and for each baseline.

        docs/backtests.md defines each column.

        Parameters
        ----------
        risk_aversion : float
            A in the certainty equivalent: the mean less A/2 times the variance.

        Examples
        --------
        >>> result = bf.backtest(bf.datasets.industries()[-126:], model=bf.baselines.ledoit_wolf)
        >>> result.summary().index.tolist()
        ['model', 'equal weights', 'plug-in Markowitz']
        """
        aversion = checks.number(risk_aversion, "risk_aversion", least=0)
        per_year = Convention(periods_per_year=self.periods_per_year).per_year("A summary")
        rows = {
            name: record._figures(per_year, aversion, self)
            for name, record in self.strategies.items()
        }
        table = pd.DataFrame.from_dict(rows, orient="index").rename_axis("strategy")
        return table if self.baselines else table.drop(columns=list(_RATIOS[2:]))

    def _figures(self, per_year: float, aversion: float, model: "Backtest") -> dict[str, float]:
        mean, variance = per_year * self.returns.mean(), per_year * self.returns.var()
        years, root = len(self.returns) / per_year, per_year**0.5
        (ratio, influence), (theirs, their_influence) = self._sharpe(), model._sharpe()
        ratios = ratio, influence.sem(), ratio - theirs, (influence - their_influence).sem()
        return {
            "return": mean,
            "compound return": self.wealth.iloc[-1] ** (1 / years) - 1,
            "volatility": variance**0.5,
            **{name: root * value for name, value in zip(_RATIOS, ratios, strict=True)},
            "worst drawdown": self.drawdown.max(),
            "turnover": self.turnover.iloc[1:].sum() / years,
            "costs": self.costs.sum() / years,
            "certainty equivalent": mean - aversion / 2 * variance,
        }

    def _sharpe(self) -> tuple[float, pd.Series]:
        """Give the ratio per period, and each date's influence on it, for the delta method."""
        excess = self.returns if self.risk_free is None else self.returns - self.risk_free
        sd = excess.std() if excess.std() > 1e-12 else np.nan
        ratio, z = excess.mean() / sd, (excess - excess.mean()) / sd
        return ratio, z - ratio / 2 * (z**2 - 1)

    def _summary(self) -> Summary:
        facts = {
            "dates": f"{span(self.returns.index)} ({len(self.returns):,} periods)",
            "window": self.window,
            "rebalancings": len(self.weights),
            "skipped": len(self.failures) or None,
            "risk-free rate": "not given, so taken as 0" if self.risk_free is None else None,
        }
        if self.periods_per_year is None:
            return Summary("Backtest; annual figures need periods_per_year=", facts)
        table = self.summary()
        spelled = {
            k: table[k].map(f"{{:z{'.2f' if k in _RATIOS else PERCENT}}}".format) for k in table
        }
        shown = pd.DataFrame(spelled).T.rename_axis(columns=None)
        return Summary("Backtest: annual figures after costs", facts, shown)
