"""Averaging whole fitted models."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy import special

from bayesfin.data.tables import as_table, has_dates
from bayesfin.display import Displayed, Summary
from bayesfin.errors import InputError, held_reports, report
from bayesfin.inference.compounding import MOST_KEPT_NUMBERS
from bayesfin.inference.evidence import log_evidence
from bayesfin.inference.fitting import fit
from bayesfin.inference.forecasting import forecast
from bayesfin.inference.news import only_to_filters
from bayesfin.inference.updating import REGRESSOR_TABLES, trusted
from bayesfin.labels import by_name, listing, require_names, seeded
from bayesfin.models.fitted import Fitted
from bayesfin.predictive import ConditionalMoments, Predictive


@dataclass(frozen=True, eq=False, repr=False)
class Average(Displayed):
    """Fitted models with a weight for each. `bayesfin.forecast` takes it as it takes one fit.

    Attributes
    ----------
    fits : dict of DataTree
    weights : Series
    log_evidence : Series or None
        The log marginal likelihoods behind the weights, unless those were given.
    """

    fits: dict[Hashable, xr.DataTree]
    weights: pd.Series
    log_evidence: pd.Series | None

    def forecast(self, horizon: int = 1, *, random_seed: Any = None, **options: Any) -> Predictive:
        """Give the mixture of the models' forecasts, whose risk includes their disagreement.

        Parameters
        ----------
        horizon, random_seed, **options
            As in `bayesfin.forecast`. Each model is passed the columns of `exog` that it uses, and
            `new_data` if it filters.

        Examples
        --------
        >>> idata = bf.fit(bf.models.mean_covariance(bf.datasets.industries()), method="exact")
        >>> bf.average({"only": idata}).forecast(horizon=3).horizon
        3
        """
        rng, weights = seeded(random_seed), self.weights[self.weights > 0]
        exogs = _shared_out(options.pop("exog", None), self.fits)
        own = only_to_filters(self.fits, {key: options | {"exog": exogs[key]} for key in self.fits})
        with held_reports() as notes:
            parts = {
                key: forecast(self.fits[key], horizon, random_seed=rng, **own[key])
                for key in weights.index
            }
        for note in dict.fromkeys(notes):  # the models share their data, and so their notes
            report(*note)
        if (news := options.get("new_data")) is not None:
            seen = as_table(news, "new_data")
            as_of = seen.index[-1] if has_dates(seen) else None
            parts = {key: part.replace(as_of=as_of) for key, part in parts.items()}
        return _mixture(parts, weights.to_numpy(), rng)

    def _summary(self) -> Summary:
        table = pd.DataFrame({"weight": self.weights})
        if self.log_evidence is not None:
            table["log evidence"] = self.log_evidence
        return Summary("Average of models", {}, table, {"weight": ".2%"}, ",.2f")


def average(
    fits: Mapping[Hashable, xr.DataTree],
    weights: Any = None,
    *,
    prior: Any = None,
    random_seed: int | np.random.Generator | None = None,
) -> Average:
    """Pool fitted models, by their posterior probabilities or by given weights.

    A pricing model that lacks a rival's traded factor is fitted again with that factor among its
    assets, so that all are judged on, and forecast, the same series (Barillas and Shanken 2018).

    Parameters
    ----------
    fits : dict of DataTree
    weights : Series or dict, optional
        By name, summing to 1; the `weight` column of `compare`, say. Without them, every
        model needs a marginal likelihood of the same observations.
    prior : Series or dict, optional
        The models' prior probabilities; equal by default.
    random_seed : int or Generator, optional
        For the draws of pricing models that are fitted again.

    Returns
    -------
    Average

    Examples
    --------
    >>> returns, factors = bf.datasets.industries(), bf.datasets.factors()
    >>> fits = {
    ...     k: bf.fit(bf.models.apt(returns, factors[f], risk_free=factors["RF"]), method="exact")
    ...     for k, f in {"CAPM": ["Mkt-RF"], "three": ["Mkt-RF", "SMB", "HML"]}.items()
    ... }
    >>> bf.forecast(bf.average(fits)).mean.size
    15
    """
    if not isinstance(fits, Mapping) or not fits:
        raise InputError("average takes a dict from a name to each fit.")
    if weights is not None and prior is not None:
        raise InputError("prior has no effect where weights are given; pass one of them.")
    fits, names = with_rival_factors(dict(fits), seeded(random_seed)), pd.Index(list(fits))
    parts = {key: _part(idata) for key, idata in fits.items()}
    first = parts[names[0]]
    if len(first.assets) > 1:
        for key, part in parts.items():
            require_names(part.assets, first.assets, f"The fit {key!r}, beside {names[0]!r},")
    if weights is not None:
        return Average(fits, _shares(weights, names, "weights"), None)
    for key, part in parts.items():
        _require_same_data(part, first, (key, names[0]))
    rivals = all(map(_is_pricing, parts.values()))
    evidence = pd.Series([_evidence(key, fits[key], rivals) for key in fits], names)
    with np.errstate(divide="ignore"):
        logs = evidence + (0 if prior is None else np.log(_shares(prior, names, "prior")))
    return Average(
        fits, pd.Series(special.softmax(logs.to_numpy()), names, name="weight"), evidence
    )


def _part(idata: xr.DataTree) -> Fitted:
    return trusted(idata, None, None, force=False)


def _is_pricing(part: Fitted) -> bool:
    return "also_pricing" in part.family.abilities and part.options["traded"]


def _shares(given: Any, names: pd.Index, what: str) -> pd.Series:
    shares = by_name(given, names, what)
    if shares.min() < 0 or not abs(shares.sum() - 1) < 0.02:  # tables of weights come rounded
        raise InputError(f"{what} must be at least 0 and sum to 1, not to {shares.sum():g}.")
    return pd.Series(shares / shares.sum(), names, name="weight")


def with_rival_factors(fits: dict[Hashable, Any], rng: np.random.Generator) -> dict[Hashable, Any]:
    """Fit each pricing model again with its rivals' traded factors among its assets."""
    pricing = {key: part for key in fits if _is_pricing(part := _part(fits[key]))}
    for key in pricing:
        for other, rival in pricing.items():
            own, factors = _part(fits[key]), rival.labels["factor"]
            if len(lacking := factors[~factors.isin(own.assets)]):
                _require_same_dates(own, rival, (key, other))
                added = rival.returns[lacking] / rival.convention.scale
                model = own.family.ability("also_pricing")(own, added)
                fits[key] = fit(model, method="exact", random_seed=rng, progress=False)
    return fits


def _require_same_dates(ours: Fitted, theirs: Fitted, keys: tuple[Hashable, Hashable]) -> None:
    if not ours.returns.index.equals(theirs.returns.index):
        raise InputError(
            f"{listing(keys)} were fitted on different dates ({len(ours.returns)} and "
            f"{len(theirs.returns)} of them); fit both on the same."
        )


def _require_same_data(ours: Fitted, theirs: Fitted, keys: tuple[Hashable, Hashable]) -> None:
    if ours is theirs:
        return
    if not (ours.response in ours.tables and theirs.response in theirs.tables):
        raise InputError(f"{listing(keys)} have no dated observations to compare; pass weights=.")
    _require_same_dates(ours, theirs, keys)
    ordered = ours.returns[theirs.assets] if len(theirs.assets) > 1 else ours.returns
    a, b = ours.convention.to_simple(ordered.to_numpy()), theirs.returns.to_numpy()
    b = theirs.convention.to_simple(b)
    if a.shape != b.shape or not np.allclose(a, b, 1e-9, 1e-14, equal_nan=True):
        raise InputError(
            f"{listing(keys)} were fitted to different observations, so their marginal likelihoods "
            "don't compare; give both the same series and risk_free=."
        )


def _evidence(key: Hashable, idata: xr.DataTree, rivals: bool) -> float:
    try:
        if not rivals:
            return log_evidence(idata)
        part = _part(idata)
        belief = part.family.ability("belief")(part)
        if belief.ratio == np.inf:
            raise InputError("mispricing_sd=inf is improper, and has no marginal likelihood.")
        return belief.log_evidence_among_rivals()
    except InputError as error:
        raise InputError(f"{key!r}: {error} To average it anyway, pass weights=.") from None


def _shared_out(exog: Any, fits: Mapping[Hashable, xr.DataTree]) -> dict[Hashable, Any]:
    if exog is None:
        return dict.fromkeys(fits)
    used = {}
    for key, idata in fits.items():
        tables = _part(idata).tables
        used[key] = [x for t in REGRESSOR_TABLES if t in tables for x in tables[t]]
    known = pd.Index([name for names in used.values() for name in names]).unique()
    if known.empty:
        raise InputError("exog has no effect, as none of these models has regressors.")
    if isinstance(exog, pd.Series) and exog.index.isin(known).all():
        exog = dict(exog)
    if not isinstance(exog, dict | pd.DataFrame):
        return {key: exog if names else None for key, names in used.items()}
    require_names(pd.Index(list(exog)), known, "exog")
    pick = (lambda names: {x: exog[x] for x in names}) if isinstance(exog, dict) else exog.filter
    return {key: pick(list(dict.fromkeys(names))) if names else None for key, names in used.items()}


def _mixture(
    parts: Mapping[Hashable, Predictive], weights: np.ndarray, rng: np.random.Generator
) -> Predictive:
    (first_key, first), *others = parts.items()
    assets = first.assets
    for key, part in others:
        require_names(part.assets, assets, f"The forecast of {key!r}, beside {first_key!r},")
        for term in ("excess", "periods_per_year", "as_of"):
            if getattr(part, term) != getattr(first, term):
                raise InputError(
                    f"The forecasts of {listing([first_key, key])} differ in {term} "
                    f"({getattr(first, term)} and {getattr(part, term)}); fit both alike."
                )
    each = list(parts.values())
    orders = [part.assets.get_indexer(assets) for part in each]

    def pooled(arrays: list[Any], picks: list[np.ndarray], axes: int = 1) -> np.ndarray:
        """Stack the picked rows of each model, with the last `axes` in one order of assets."""
        rows = [
            np.asarray(x[pick] if axes == 2 else np.asarray(x)[pick])[..., o]
            for x, pick, o in zip(arrays, picks, orders, strict=True)
        ]
        if axes == 2:
            rows = [x[:, order] for x, order in zip(rows, orders, strict=True)]
        return np.concatenate(rows)

    picks = _picks([len(part.draws) for part in each], weights, rng)
    shuffled = rng.permutation(sum(map(len, picks)))
    paths = pooled([part.paths for part in each], picks)[shuffled]
    steps = {"step": np.arange(1, first.horizon + 1), "asset": assets.to_numpy()}
    # A moment that one model lacks, the mixture lacks too.
    missing = {what: why for part in each for what, why in part.missing.items()}
    means = np.zeros((len(each), len(assets)))
    means = means if "mean" in missing else np.array([part.mean[assets] for part in each])
    cov = conditional = None
    if "cov" not in missing:
        gaps = means - weights @ means
        within = np.tensordot(weights, [part.cov.loc[assets, assets] for part in each], axes=1)
        cov = pd.DataFrame(within + gaps.T * weights @ gaps, assets, assets)
        given = [part.conditional for part in each if part.conditional]
        kept = _picks([len(x.mean) for x in given], weights, rng)
        # A factor model has many more draws than there is room for as whole matrices.
        step = -(-sum(map(len, kept)) * len(assets) ** 2 // MOST_KEPT_NUMBERS)
        kept = [rows[::step] for rows in kept]
        conditional = ConditionalMoments(
            pooled([x.mean for x in given], kept), pooled([x.cov for x in given], kept, 2)
        )
    return first.replace(
        mean=pd.Series(weights @ means, assets),
        cov=cov,
        draws=pd.DataFrame(pooled([part.draws for part in each], picks)[shuffled], columns=assets),
        paths=xr.DataArray(paths, dims=("draw", "step", "asset"), coords=steps),
        conditional=conditional,
        missing=missing,
        ended={name for part in each for name in part.ended},
    )


def _picks(sizes: list[int], weights: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    """Choose rows from each model in proportion to its weight."""
    total = max(sizes) if max(sizes) > 1 else 1000  # plug-in forecasts have one row each
    counts = np.diff(np.round(np.r_[0, np.cumsum(weights)] * total).astype(int))
    return [np.resize(rng.permutation(n), count) for n, count in zip(sizes, counts, strict=True)]
