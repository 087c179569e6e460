"""Any of our models as a prior estimator of skfolio."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np

from bayesfin.data.tables import as_table
from bayesfin.errors import InputError
from bayesfin.evaluation.history import Windows
from bayesfin.evaluation.windows import Modeller
from bayesfin.labels import listing
from bayesfin.models import mean_covariance

try:
    from skfolio.prior import BasePrior
    from sklearn.utils.validation import validate_data
except ImportError:
    BasePrior = object

_LEAST_DATES = 3


class SkfolioPrior(BasePrior):
    """Give skfolio's optimisers the predictive moments and draws of a model, for one period.

    Draws are exact where the model allows, as in `backtest`. An asset that has too few returns, or
    has stopped trading, is marked as not investable.

    Parameters
    ----------
    model : callable, optional
        From a DataFrame of decimal simple returns to a model; `mean_covariance` by default.
    model_options, fit_options, forecast_options : dict, optional
        Keywords for `model`, `fit` and `forecast`. A grid search can vary them.
    random_seed : int, optional

    Attributes
    ----------
    return_distribution_ : skfolio.prior.ReturnDistribution
    predictive_ : Predictive

    Examples
    --------
    >>> from skfolio.optimization import MeanRisk  # doctest: +SKIP
    >>> MeanRisk(prior_estimator=bf.SkfolioPrior()).fit(bf.datasets.industries())  # doctest: +SKIP
    """

    def __init__(
        self,
        model: Callable[..., Any] | None = None,
        model_options: Mapping[str, Any] | None = None,
        fit_options: Mapping[str, Any] | None = None,
        forecast_options: Mapping[str, Any] | None = None,
        random_seed: int | None = None,
    ) -> None:
        if BasePrior is object:
            raise ImportError("SkfolioPrior needs skfolio: pip install 'bayesfin[skfolio]'")
        self.model = model
        self.model_options = model_options
        self.fit_options = fit_options
        self.forecast_options = forecast_options
        self.random_seed = random_seed

    def fit(self, X: Any, y: Any = None, **fit_params: Any) -> Self:
        """Fit the model to the returns `X`; `y` is ignored, as in skfolio's own empirical prior."""
        if fit_params:
            raise InputError(f"{listing(fit_params)} has no effect; use fit_options.")
        validate_data(self, X, ensure_all_finite="allow-nan")
        table = as_table(X, "X")
        past = Windows.whole(table, _LEAST_DATES)
        function = partial(self.model or mean_covariance, **self.model_options or {})
        options = {"random_seed": self.random_seed, "quick": True}
        modeller = Modeller.of(
            function, X, dict(self.fit_options or {}), self.forecast_options, **options
        )
        self.predictive_, _ = modeller.forecast(1, past)
        assets = self.predictive_.assets
        if len(lacking := past.columns[~past.columns.isin(assets)]):
            raise InputError(f"The model gives no forecast of {listing(lacking)}, a column of X.")
        # Position -1 is a NaN, which is how skfolio marks an asset that can't be held.
        at, given = assets.get_indexer(table.columns), self.predictive_.to_skfolio()
        self.return_distribution_ = replace(
            given,
            mu=np.append(given.mu, np.nan)[at],
            covariance=np.pad(given.covariance, (0, 1), constant_values=np.nan)[np.ix_(at, at)],
            returns=np.pad(given.returns, [(0, 0), (0, 1)], constant_values=np.nan)[:, at],
        )
        return self
