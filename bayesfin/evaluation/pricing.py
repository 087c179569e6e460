"""What a pricing model says about each asset, about itself, and about what to hold."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from bayesfin.errors import InputError
from bayesfin.evaluation.posteriors import Posterior
from bayesfin.inference.odds import BayesFactor
from bayesfin.inference.updating import trusted
from bayesfin.models.fitted import Fitted
from bayesfin.models.pricing.factory import check_belief
from bayesfin.models.pricing.sample import Sample, check_sample
from bayesfin.portfolio import Portfolio, max_utility
from bayesfin.predictive import Predictive, checks
from bayesfin.priors.joint import Diffuse

_BELIEFS = (0.0, 0.005, 0.01, 0.02, 0.05, np.inf)
_RISK_AVERSION = 3.0


def performance(
    idata: xr.DataTree,
    prob: float = 0.9,
    *,
    model: pm.Model | None = None,
    name: str | None = None,
) -> Posterior:
    """Give the posterior of each asset's alpha, betas, Sharpe and Treynor ratios and risks.

    All are annual decimals. `required_return` is the excess return that the factors account for:
    the security market line. `alpha` is the rest. `systematic_risk` and `specific_risk` are
    volatilities whose squares add up, and `systematic_share` is the first's share of the variance.
    `treynor_ratio` is there for one factor; where beta may be near zero, read its median.

    Parameters
    ----------
    idata : DataTree
        A fit of `capm` or `apt`.
    prob : float
    model, name
        As in `forecast`.

    Returns
    -------
    Posterior
        Its `table` is by measure, then asset.

    Examples
    --------
    >>> factors = bf.datasets.factors()
    >>> model = bf.models.capm(bf.datasets.industries(), factors["Mkt-RF"], risk_free=factors["RF"])
    >>> table = bf.evaluation.performance(bf.fit(model, method="exact")).table
    >>> table.loc["beta", "mean"].idxmin()
    'Utils'
    """
    prob, fit = checks.probability_level(prob, "prob"), _pricing_fit(idata, model, name)
    sample, draws, beta = Sample.of(fit), fit.draws, fit.draws["beta"]
    per_year, scale = fit.convention.per_year("performance"), fit.convention.scale
    mean = draws["alpha"] + np.einsum("df,dfa->da", draws["factor_mean"], beta)
    if not fit.options["traded"] and "premium" not in draws:
        raise InputError(
            "With traded=False and mispricing_sd=inf there are no premia, and so no alphas; "
            "fit it with a finite mispricing_sd."
        )
    required = np.einsum("df,dfa->da", draws.get("premium", draws["factor_mean"]), beta)
    required += np.reshape(draws.get("zero_beta", 0), (-1, 1))
    mean, required = mean * per_year / scale, required * per_year / scale
    systematic = np.sum(beta * (draws["factor_cov"] @ beta), axis=1) * per_year / scale**2
    specific = np.diagonal(draws["residual_cov"], axis1=1, axis2=2) * per_year / scale**2
    single = beta.shape[1] == 1
    found = {
        "alpha": mean - required,
        **{"beta" if single else f"beta {f}": beta[:, i] for i, f in enumerate(sample.factors)},
        "required_return": required,
        "sharpe_ratio": mean / np.sqrt(systematic + specific),
        **({"treynor_ratio": mean / beta[:, 0]} if single else {}),
        "systematic_risk": np.sqrt(systematic),
        "specific_risk": np.sqrt(specific),
        "systematic_share": systematic / (systematic + specific),
    }
    frames = {key: pd.DataFrame(x, columns=sample.assets.columns) for key, x in found.items()}
    frame = pd.concat(frames, axis=1, names=["measure", "asset"]).rename_axis(index="draw")
    return Posterior("Annual performance and risk", frame, prob)


def pricing_odds(idata: xr.DataTree) -> BayesFactor:
    """Give the Bayes factor for exact pricing, against the mispricing prior of the fit.

    Parameters
    ----------
    idata : DataTree
        An unedited fit of `capm` or `apt` with traded factors.

    Returns
    -------
    BayesFactor
        Over 1 favours alpha = 0. Its `probability(prior)` is the posterior probability of that.

    Examples
    --------
    >>> factors, returns = bf.datasets.factors(), bf.datasets.size_portfolios()
    >>> model = bf.models.capm(returns, factors["Mkt-RF"], risk_free=factors["RF"])
    >>> bf.evaluation.pricing_odds(bf.fit(model, method="exact")).probability() < 0.01
    True
    """
    fit = _pricing_fit(idata, None, None)
    belief = fit.family.ability("belief")(fit)
    if not 0 < belief.ratio < np.inf:
        raise InputError(
            "Posterior odds need an alternative with mispricing_sd above 0 and finite, not "
            f"{belief.mispricing_sd:g}; fit it with, say, 0.02."
        )
    null = replace(belief, mispricing_sd=0.0, centre=0 * belief.centre)
    return BayesFactor(float(null.log_evidence() - belief.log_evidence()), hypothesis="alpha = 0")


def weights_by_belief(
    returns: Any,
    factors: Any,
    *,
    risk_free: float | pd.Series | None = None,
    mispricing_sd: Iterable[float] = _BELIEFS,
    portfolio: Callable[[Predictive], Portfolio] | None = None,
    expected_alpha: Any = None,
    priors: Diffuse | None = None,
    **reading: Any,
) -> pd.DataFrame:
    """Show how a portfolio moves as belief in a pricing model weakens (Pastor 2000).

    Each column uses the exact predictive mean and covariance for one period; nothing is sampled.

    Parameters
    ----------
    returns, factors, risk_free, expected_alpha, **reading
        As in `apt`, with traded factors.
    mispricing_sd : list of float
        Annual decimals, from 0 to infinity.
    portfolio : callable, optional
        From a `Predictive` to a portfolio, such as `bayesfin.portfolio.max_sharpe`. The default is
        `max_utility` at risk aversion 3 with no bounds and the rest in cash, which always exists.
    priors : Diffuse, optional

    Returns
    -------
    DataFrame
        Weights: the assets and then the factors, by `mispricing_sd`.

    Examples
    --------
    >>> factors = bf.datasets.factors()
    >>> weights = bf.evaluation.weights_by_belief(
    ...     bf.datasets.industries(),
    ...     factors["Mkt-RF"],
    ...     risk_free=factors["RF"],
    ...     portfolio=bf.portfolio.max_sharpe,
    ... )
    >>> round(float(weights.loc["Mkt-RF", 0.0]), 2)
    1.0
    """
    if priors is not None and not isinstance(priors, Diffuse):
        raise InputError("weights_by_belief needs a closed form, so priors can only be Diffuse().")
    sample, held = check_sample(
        returns, factors, traded=True, gaps=True, risk_free=risk_free, **reading
    )
    choose = portfolio or partial(
        max_utility, risk_aversion=_RISK_AVERSION, bounds=None, budget=None
    )
    names, convention, weights = sample.joint.columns, sample.convention, {}
    for sd in mispricing_sd if isinstance(mispricing_sd, Iterable) else [mispricing_sd]:
        centre = None if sd == np.inf else expected_alpha
        mean, cov = check_belief(sample, sd, centre, priors is not None).moments().summed(1)
        predictive = Predictive(
            mean=pd.Series(mean / convention.scale, names),
            cov=pd.DataFrame(cov / convention.scale**2, names, names),
            draws=None,
            periods_per_year=convention.periods_per_year,
            excess=True,
            ended=names[names.isin(held.trading.ended)],
        )
        try:
            weights[float(sd)] = choose(predictive).weights
        except InputError as error:
            raise InputError(f"At mispricing_sd={sd:g}: {error}") from None
    return pd.DataFrame(weights).rename_axis(columns="mispricing_sd")


def _pricing_fit(idata: xr.DataTree, model: pm.Model | None, name: str | None) -> Fitted:
    fit = trusted(idata, model, name, force=False)
    if "belief" not in fit.family.abilities:
        raise InputError(f"This needs a fit of capm or apt, and got one of {fit.family.name}.")
    return fit
