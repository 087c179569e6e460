"""Probability integral transforms: where each return fell in its own one-step forecast."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from scipy import stats

from bayesfin import limits
from bayesfin.display import Displayed, Summary
from bayesfin.evaluation.replicas import Replicas
from bayesfin.labels import require_count, seeded

_TAIL = 0.01
_LAGS = 10


@dataclass(frozen=True, eq=False, repr=False)
class Transforms(Displayed):
    """Probability integral transforms, which a true model makes uniform and independent.

    Attributes
    ----------
    label : str
        The asset or portfolio.
    values : Series
        By date, the probability that the model gave to a lower return.
    """

    label: str
    values: pd.Series

    @property
    def table(self) -> pd.DataFrame:
        """By property of a true model: the `test` of it, its `statistic` and its `p_value`."""
        u = self.values.to_numpy()
        uniform = stats.kstest(u, "uniform")
        rows = {"uniform": ("Kolmogorov-Smirnov", uniform.statistic, uniform.pvalue)}
        for side, beyond in {"lower": u < _TAIL, "upper": u > 1 - _TAIL}.items():
            p_value = stats.binomtest(int(beyond.sum()), len(u), _TAIL).pvalue
            rows[f"{_TAIL:.0%} in the {side} tail"] = "binomial", beyond.mean(), p_value
        for what, x in {"levels": u, "sizes": np.abs(u - 0.5)}.items():
            statistic = _ljung_box(x)
            rows[f"independent {what}"] = "Ljung-Box", statistic, stats.chi2.sf(statistic, _LAGS)
        return pd.DataFrame.from_dict(rows, "index", columns=["test", "statistic", "p_value"])

    def _summary(self) -> Summary:
        title = f"Probability integral transforms of {self.label}"
        return Summary(title, {"dates": len(self.values)}, self.table, {"p_value": ".3f"}, ".3g")


def pit(
    idata: xr.DataTree,
    *,
    weights: Any = None,
    draws: int = 1000,
    model: pm.Model | None = None,
    name: str | None = None,
    random_seed: int | np.random.Generator | None = None,
) -> Transforms:
    """Find each return's place in the model's distribution for its date, given the dates before.

    The parameters come from the whole fit, which flatters a model a little. A model that filters
    and has registered no `one_step` is checked on its last 250 dates, or the later half if fewer.

    Parameters
    ----------
    idata : DataTree
        A fit of any model that can be forecast.
    weights : Series or dict, optional
        As in `predictive_check`.
    draws : int
        Simulated returns for each date. Under a true model any number gives uniform values.
    model, name, random_seed
        As in `forecast`.

    Returns
    -------
    Transforms

    Examples
    --------
    >>> normal = bf.fit(bf.models.mean_covariance(bf.datasets.sp500()[-1000:]), method="exact")
    >>> bool(bf.evaluation.pit(normal).table.loc["independent sizes", "p_value"] < 0.001)
    True
    """
    require_count(draws, "draws", least=100, most=limits.DRAWS)
    replicas, rng = Replicas.of(idata, weights, model, name, draws), seeded(random_seed)
    below, ties = np.zeros((2, 1))
    for block in replicas.given_the_past(rng):
        observed = replicas.observed.iloc[-block.shape[1] :]
        below = below + np.sum(block < observed.to_numpy(), axis=0)
        ties = ties + np.sum(block == observed.to_numpy(), axis=0)
    # A random place among its equals makes the rank exactly uniform.
    values = (below + (ties + 1) * rng.random(len(below))) / (draws + 1)
    return Transforms(replicas.label, pd.Series(values, observed.index, name="pit"))


def _ljung_box(values: np.ndarray) -> float:
    x, count = values - values.mean(), len(values)
    terms = ((x[k:] @ x[:-k] / (x @ x)) ** 2 / (count - k) for k in range(1, _LAGS + 1))
    return count * (count + 2) * sum(terms)
