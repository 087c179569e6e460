"""A covariance matrix made of a few factors, which are latent or observed."""

from typing import Any, Literal, Unpack

import numpy as np
import pandas as pd
import pymc as pm
from scipy.special import softmax

from bayesfin.data.returns import ReturnsOptions, check_returns
from bayesfin.data.tables import as_table, refuse_cells, trim
from bayesfin.errors import InputError
from bayesfin.labels import require_choice
from bayesfin.models.calls import refittable
from bayesfin.models.factor_risk import common, macroeconomic, statistical
from bayesfin.models.fitted import Fitted
from bayesfin.models.parts.building import new_model
from bayesfin.models.parts.priors import Priors, PriorsArgument
from bayesfin.models.registry import register


@refittable
def factor_model(
    returns: Any,
    n_factors: int | None = None,
    factors: Any = None,
    *,
    rotation: Literal["varimax"] | None = None,
    priors: PriorsArgument = None,
    name: str | None = None,
    **reading: Unpack[ReturnsOptions],
) -> pm.Model:
    """Model returns as `mu`, plus `loadings` on a few factors, plus independent specific risk.

    It suits hundreds of assets, and more assets than dates. `fit` uses a Gibbs sampler unless the
    model is given priors or edited.

    Parameters
    ----------
    returns : DataFrame or array
        Dates by assets. NaN is unobserved, so each asset counts with all of its own history.
    n_factors : int, optional
        The number of latent factors. By default, that with the most evidence.
    factors : DataFrame or Series, optional
        Observed factors in place of latent ones: returns, or surprises in any unit.
    rotation : "varimax", optional
        Turn latent factors so that each has a few large loadings. The covariance is the same.
    priors : dict, optional
        For `mu`, `loadings` and `specific_sd`. With `factors`, for `intercept` in place of `mu`,
        and for `factor_mean` and `factor_cov`.
    name : str, optional
        Build inside the enclosing model, with this prefix.
    **reading
        `kind`, `unit`, `periods_per_year` and `risk_free`; see docs/conventions.md.

    Returns
    -------
    pymc.Model

    Examples
    --------
    >>> bf.models.factor_model(bf.datasets.industries(), n_factors=2).coords["factor"]
    ('factor 1', 'factor 2')
    """
    if rotation is not None:
        require_choice(rotation, ["varimax"], "rotation")
    latent = factors is None
    if not latent and (n_factors is not None or rotation is not None):
        raise InputError(
            "n_factors and rotation are for latent factors; leave them or factors out."
        )
    given = Priors(priors, statistical.NAMES if latent else macroeconomic.NAMES)
    if rotation is not None and ("loadings" in given or n_factors == 1):
        raise InputError("rotation has no effect on one factor, or with a prior for 'loadings'.")
    others = {}
    if not latent:
        others["factors"] = trim(
            as_table(factors, "factors", most_columns=common.MOST_FACTORS), "factors"
        )
    checked = common.with_data(check_returns(returns, others=others, **reading))

    with new_model(name) as model:
        if latent:
            found = statistical.estimates(checked.table, n_factors, n_factors)
            statistical.build(checked, found[statistical.best(found)], bool(rotation), given)
        else:
            values = checked.others["factors"]
            refuse_cells(values.isna(), "factors", "has no value", "fill it in, or drop that date")
            macroeconomic.build(checked, values, given)
    inexact = common.why_no_gibbs(given)
    return _FAMILY.describe(
        model, checked, given.names, inexact=inexact, chained=True, method="exact", latent=latent
    )


def factor_evidence(
    returns: Any, n_factors: int | None = None, **reading: Unpack[ReturnsOptions]
) -> pd.DataFrame:
    """Weigh each number of latent factors, as `factor_model` does to choose one.

    The log evidence is a variational lower bound, which leans slightly towards fewer factors.

    Parameters
    ----------
    returns : DataFrame or array
    n_factors : int, optional
        The most to try. By default, until two in a row have done no better.
    **reading
        As in `factor_model`.

    Returns
    -------
    DataFrame
        By number of factors: `log_evidence`, its `probability` among these, and the average share
        of an asset's variance that is `explained`.

    Examples
    --------
    >>> int(bf.factor_evidence(bf.datasets.industries(), 2)["probability"].idxmax())
    2
    """
    checked = common.with_data(check_returns(returns, **reading))
    found = statistical.estimates(checked.table, None, n_factors)
    jacobian = np.nansum(checked.convention.log_jacobian(checked.table.to_numpy()))
    evidence = np.array([each.log_evidence for each in found.values()]) + jacobian
    explained = [1 - each.variance.mean() for each in found.values()]
    columns = {"log_evidence": evidence, "probability": softmax(evidence), "explained": explained}
    return pd.DataFrame(columns, pd.Index(list(found), name="n_factors"))


def _variant(fit: Fitted) -> Any:
    return statistical if fit.options["latent"] else macroeconomic


def _joint_log_likelihood(fit: Fitted, rng: np.random.Generator) -> np.ndarray:
    if fit.options["latent"]:
        return _FAMILY.ability("log_likelihood")(fit, rng)
    return macroeconomic.joint_log_density(fit)


_FAMILY = register(
    "factor_model",
    exact=lambda fit, size, rng: _variant(fit).gibbs(fit, size, rng),
    joint_log_likelihood=_joint_log_likelihood,
    **common.abilities(lambda fit: _variant(fit).structure(fit)),
)
