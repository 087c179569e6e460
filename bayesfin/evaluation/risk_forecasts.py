"""The job of one refit in a backtest of risk: a fit, and the forecasts until the next."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bayesfin.data.tables import has_dates
from bayesfin.data.watching import Reading
from bayesfin.errors import InputError
from bayesfin.evaluation.windows import Modeller, over_horizon
from bayesfin.inference.averaging import Average
from bayesfin.inference.forecasting import forecast, predictive_of
from bayesfin.inference.jobs import Misuse
from bayesfin.inference.news import after, is_by_date
from bayesfin.inference.updating import trusted, with_new_data
from bayesfin.labels import listing
from bayesfin.models.fitted import Fitted
from bayesfin.predictive import Predictive, risk

# Each forecast has this many draws in its tail, which makes a 99% VaR steady to about 1%.
_TAIL_DRAWS, _LEAST_DRAWS, _MOST_DRAWS = 500, 20_000, 1_000_000
_POSTERIOR_DRAWS = 1000
_OVERLAP = 5  # dates, enough to show their frequency

type Figures = tuple[float, float]


@dataclass(frozen=True)
class Block:
    """Each forecast's value at risk and expected shortfall, and the terms that they are in."""

    figures: list[Figures]
    excess: bool
    periods_per_year: float | None
    reading: Reading | None


@dataclass(frozen=True)
class Forecaster:
    """Fits `past`, then forecasts after each of `steps` rows of `later`."""

    modeller: Modeller
    level: float
    horizon: int
    held: pd.Series

    def __call__(self, past: pd.DataFrame, later: pd.DataFrame, steps: np.ndarray) -> Block:
        made, reading = self.modeller.run(past)
        if isinstance(made, Predictive):
            figures = [self._figures(over_horizon(made, self.horizon))] * len(steps)
            return Block(figures, made.excess, made.periods_per_year, reading)
        options, rng = self._options, self.modeller.generator(past)
        fits = [
            trusted(idata, None, options["name"], options["force"])
            for idata in (made.fits.values() if isinstance(made, Average) else [made])
        ]
        later, steps = _since(fits[0], past, later, steps)
        predict = partial(forecast, made, self.horizon, random_seed=rng, **options)
        if not any(fit.family.filters for fit in fits):
            figures = self._unfiltered(predict, later, steps)
        elif isinstance(made, Average):
            news = (self._news(past, later[:n], reading) for n in steps)
            figures = [self._figures(predict(**each)) for each in news]
        else:
            unseen = len(later) - steps
            figures = list(self._filtered(fits[0], self._news(past, later, reading), unseen, rng))
        terms = fits[0].convention
        return Block(figures, terms.excess, terms.periods_per_year, reading)

    @property
    def _options(self) -> dict[str, Any]:
        draws = int(np.clip(round(_TAIL_DRAWS / (1 - self.level)), _LEAST_DRAWS, _MOST_DRAWS))
        defaults = {"draws": draws, "exog": None, "name": None, "force": False}
        return {**defaults, "parameter_uncertainty": True, **self.modeller.forecast_options}

    def _unfiltered(
        self, predict: Callable[..., Predictive], later: pd.DataFrame, steps: np.ndarray
    ) -> list[Figures]:
        """With no state, only its regressors can move a forecast."""
        if not is_by_date(exog := self._options["exog"]):
            return [self._figures(predict())] * len(steps)
        return [self._figures(predict(exog=after(exog, later[:n]))) for n in steps]

    def _filtered(
        self, fit: Fitted, news: dict[str, Any], unseen: np.ndarray, rng: np.random.Generator
    ) -> Iterator[Figures]:
        """Forecast with each count of `unseen` rows at the end of the news held back."""
        options = self._options
        draws, exog = options["draws"], options["exog"]
        fit = fit.thinned(_POSTERIOR_DRAWS) if options["parameter_uncertainty"] else fit.at_mean()
        if news:
            fit = with_new_data(fit, news["new_data"], exog, news["risk_free"])
        rows = len(fit.returns) - unseen * bool(news)
        if news and self.horizon == 1 and exog is None and "onwards" in fit.family.abilities:
            return self._in_one_pass(fit, rows, draws, rng)
        known = (replace(fit, tables={k: v.iloc[:n] for k, v in fit.tables.items()}) for n in rows)
        return (self._figures(predictive_of(x, self.horizon, draws, exog, rng)) for x in known)

    def _in_one_pass(
        self, fit: Fitted, rows: np.ndarray, draws: int, rng: np.random.Generator
    ) -> Iterator[Figures]:
        """Filter once for all dates, where `forecast` would filter from the start for each."""
        (size,) = self._holdings(fit.assets)
        padded = fit.returns.reset_index(drop=True).reindex(range(rows[-1] + 1))
        fit = replace(fit, tables={**fit.tables, fit.response: padded}).resampled(_POSTERIOR_DRAWS)
        for values in fit.family.ability("onwards")(fit, rows, -(-draws // fit.size), rng):
            losses = -size * np.maximum(fit.convention.to_simple(values.ravel()), -1)
            yield risk.loss_quantile(losses, self.level), risk.tail_mean(losses, self.level)

    def _news(
        self, past: pd.DataFrame, later: pd.DataFrame, reading: Reading | None
    ) -> dict[str, Any]:
        """Give the keywords with which `forecast` takes in the returns since the fit."""
        if later.isna().all(axis=None):
            return {}
        if reading is None:
            raise Misuse(
                "The model changes the returns before it fits them, so later returns can't be "
                "filtered through its fit. Change them before the backtest, or pass refit_every=1."
            )
        rate = reading.keywords["risk_free"]
        if not has_dates(later) and (np.ndim(rate) or self._options["exog"] is not None):
            raise Misuse(
                "Between refits, exog and a Series of risk_free are matched with the returns by "
                "date; give both dates."
            )
        if has_dates(later):  # the fit's last dates show that none is skipped, even at a closure
            overlap = past.loc[past.index < later.index[0], later.columns][-_OVERLAP:]
            later = pd.concat([overlap, later])
        else:
            later = later.reset_index(drop=True)
        return {"new_data": later, "risk_free": rate if np.ndim(rate) else None}

    def _figures(self, predictive: Predictive) -> Figures:
        held = pd.Series(self._holdings(predictive.assets), predictive.assets)
        var = predictive.value_at_risk(self.level, held)
        if "expected_shortfall" in predictive.missing:
            return var, np.nan
        return var, predictive.expected_shortfall(self.level, held)

    def _holdings(self, assets: pd.Index) -> np.ndarray:
        names = self.held.index
        if len(assets) == 1 == len(names) and (self.modeller.takes_series or assets[0] == 0):
            return self.held.to_numpy()
        if len(lacking := names[~names.isin(assets)]):
            raise InputError(f"The model gives no forecast of {listing(lacking)}, which is held.")
        return self.held.reindex(assets, fill_value=0.0).to_numpy()


def _since(
    fit: Fitted, past: pd.DataFrame, later: pd.DataFrame, steps: np.ndarray
) -> tuple[pd.DataFrame, np.ndarray]:
    """Count from the last return of the fit's own assets, which may lie before the window's end."""
    own = past.columns[past.columns.isin(fit.assets)]
    own = own if len(own) else past.columns
    empty = int(past[own].notna().any(axis=1).to_numpy()[::-1].argmax())
    return pd.concat([past.iloc[len(past) - empty :], later])[own], steps + empty
