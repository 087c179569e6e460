"""The job of one refit in a backtest of risk: a fit, and the forecasts until the next."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bayesfin.data.periods import Calendar
from bayesfin.data.screening import already_screened
from bayesfin.data.tables import has_dates
from bayesfin.data.watching import Reading
from bayesfin.errors import InputError
from bayesfin.evaluation.history import Windows
from bayesfin.evaluation.windows import Modeller, over_horizon
from bayesfin.inference.averaging import Average
from bayesfin.inference.forecasting import forecast, predictive_of
from bayesfin.inference.jobs import Misuse
from bayesfin.inference.updating import trading_of, trusted, with_new_data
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
    """Fits `past`, then forecasts after each of `steps` more rows; `known` ends at the last."""

    modeller: Modeller
    level: float
    horizon: int
    held: pd.Series

    def __call__(self, past: pd.DataFrame, known: Windows, steps: np.ndarray) -> Block:
        with already_screened():
            made, reading = self.modeller.run(past)
            start = len(known.table) - steps[-1]
            if not isinstance(made, Predictive):
                return self._from_fit(made, reading, past, known.since(start, past.columns), steps)
            anew = (self.modeller.run(known.before(start + n))[0] if n else made for n in steps)
            figures = [self._figures(over_horizon(each, self.horizon)) for each in anew]
            return Block(figures, made.excess, made.periods_per_year, reading)

    def _from_fit(
        self,
        made: Any,
        reading: Reading | None,
        past: pd.DataFrame,
        later: pd.DataFrame,
        steps: np.ndarray,
    ) -> Block:
        options, rng = self._options, self.modeller.generator(past)
        fits = [
            trusted(idata, None, options["name"], options["force"])
            for idata in (made.fits.values() if isinstance(made, Average) else [made])
        ]
        lasts = past.index[-1:].append(later.index)[steps]
        later, steps = _since(fits[0], past, later, steps)
        predict = partial(forecast, made, self.horizon, random_seed=rng, **options)
        if not any(fit.family.filters for fit in fits):
            figures = self._unfiltered(predict, lasts)
        elif isinstance(made, Average):
            figures = []
            for n, last in zip(steps, lasts, strict=True):
                news = self._news(past, later.iloc[:n], reading)
                exog = self.modeller.coming(last, self.horizon, with_past=bool(news))
                figures.append(self._figures(predict(**news, exog=exog)))
        else:
            news, unseen = self._news(past, later, reading), len(later) - steps
            figures = list(self._filtered(fits[0], news, unseen, lasts, rng))
        terms = fits[0].convention
        return Block(figures, terms.excess, terms.periods_per_year, reading)

    @property
    def _options(self) -> dict[str, Any]:
        draws = int(np.clip(round(_TAIL_DRAWS / (1 - self.level)), _LEAST_DRAWS, _MOST_DRAWS))
        defaults = {"draws": draws, "exog": None, "name": None, "force": False}
        return {**defaults, "parameter_uncertainty": True, **self.modeller.forecast_options}

    def _unfiltered(self, predict: Callable[..., Predictive], lasts: pd.Index) -> list[Figures]:
        """With no state, only its regressors can move a forecast."""
        if self.modeller.exog is None:
            return [self._figures(predict())] * len(lasts)
        return [self._figures(predict(exog=self.modeller.coming(x, self.horizon))) for x in lasts]

    def _filtered(
        self,
        fit: Fitted,
        news: dict[str, Any],
        unseen: np.ndarray,
        lasts: pd.Index,
        rng: np.random.Generator,
    ) -> Iterator[Figures]:
        """Forecast with each count of `unseen` rows at the end of the news held back."""
        options = self._options
        draws, exog = options["draws"], options["exog"]
        fit = fit.thinned(_POSTERIOR_DRAWS) if options["parameter_uncertainty"] else fit.at_mean()
        if news:
            # Each of the backtest's rows is a period already.
            trading = replace(trading_of(fit), calendar=Calendar()).stored()
            fit = replace(fit, options={**fit.options, "trading": trading})
            dated = exog if self.modeller.exog is None else self.modeller.exog
            fit = with_new_data(fit, news["new_data"], dated, news["risk_free"])
        rows = len(fit.returns) - unseen * bool(news)
        if news and self.horizon == 1 and exog is None and "onwards" in fit.family.abilities:
            return self._in_one_pass(fit, rows, draws, rng)
        known = (replace(fit, tables={k: v.iloc[:n] for k, v in fit.tables.items()}) for n in rows)
        coming = (self.modeller.coming(last, self.horizon) for last in lasts)
        return (
            self._figures(predictive_of(x, self.horizon, draws, regressors, rng))
            for x, regressors in zip(known, coming, strict=True)
        )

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
