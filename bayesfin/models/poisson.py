"""The rate of an event, from counts of it."""

from typing import Any

import numpy as np
import pymc as pm
from scipy import stats

from bayesfin.data.tables import refuse_cells
from bayesfin.models.calls import refittable
from bayesfin.models.fitted import Fitted, Outcomes
from bayesfin.models.parts.building import data, dim, new_model, setting
from bayesfin.models.parts.counts import as_column, conjugate_parameters, whole_data, with_sizes
from bayesfin.models.parts.priors import Priors, PriorsArgument
from bayesfin.models.registry import register

_SLACK = 100  # the default prior's mean, in sample rates


@refittable
def poisson(
    counts: Any, exposure: Any = 1, *, priors: PriorsArgument = None, name: str | None = None
) -> pm.Model:
    """Model counts ~ Poisson(rate x exposure).

    Parameters
    ----------
    counts : int, Series or array
    exposure : float, Series or array
        The time, or the number at risk, behind each count.
    priors : dict, optional
        May set `rate`, whose default is a wide exponential. Any Gamma prior allows
        ``method="exact"``.
    name : str, optional
        Build inside the enclosing model, with this prefix.

    Returns
    -------
    pymc.Model

    Examples
    --------
    >>> falls = (bf.datasets.sp500() < -0.03).resample("YE").sum()
    >>> idata = bf.fit(bf.models.poisson(falls), method="exact")
    >>> round(idata.posterior["rate"].mean().item())
    4
    """
    given = Priors(priors, ["rate"])
    table = with_sizes(as_column(counts, "counts"), exposure, "exposure", whole=False)
    refuse_cells(table[["exposure"]] == 0, "exposure", "is zero", "drop that date")
    events, sizes = table["counts"], table["exposure"]
    usual = (events.sum() + 1) / sizes.sum()

    with new_model(name) as model:
        date, default = dim("date", table.index), pm.Gamma.dist(1, setting(1 / (_SLACK * usual)))
        rate = given.declare("rate", default, lower=0.0, start=setting(usual))
        observed = whole_data("observed_counts", events, date)
        pm.Poisson("counts", rate * data("exposure", sizes, date), observed=observed, dims=date)
        evidence = None
        if prior := conjugate_parameters(given, "rate", default, pm.Gamma):
            shape, scale = prior[0] + events.sum(), 1 / (1 / prior[1] + sizes.sum())
            data("posterior_shape_and_scale", [shape, scale])
            # Likelihood times prior over posterior is the same at every point.
            at = shape * scale
            evidence = stats.poisson.logpmf(events, at * sizes).sum()
            evidence += stats.gamma.logpdf(at, prior[0], scale=prior[1])
            evidence -= stats.gamma.logpdf(at, shape, scale=scale)
    inexact = None if prior else "only a Gamma prior on 'rate' has a closed form"
    return _FAMILY.describe(
        model, None, given.names, response="counts", inexact=inexact, log_evidence=evidence
    )


def _exact(fit: Fitted, size: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    shape, scale = fit.constants["posterior_shape_and_scale"]
    return {"rate": rng.gamma(shape, scale, size)}


def _predict(fit: Fitted, X: Any, rng: np.random.Generator) -> Outcomes:
    table = as_column(1 if X is None else X, "exposure", whole=False).dropna()
    mean = fit.draws["rate"][:, None] * table["exposure"].to_numpy()
    return Outcomes(table.index, mean, mean, rng.poisson(mean))


_FAMILY = register("poisson", exact=_exact, predict=_predict)
