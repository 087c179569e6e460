"""Whether a model's returns look like the real ones: their tails, clustering and leverage."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from numpy.lib.stride_tricks import sliding_window_view
from scipy import stats

from bayesfin import limits
from bayesfin.display import Displayed, Summary
from bayesfin.errors import InputError, report
from bayesfin.evaluation.replicas import Replicas
from bayesfin.labels import require_count, seeded

_SURPRISING = 0.025
_RECENT = 10
_LASTING = 100


@dataclass(frozen=True, eq=False, repr=False)
class PredictiveCheck(Displayed):
    """Statistics of the observed returns, beside those of series replicated from the model.

    Attributes
    ----------
    label : str
        The asset or portfolio.
    observed : Series
        By statistic.
    replicated : DataFrame
        Replicas by statistics.
    """

    label: str
    observed: pd.Series
    replicated: pd.DataFrame

    @property
    def table(self) -> pd.DataFrame:
        """By statistic: `observed`, the replicas' central 95%, `p_value` and a `verdict` on them.

        `p_value` is the share of replicas at or above the observed value.
        """
        lower, median, upper = self.replicated.quantile([_SURPRISING, 0.5, 1 - _SURPRISING]).values
        above = (self.replicated >= self.observed).mean()
        verdict = np.select(
            [above < _SURPRISING, above > 1 - _SURPRISING],
            ["model too low", "model too high"],
            "ok",
        )
        return self.observed.to_frame("observed").assign(
            lower=lower, median=median, upper=upper, p_value=above, verdict=verdict
        )

    def _summary(self) -> Summary:
        title, facts = f"Predictive check of {self.label}", {"replicas": len(self.replicated)}
        return Summary(title, facts, self.table, {"p_value": ".3f"}, ".3g")


def predictive_check(
    idata: xr.DataTree,
    *,
    weights: Any = None,
    draws: int = 500,
    model: pm.Model | None = None,
    name: str | None = None,
    random_seed: int | np.random.Generator | None = None,
) -> PredictiveCheck:
    """Check fat tails, volatility clustering and leverage against whole replicated series.

    Each replica has its own posterior draw and its own history, so that the model must make the
    clustering itself. docs/comparing.md defines the statistics.

    Parameters
    ----------
    idata : DataTree
        A fit of any model that can be forecast.
    weights : Series or dict, optional
        The portfolio to check; ``{"Enrgy": 1}`` is one asset. The default is equal weights.
    draws : int
        The number of replicas.
    model, name, random_seed
        As in `forecast`.

    Returns
    -------
    PredictiveCheck

    Examples
    --------
    >>> normal = bf.fit(bf.models.mean_covariance(bf.datasets.sp500()[-1000:]), method="exact")
    >>> bf.evaluation.predictive_check(normal).table.loc["kurtosis", "verdict"]
    'model too low'
    """
    require_count(draws, "draws", least=40, most=limits.DRAWS)
    replicas = Replicas.of(idata, weights, model, name, draws)
    blocks = map(_statistics, replicas.whole_series(seeded(random_seed)))
    replicated = pd.concat(blocks, ignore_index=True).rename_axis(index="replica")
    finite = np.isfinite(replicated).all(axis=1)
    if finite.mean() < 0.5:
        raise InputError("Most replicated series explode, so the model is unlike the returns.")
    if not finite.all():
        report(f"{(~finite).sum()} of {draws} replicated series exploded, and are left out.")
    observed = _statistics(replicas.observed.to_numpy()[None]).iloc[0].rename("observed")
    return PredictiveCheck(replicas.label, observed, replicated[finite])


def _statistics(returns: np.ndarray) -> pd.DataFrame:
    """Measure each row. Correlations are of ranks, which one crash can't dominate."""
    with np.errstate(all="ignore"):
        sd = returns.std(axis=1)
        z = (returns - returns.mean(axis=1, keepdims=True)) / sd[:, None]
        squares, size = z * z, np.abs(z)
        lasting = min(_LASTING, z.shape[1] // 3)
        moves, sizes = stats.rankdata(z, axis=1), stats.rankdata(size, axis=1)
        soon = sliding_window_view(sizes[:, 1:], _RECENT, axis=1).mean(axis=2)
        later = sliding_window_view(sizes[:, _RECENT:], lasting, axis=1).mean(axis=2)
        found = {
            "volatility": sd,
            "skewness": np.mean(squares * z, axis=1),
            "kurtosis": np.mean(squares * squares, axis=1),
            "worst loss": -z.min(axis=1),
            "autocorrelation": _correlation(moves, moves[:, 1:]),
            "clustering": _correlation(sizes, soon),
            "lasting clustering": _correlation(sizes, later),
            "leverage": _correlation(moves, soon),
        }
    return pd.DataFrame(found).rename_axis(columns="statistic")


def _correlation(now: np.ndarray, following: np.ndarray) -> np.ndarray:
    a, b = (x - x.mean(axis=1, keepdims=True) for x in (now[:, : following.shape[1]], following))
    return np.vecdot(a, b) / np.sqrt(np.vecdot(a, a) * np.vecdot(b, b))
