"""Priors from stated quantiles, and estimates updated by a normal prior."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import optimize, special, stats

from bayesfin.errors import InputError
from bayesfin.labels import require_choice
from bayesfin.predictive.checks import finite_by_name, number

_MOST_MISFIT = 0.05  # in normal scores


class _Family(NamedTuple):
    """A law, with a scale on which it is nearly normal, and its parameters from moments there."""

    pymc_name: str
    straighten: Callable[[np.ndarray], np.ndarray]
    parameters: Callable[..., dict[str, float]]
    law: Callable[..., Any]
    size: int = 2


_FAMILIES = {
    "normal": _Family(
        "Normal",
        np.asarray,
        lambda m, s: {"mu": m, "sigma": s},
        lambda mu, sigma: stats.norm(mu, sigma),
    ),
    "lognormal": _Family(
        "LogNormal",
        np.log,
        lambda m, s: {"mu": m, "sigma": s},
        lambda mu, sigma: stats.lognorm(sigma, scale=np.exp(mu)),
    ),
    "t": _Family(
        "StudentT",
        np.asarray,
        lambda m, s, tail: {"nu": 5 * np.exp(tail), "mu": m, "sigma": s},
        lambda nu, mu, sigma: stats.t(nu, mu, sigma),
        size=3,
    ),
    "beta": _Family(
        "Beta",
        special.logit,
        lambda m, s: {"alpha": (1 + np.exp(m)) / s**2, "beta": (1 + np.exp(-m)) / s**2},
        lambda alpha, beta: stats.beta(alpha, beta),
    ),
    "gamma": _Family(
        "Gamma",
        np.log,
        lambda m, s: {"alpha": s**-2, "beta": s**-2 * np.exp(-m)},
        lambda alpha, beta: stats.gamma(alpha, scale=1 / beta),
    ),
    "inverse_gamma": _Family(
        "InverseGamma",
        np.log,
        lambda m, s: {"alpha": s**-2, "beta": s**-2 * np.exp(m)},
        lambda alpha, beta: stats.invgamma(alpha, scale=beta),
    ),
}


def from_quantiles(family: str, quantiles: Mapping[float, float]) -> Any:
    """Give the prior that has these quantiles.

    Parameters
    ----------
    family : {"normal", "lognormal", "t", "beta", "gamma", "inverse_gamma"}
    quantiles : dict
        From a probability to the value with that much mass below it: two, or three for "t". More
        are taken if the family can come close to them all.

    Returns
    -------
    TensorVariable
        A ``pm.X.dist(...)``, for a dict of priors.

    Examples
    --------
    >>> prior = bf.priors.from_quantiles("beta", {0.5: 0.016, 0.95: 0.05})
    >>> model = bf.models.binomial(176, 55_667, priors={"p": prior})
    """
    import pymc as pm  # the other priors need no PyMC

    require_choice(family, _FAMILIES, "family")
    chosen = _FAMILIES[family]
    probabilities, values = _ordered(quantiles, chosen.size, family)
    with np.errstate(all="ignore"):
        straight, scores = chosen.straighten(values), special.ndtri(probabilities)
    if not np.isfinite(straight).all():
        within = "between 0 and 1" if family == "beta" else "positive"
        raise InputError(f"The quantiles of a {family} distribution must be {within}.")
    spread, centre = np.polyfit(scores, straight, 1)

    def parameters(x: np.ndarray) -> dict[str, float]:
        return chosen.parameters(centre + spread * x[0], spread * np.exp(x[1]), *x[2:])

    def misfit(x: np.ndarray) -> np.ndarray:
        below = chosen.law(**parameters(x)).cdf(values)
        return special.ndtri(np.clip(below, 1e-300, 1 - 1e-16)) - scores

    best = optimize.least_squares(misfit, np.zeros(chosen.size), xtol=1e-13, gtol=1e-13)
    found = parameters(best.x)
    if not np.abs(best.fun).max() <= _MOST_MISFIT:
        nearest = ", ".join(f"{x:.4g}" for x in chosen.law(**found).ppf(probabilities))
        raise InputError(
            f"No {family} distribution has these quantiles; the nearest has {nearest}. "
            "State fewer, or choose another family."
        )
    return getattr(pm, chosen.pymc_name).dist(**found)


def update_estimates(
    estimates: Any, standard_errors: Any, mean: float | None = None, sd: float | None = None
) -> pd.DataFrame:
    """Combine estimates with a normal prior, which by default is learnt from their cross-section.

    With no prior this is Vasicek's (1973) adjustment of betas: the prior has the mean and the
    standard deviation of the estimates. `models.hierarchical_betas` also allows for their noise.

    Parameters
    ----------
    estimates, standard_errors : float, Series or dict
    mean, sd : float, optional
        The prior. Give both or neither.

    Returns
    -------
    DataFrame
        The posterior `mean` and `sd` of each.

    Examples
    --------
    >>> bf.priors.update_estimates(1.211, 0.021586, mean=0.8, sd=0.1)["mean"].round(3).item()
    1.193
    """
    names = pd.Series(estimates).index
    values = finite_by_name(estimates, names, "estimates")
    errors = finite_by_name(standard_errors, names, "standard_errors")
    if (errors <= 0).any():
        raise InputError("standard_errors must be positive.")
    if mean is None and sd is None:
        if len(values) < 3 or not np.ptp(values):
            raise InputError("A prior needs 3 or more differing estimates; pass mean= and sd=.")
        mean, sd = values.mean(), values.std(ddof=1)
    mean, sd = number(mean, "mean"), number(sd, "sd", above=0)
    kept = sd**2 / (sd**2 + errors**2)
    return pd.DataFrame({"mean": mean + kept * (values - mean), "sd": errors * kept**0.5}, names)


def _ordered(quantiles: Any, least: int, family: str) -> tuple[np.ndarray, np.ndarray]:
    if not isinstance(quantiles, Mapping) or len(quantiles) < least:
        raise InputError(
            f"A {family} distribution needs a dict of at least {least} quantiles, such as "
            f"{{0.05: low, 0.95: high}}; got {quantiles!r}."
        )
    pairs = [(number(p, "A probability"), number(x, "A quantile")) for p, x in quantiles.items()]
    probabilities, values = np.array(sorted(pairs)).T
    if probabilities[0] <= 0 or probabilities[-1] >= 1:
        raise InputError("The keys of quantiles are probabilities: write 5% as 0.05.")
    if (np.diff(values) <= 0).any():
        raise InputError(f"Quantiles must rise with their probability; got {quantiles!r}.")
    return probabilities, values
