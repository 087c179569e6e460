"""What a backtest of risk forecasts gives."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayesfin.data.dates import span
from bayesfin.display import PERCENT, Displayed, Summary
from bayesfin.evaluation import coverage


@dataclass(frozen=True, eq=False, repr=False)
class RiskBacktest(Displayed):
    """Risk forecasts beside what happened, each by the first date of its horizon.

    Attributes
    ----------
    returns : Series
        Over the horizon: decimal and simple, times the weights, and excess if the forecasts are.
    value_at_risk, expected_shortfall : Series
        Positive losses. The latter is NaN where the model has none.
    tested : Series of bool
        The forecasts that the tests count, whose horizons do not overlap.
    failures : dict
        By the date of a refit, why it gave no forecasts.
    """

    returns: pd.Series
    value_at_risk: pd.Series
    expected_shortfall: pd.Series
    tested: pd.Series
    level: float
    horizon: int
    failures: Mapping[Hashable, str]
    window: str
    in_money: bool

    @property
    def breaches(self) -> pd.Series:
        """Whether each loss exceeded its value at risk."""
        return (-self.returns > self.value_at_risk).rename("breach")

    @property
    def tests(self) -> pd.DataFrame:
        """Kupiec's test of the rate, Christoffersen's of independence, and both together."""
        return coverage.coverage_tests(self._hits, self.level)

    @property
    def traffic_light(self) -> coverage.TrafficLight:
        """The Basel zone of the last 250 tested forecasts."""
        return coverage.traffic_light(self._hits, self.level)

    def summary(self) -> pd.Series:
        """Give the main figures of the tested forecasts; docs/backtests.md defines them.

        Examples
        --------
        >>> returns = bf.datasets.sp500()[-500:]
        >>> result = bf.backtest_risk(returns, bf.baselines.sample_moments, window=250)
        >>> result.summary()[["forecasts", "breaches"]].tolist()
        [250, 15]
        """
        hit = self.breaches & self.tested
        beyond = (-self.returns - self.value_at_risk)[self.tested]
        shortfall = (-self.returns / self.expected_shortfall)[hit]
        figures = {
            "forecasts": len(self._hits),
            "breaches": int(hit.sum()),
            "expected breaches": len(self._hits) * (1 - self.level),
            "breach rate": float(self._hits.mean()),
            **{f"{name} p-value": float(p) for name, p in self.tests["p-value"].items()},
            "traffic light": self.traffic_light.zone,
            "mean value at risk": float(self.value_at_risk[self.tested].mean()),
            "loss over expected shortfall": float(shortfall.mean()),
            "quantile loss": float((beyond * (self.level - (beyond <= 0))).mean()),
        }
        return pd.Series(figures, dtype=object, name="figure")

    @property
    def _hits(self) -> np.ndarray:
        return self.breaches[self.tested].to_numpy().astype(int)

    def _summary(self) -> Summary:
        figures, light = self.summary().dropna().to_dict(), self.traffic_light
        figures["traffic light"] = f"{light.zone} ({light.breaches} in the last {light.dates})"
        facts = {
            "dates": span(self.returns.index),
            "window": self.window,
            "failed refits": len(self.failures) or None,
            "overlapping, so not tested": int((~self.tested).sum()) or None,
        }
        periods = f"{self.horizon} period{'s' if self.horizon > 1 else ''}"
        formats = {"breach rate": PERCENT, "expected breaches": ".1f"}
        formats["mean value at risk"] = ",.2f" if self.in_money else PERCENT
        title = f"Backtest of {100 * self.level:g}% value at risk over {periods}"
        return Summary(title, facts | figures, formats=formats, default_format=".3g")
