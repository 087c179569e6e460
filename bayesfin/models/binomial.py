"""The probability of an event, from how often it happened."""

from typing import Any

import numpy as np
import pymc as pm
from scipy import stats

from bayesfin.data.tables import refuse_cells
from bayesfin.errors import InputError
from bayesfin.models.calls import refittable
from bayesfin.models.fitted import Fitted, Outcomes
from bayesfin.models.parts.building import data, dim, new_model, setting
from bayesfin.models.parts.counts import as_column, conjugate_parameters, whole_data, with_sizes
from bayesfin.models.parts.priors import Priors, PriorsArgument
from bayesfin.models.registry import register


@refittable
def binomial(
    successes: Any, trials: Any, *, priors: PriorsArgument = None, name: str | None = None
) -> pm.Model:
    """Model successes ~ Binomial(trials, p).

    Parameters
    ----------
    successes, trials : int, Series or array
        Totals, or counts for each date. One number of trials holds for every date.
    priors : dict, optional
        May set `p`, which is uniform by default. Any Beta prior allows ``method="exact"``.
    name : str, optional
        Build inside the enclosing model, with this prefix.

    Returns
    -------
    pymc.Model

    Examples
    --------
    >>> idata = bf.fit(bf.models.binomial(176, 55_667), method="exact")
    >>> round(idata.posterior["p"].mean().item(), 4)
    0.0032
    """
    given = Priors(priors, ["p"])
    table = with_sizes(as_column(successes, "successes"), trials, "trials", whole=True)
    hits, tries = table["successes"], table["trials"]
    refuse_cells(hits.gt(tries).to_frame("successes"), "successes", "exceeds trials", "correct it")
    seen = np.array([hits.sum(), (tries - hits).sum()])

    with new_model(name) as model:
        date, default = dim("date", table.index), pm.Beta.dist(1, 1)
        start = setting((seen[0] + 1) / (seen.sum() + 2))
        p = given.declare("p", default, lower=0.0, upper=1.0, start=start)
        observed = whole_data("observed_successes", hits, date)
        pm.Binomial("successes", whole_data("trials", tries, date), p, observed=observed, dims=date)
        evidence = None
        if prior := conjugate_parameters(given, "p", default, pm.Beta):
            data("posterior_shapes", prior + seen)
            # Likelihood times prior over posterior is the same at every point.
            at = (prior + seen)[0] / (prior + seen).sum()
            evidence = stats.binom.logpmf(hits, tries, at).sum() + stats.beta.logpdf(at, *prior)
            evidence -= stats.beta.logpdf(at, *(prior + seen))
    inexact = None if prior else "only a Beta prior on 'p' has a closed form"
    return _FAMILY.describe(
        model, None, given.names, response="successes", inexact=inexact, log_evidence=evidence
    )


def _exact(fit: Fitted, size: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    successes, failures = fit.constants["posterior_shapes"]
    return {"p": rng.beta(successes, failures, size)}


def _predict(fit: Fitted, X: Any, rng: np.random.Generator) -> Outcomes:
    if X is None:
        raise InputError("Pass the number of trials to predict for, as predict(idata, trials).")
    table = as_column(X, "trials").dropna()
    trials, p = table["trials"].to_numpy(dtype=np.int64), fit.draws["p"][:, None]
    return Outcomes(table.index, trials * p, trials * p * (1 - p), rng.binomial(trials, p))


_FAMILY = register("binomial", exact=_exact, predict=_predict)
