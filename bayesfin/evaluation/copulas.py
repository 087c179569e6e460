"""Separately fitted margins, joined by a copula into one distribution."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy import special

from bayesfin import limits
from bayesfin.data.calendar import ended
from bayesfin.data.dates import on_dates_of, span
from bayesfin.data.lead_lag import LeadLag
from bayesfin.data.tables import has_dates, require_dates
from bayesfin.display import Displayed, Summary
from bayesfin.errors import InputError, held_reports, report
from bayesfin.evaluation import dependence
from bayesfin.evaluation.observations import naming
from bayesfin.evaluation.transforms import pit
from bayesfin.inference.forecasting import predictive_of, prepared
from bayesfin.inference.news import Options, only_to_filters
from bayesfin.inference.synchronising import Synchroniser
from bayesfin.inference.trace import as_fitted
from bayesfin.labels import listing, require_choice, require_count, require_names, seeded, when
from bayesfin.models.fitted import Fitted
from bayesfin.predictive import Predictive

_MOST_MARGINS = 500
_LEAST_DATES = 30
_PARAMETER_DRAWS, _LEAST_PARAMETER_DRAWS, _MOST_NUMBERS = 1000, 100, 20_000_000
_DRAWS = 20_000
_SHAPE_DRAWS, _SHAPE_PARAMETER_DRAWS = 20_000, 100
_COPIES_OF_DRAWS = 8
_SHARE_WORTH_A_NOTE = 0.9
# A transform found from n draws has a normal score with noise of variance about 3.5 / n.
_NOISE_BY_DRAWS, _MOST_NOISE_SHARE = 3.5, 0.02
_FIRST_TRANSFORM_DRAWS, _MOST_TRANSFORM_DRAWS = 1000, 30_000


@dataclass(frozen=True, eq=False, repr=False)
class Copula(Displayed):
    """Fits of single assets with their dependence. `bayesfin.forecast` takes it as it takes a fit.

    Attributes
    ----------
    fits : dict of DataTree
    family : str
    transforms : DataFrame
        Shared dates by assets: where each return fell in its own one-step forecast.
    posterior : xarray.Dataset
        Draws of `corr`, and of `nu` for the t copula.
    ended : tuple
        The margins that stopped trading before the others did.
    lead_lag : LeadLag or None
        What allows for markets that close at different hours, where the transforms show that.
    """

    fits: dict[Hashable, xr.DataTree]
    family: str
    transforms: pd.DataFrame
    posterior: xr.Dataset
    ended: tuple[Hashable, ...] = ()
    lead_lag: LeadLag | None = None

    @property
    def correlation(self) -> pd.DataFrame:
        """The posterior mean of the copula's correlations."""
        return self._by_pair(self._parameters[0])

    @property
    def tail_dependence(self) -> pd.DataFrame:
        """The posterior mean chance of one asset's extreme loss, given another's."""
        return self._by_pair(dependence.tail_dependence(*self._parameters))

    def forecast(
        self,
        horizon: int = 1,
        *,
        draws: int | None = None,
        new_data: pd.DataFrame | None = None,
        exog: Mapping[Hashable, Any] | None = None,
        random_seed: Any = None,
        **options: Any,
    ) -> Predictive:
        """Give the joint distribution, in which each asset has exactly its own fit's forecast.

        Parameters
        ----------
        horizon, draws, random_seed, **options
            As in `bayesfin.forecast`.
        new_data : DataFrame, optional
            Later returns, a column for each margin. They leave the dependence as it is.
        exog : dict, optional
            Each margin's `exog`, by its name.

        Examples
        --------
        >>> table = bf.datasets.industries()[["Enrgy", "Utils"]]
        >>> fits = bf.fit_many(bf.models.mean_covariance, table, method="exact")
        >>> bf.copula(fits).forecast(horizon=3).draws.shape
        (20000, 2)
        """
        rng, assets = seeded(random_seed), self.transforms.columns
        draws = _DRAWS if draws is None else draws
        require_count(draws, "draws", least=2, most=limits.DRAWS)
        limits.require_memory(
            _COPIES_OF_DRAWS * draws * len(assets),
            f"Joining {draws:,} draws of {len(assets):,} assets",
            "ask for fewer draws",
        )
        margins, steps, totals = [], [], []
        for name, own in self._shared_out(new_data, exog, options).items():
            with naming(name):
                fit = prepared(self.fits[name], **own)
                margin = predictive_of(fit, horizon, draws, own["exog"], rng)
                step, total = _shapes(fit, horizon, own["exog"])
            margins.append(margin.replace(paths=None, conditional=None))
            steps.append(step)
            totals.append(total)
        corr, nu = self._parameters
        if not options.get("parameter_uncertainty", True):
            corr, nu = corr.mean(axis=0, keepdims=True), nu.mean(keepdims=True)
        if horizon > 1:
            corr, nu = self._of_sums(corr, nu, np.column_stack(steps), horizon)
        scores = dependence.sample(corr, nu, -(-draws // len(corr)), rng)[:draws]
        outcomes = np.sort(np.column_stack([margin.draws for margin in margins]), axis=0)
        joint = np.take_along_axis(outcomes, _ranks(scores), axis=0)[rng.permutation(draws)]
        linear = dependence.linear_correlations(corr, nu, np.column_stack(totals))
        return _joined(
            margins, pd.DataFrame(joint, columns=assets), linear, self.ended
        ).report_ended()

    def _of_sums(
        self, corr: np.ndarray, nu: np.ndarray, steps: np.ndarray, horizon: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Give the copula of sums of periods, which keep their correlation and lose their tails."""
        target = dependence.linear_correlations(corr, nu, steps)
        if self.lead_lag is not None:
            mix = Synchroniser.of(self.lead_lag, horizon, np.diag(target))
            target = dependence.unit_diagonal(mix.cov(target))
        return dependence.centred(corr, target), 2 + horizon * (nu - 2)

    @property
    def _parameters(self) -> tuple[np.ndarray, np.ndarray]:
        corr, fat_tailed = self.posterior["corr"].to_numpy(), self.family == "t"
        return corr, self.posterior["nu"].to_numpy() if fat_tailed else np.full(len(corr), np.inf)

    def _by_pair(self, draws: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame(draws.mean(axis=0), self.transforms.columns, self.transforms.columns)

    def _shared_out(self, new_data: Any, exog: Any, options: dict[str, Any]) -> Options:
        """Give each margin's arguments for `forecast`."""
        assets, exog = self.transforms.columns, {} if exog is None else exog
        if not isinstance(exog, Mapping):
            raise InputError("A copula's exog must be a dict from a margin's name to its exog.")
        require_names(pd.Index(list(exog)), assets, "exog", complete=False)
        own = {name: options | {"exog": exog.get(name)} for name in assets}
        if new_data is not None:
            if not isinstance(new_data, pd.DataFrame):
                raise InputError(f"new_data must be a DataFrame with each of {listing(assets)}.")
            trading = assets.difference(self.ended, sort=False)
            require_names(new_data.columns.difference(self.ended, sort=False), trading, "new_data")
            for name in trading:
                own[name]["new_data"] = new_data[name].rename(as_fitted(self.fits[name]).assets[0])
        return only_to_filters(self.fits, own)

    def _summary(self) -> Summary:
        facts: dict[str, object] = {
            "dates": f"{len(self.transforms):,}, {span(self.transforms.index)}"
        }
        if self.family == "t":
            middle, low, high = np.quantile(self._parameters[1], [0.5, 0.05, 0.95])
            facts["nu"] = f"{middle:.1f} (90% interval {low:.1f} to {high:.1f})"
        title = f"{'Student t' if self.family == 't' else 'Gaussian'} copula, and its correlations"
        return Summary(title, facts, self.correlation, default_format=".2f")


def copula(
    fits: Mapping[Hashable, xr.DataTree],
    family: str = "t",
    *,
    random_seed: int | np.random.Generator | None = None,
) -> Copula:
    """Join fits of single assets, of any models, by how their surprises go together.

    The dependence is estimated from the ranks of the margins' probability integral transforms, on
    the dates that all share. It is constant, and forecasts carry its uncertainty.

    Parameters
    ----------
    fits : dict of DataTree
        By asset name, such as from `fit_many`. All must end on the same date, except an asset that
        has stopped trading, which optimisers then leave out.
    family : {"t", "gaussian"}
        Under the t, extreme moves come together; under the Gaussian they do not.
    random_seed : int or Generator, optional
        For the posterior draws. Their mean, and so a forecast's `cov`, depends on the fits alone.

    Returns
    -------
    Copula

    Examples
    --------
    >>> table = bf.datasets.industries()[["Enrgy", "Utils"]]
    >>> joined = bf.copula(bf.fit_many(bf.models.mean_covariance, table, method="exact"))
    >>> round(float(joined.correlation.loc["Enrgy", "Utils"]), 1)
    0.5
    """
    require_choice(family, ["t", "gaussian"], "family")
    if not isinstance(fits, Mapping) or len(fits) < 2:
        raise InputError("copula takes a dict from each of at least 2 assets' names to its fit.")
    require_count(len(fits), "The number of margins", most=_MOST_MARGINS)
    rng, parts = seeded(random_seed), {}
    for name, idata in fits.items():
        with naming(name):
            parts[name] = as_fitted(idata)
            if len(parts[name].assets) != 1:
                raise InputError("a margin must be a fit of one asset's returns.")
    gone = _ended(parts)
    _require_alike(parts, gone)
    transforms, every_date = _transforms(fits)
    scores = pd.DataFrame(special.ndtri(every_date.to_numpy()))
    lead_lag = LeadLag.detect(scores, next(iter(parts.values())).convention.periods_per_year)
    size, names = len(fits), transforms.columns.to_numpy()
    draws = int(np.clip(_MOST_NUMBERS // size**2, _LEAST_PARAMETER_DRAWS, _PARAMETER_DRAWS))
    corr, nu = dependence.posterior(_ranks(transforms), family == "t", draws, rng)
    variables = {"corr": (("draw", "asset", "asset_b"), corr), "nu": ("draw", nu)}
    posterior = xr.Dataset(variables, {"asset": names, "asset_b": names})
    posterior = posterior.drop_vars(["nu"] * (family != "t"))
    return Copula(dict(fits), family, transforms, posterior, gone, lead_lag)


def _ended(parts: Mapping[Hashable, Fitted]) -> tuple[Hashable, ...]:
    """Name the margins whose returns stop well before the latest margin's."""
    tables = {name: fit.tables.get(fit.response) for name, fit in parts.items()}
    if not all(table is not None and has_dates(table) for table in tables.values()):
        return ()
    seen = {name: fit.returns.dropna() for name, fit in parts.items()}
    latest = max(seen, key=lambda name: seen[name].index[-1])
    return tuple(ended(_on_dates_of_one(seen, latest)))


def _require_alike(parts: Mapping[Hashable, Fitted], gone: tuple[Hashable, ...]) -> None:
    """Refuse margins that do not forecast the same periods on the same terms."""
    (first, ours), *others = sorted(parts.items(), key=lambda item: item[0] in gone)
    for name, theirs in others:
        both = listing([first, name])
        if ours.convention.excess != theirs.convention.excess:
            raise InputError(
                f"Only one of {both} is of excess returns; give all risk_free=, or none."
            )
        if ours.response not in ours.tables or theirs.response not in theirs.tables:
            continue  # the transforms are refused, with the reason
        age = pd.DataFrame({"age": np.arange(len(theirs.returns))[::-1]}, theirs.returns.index)
        last = on_dates_of(ours.returns, age, (str(first), str(name))).iloc[-1, 0]
        if name not in gone and last != 0:
            ends = " and ".join(when(fit.returns.index[-1]) for fit in (ours, theirs))
            raise InputError(
                f"{both} end on {ends}, so they forecast different periods; fit all margins up to "
                "one date."
            )
        if ours.convention.periods_per_year != theirs.convention.periods_per_year:
            raise InputError(
                f"{both} have {ours.convention.periods_per_year} and "
                f"{theirs.convention.periods_per_year} periods a year; fit them on the same dates. "
                "The columns of bayesfin.check_returns(returns).table share one calendar."
            )


def _transforms(fits: Mapping[Hashable, xr.DataTree]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Find the transforms finely enough that their noise does not pass for a hedge's risk.

    Give those of the dates that all share, and those of every date.
    """
    rng = dependence.fixed_stream()

    def column(name: Hashable, draws: int) -> pd.DataFrame:
        with naming(name):
            return pit(fits[name], draws=draws, random_seed=rng).values.to_frame(name)

    columns = {name: column(name, _FIRST_TRANSFORM_DRAWS) for name in fits}
    every_date = _on_dates_of_one(columns, next(iter(fits)))
    table = _shared(every_date, columns)
    # What the others leave of a margin holds its own noise, and about as much of theirs.
    left = dependence.unexplained(_ranks(table)) - 2 * _NOISE_BY_DRAWS / _FIRST_TRANSFORM_DRAWS
    needed = _NOISE_BY_DRAWS / _MOST_NOISE_SHARE / np.maximum(left, 1e-9)
    for name, draws in zip(fits, needed.clip(max=_MOST_TRANSFORM_DRAWS).astype(int), strict=True):
        if draws > _FIRST_TRANSFORM_DRAWS:
            table[name] = on_dates_of(table, column(name, draws), ("the others", str(name)))[name]
    return table, every_date


def _shapes(fit: Fitted, horizon: int, exog: Any) -> tuple[np.ndarray, np.ndarray]:
    """Give a margin's sorted returns in the first period, and over the horizon."""
    with held_reports():  # the margin's own forecast has made them
        few = fit.thinned(_SHAPE_PARAMETER_DRAWS)
        sample = predictive_of(few, horizon, _SHAPE_DRAWS, exog, dependence.fixed_stream())
    assert sample.paths is not None
    return np.sort(sample.paths.to_numpy()[:, 0, 0]), np.sort(sample.draws.to_numpy()[:, 0])


def _ranks(table: pd.DataFrame | np.ndarray) -> np.ndarray:
    return np.asarray(table).argsort(axis=0).argsort(axis=0)


def _on_dates_of_one(columns: Mapping[Hashable, pd.DataFrame], main: Hashable) -> pd.DataFrame:
    """Put tables of one column side by side, on the dates of one of them."""
    aligned = [on_dates_of(columns[main], x, (str(main), str(name))) for name, x in columns.items()]
    return pd.concat(aligned, axis=1).set_axis(list(columns), axis=1)


def _shared(every_date: pd.DataFrame, columns: Mapping[Hashable, pd.DataFrame]) -> pd.DataFrame:
    shared = every_date.dropna()
    require_dates(len(shared), max(_LEAST_DATES, 2 * len(columns)), "copula, across all margins,")
    if len(shared) < _SHARE_WORTH_A_NOTE * (longest := max(map(len, columns.values()))):
        shortest = min(columns, key=lambda name: len(columns[name]))
        report(
            f"The dependence comes from the {len(shared)} dates that all margins share, of up to "
            f"{longest}; {listing([shortest])} has the fewest."
        )
    return shared


def _joined(
    margins: list[Predictive], draws: pd.DataFrame, corr: np.ndarray, gone: tuple[Hashable, ...]
) -> Predictive:
    """Give the joint distribution, whose means and variances are the margins' own."""
    assets, first = draws.columns, margins[0]
    missing = {
        quantity: f"for {listing([name])}, {reason}"
        for name, margin in zip(assets, margins, strict=True)
        for quantity, reason in margin.missing.items()
    }
    mean, cov = pd.Series(np.nan, assets), None
    if "mean" not in missing:
        mean = pd.Series([margin.mean.iloc[0] for margin in margins], assets)
    if "cov" not in missing:
        sd = np.sqrt([margin.cov.iloc[0, 0] for margin in margins])
        cov = pd.DataFrame(corr * np.outer(sd, sd), assets, assets)
    paths = None
    if first.horizon == 1:
        labels = {"step": [1], "asset": assets.to_numpy()}
        paths = xr.DataArray(draws.to_numpy()[:, None], labels, ("draw", "step", "asset"))
    return Predictive(
        mean=mean,
        cov=cov,
        draws=draws,
        paths=paths,
        horizon=first.horizon,
        periods_per_year=first.periods_per_year,
        as_of=max((margin.as_of for margin in margins if margin.as_of is not None), default=None),
        excess=first.excess,
        missing=missing,
        ended=gone,
    )
