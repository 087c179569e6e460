"""Logistic regression, as for predicting defaults."""

from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from scipy import optimize, special

from bayesfin.data.regressors import check_regressors, new_rows, with_constant
from bayesfin.data.returns import check_returns
from bayesfin.data.tables import refuse_cells, require_dates, require_variation
from bayesfin.errors import InputError
from bayesfin.labels import listing
from bayesfin.models.calls import refittable
from bayesfin.models.fitted import Fitted, Outcomes
from bayesfin.models.parts.building import data, dim, new_model
from bayesfin.models.parts.choosing import is_flat
from bayesfin.models.parts.counts import whole_data
from bayesfin.models.parts.linear import LinearPrior, expected_responses
from bayesfin.models.parts.priors import Priors, PriorsArgument
from bayesfin.models.registry import register
from bayesfin.priors.conjugate import NormalInverseWishart
from bayesfin.priors.joint import Diffuse, require_independent

_SLOPE_SD = 2.5  # in log odds, for one sd of the regressor
_LEVEL_SD = 5.0  # of the log odds at the regressors' means


@refittable
def logistic(y: Any, X: Any, *, priors: PriorsArgument = None, name: str | None = None) -> pm.Model:
    """Model y ~ Bernoulli(p), with log(p / (1 - p)) = intercept + X beta.

    Parameters
    ----------
    y : Series or array
        0 and 1, or False and True.
    X : DataFrame, Series or array
        Regressors, with no constant, matched with `y` by label.
    priors : Diffuse or dict, optional
        A dict may set `intercept` and `beta`. The default is normal, weak and scaled to `X`, and
        gives an answer even where the regressors separate the outcomes.
    name : str, optional
        Build inside the enclosing model, with this prefix.

    Returns
    -------
    pymc.Model

    Examples
    --------
    >>> energy, factors = bf.datasets.industries()["Enrgy"], bf.datasets.factors()
    >>> model = bf.models.logistic(energy < -0.05, factors[["Mkt-RF", "HML"]])
    >>> [variable.name for variable in model.free_RVs]
    ['beta', 'intercept']
    """
    given = Priors(priors, ["intercept", "beta"], joint=isinstance(priors, Diffuse))
    others = {"X": check_regressors(X, "X")}
    checked = check_returns(y, "y", others, surely_returns=False, must_vary=False).complete_dates()
    events, regressors = checked.single("logistic"), checked.others["X"]
    refuse_cells(~checked.table.isin([0, 1]), "y", "is neither 0 nor 1", "code the event as 1")
    require_dates(len(events), 2, "logistic")
    require_variation(regressors, "X")
    design = with_constant(regressors)
    if given.joint or is_flat(priors, "beta"):
        flat = design if given.joint or is_flat(priors, "intercept") else regressors
        require_independent(flat, "a flat prior")
        _require_overlap(flat, events.to_numpy())
    weak = _weak_prior(design.to_numpy())
    prior = NormalInverseWishart.diffuse(design.shape[1], 1) if given.joint else weak
    linear = LinearPrior(given, prior, guide=_guide(weak, design.to_numpy(), events.to_numpy()))

    with new_model(name) as model:
        date, regressor = dim("date", events.index), dim("regressor", regressors.columns)
        beta = linear.slopes("beta", pt.ones((1, 1)), regressor, None)
        intercept = linear.intercept("intercept", pt.ones((1, 1)), None, beta)
        log_odds = intercept[0, 0] + data("X", regressors, date, regressor) @ beta[:, 0]
        observed = whole_data("observed_y", events, date)
        pm.Bernoulli("y", logit_p=log_odds, observed=observed, dims=date)
    return _FAMILY.describe(model, None, given.names, response="y", sampler=linear.sampler())


def _weak_prior(X: np.ndarray) -> NormalInverseWishart:
    """Give a normal prior, in the form of a conjugate one whose error variance is 1."""
    to_standard = np.diag(np.r_[1 / _LEVEL_SD, X[:, 1:].std(axis=0) / _SLOPE_SD])
    to_standard[0, 1:] = X[:, 1:].mean(axis=0) / _LEVEL_SD
    precision = to_standard.T @ to_standard
    return NormalInverseWishart(np.zeros((len(precision), 1)), precision, 1.0, np.ones((1, 1)))


def _guide(prior: NormalInverseWishart, X: np.ndarray, y: np.ndarray) -> NormalInverseWishart:
    """Give the normal approximation at the mode, found where the prior is a standard normal."""
    root = np.linalg.cholesky(prior.precision)
    Z = np.linalg.solve(root, X.T).T

    def cost(z: np.ndarray) -> tuple[float, np.ndarray]:
        odds = Z @ z
        value = np.sum(np.logaddexp(0, odds) - y * odds) + z @ z / 2
        return value, Z.T @ (special.expit(odds) - y) + z

    def curvature(z: np.ndarray) -> np.ndarray:
        p = special.expit(Z @ z)
        return (Z.T * (p * (1 - p))) @ Z + np.eye(len(z))

    z = optimize.minimize(
        cost, np.zeros(len(root)), jac=True, hess=curvature, method="trust-exact"
    ).x
    mode = np.linalg.solve(root.T, z)[:, None]
    return NormalInverseWishart(mode, root @ curvature(z) @ root.T, prior.df, prior.scale)


def _require_overlap(X: pd.DataFrame, y: np.ndarray) -> None:
    """Refuse regressors of which some mix is never on the wrong side of the outcome."""
    signed = (2 * y[:, None] - 1) * (X / np.sqrt((X**2).mean())).to_numpy()
    both = np.hstack([signed, -signed])
    # The least sum of absolute coefficients names few regressors.
    found = optimize.linprog(
        np.ones(both.shape[1]), -both, np.zeros(len(y)), both.mean(axis=0)[None], [1.0]
    )
    if found.success:
        used = X.columns[found.x.reshape(2, -1).sum(axis=0) > 1e-8 * found.x.max()]
        raise InputError(
            f"{listing(used)} separate the 0s from the 1s, so a flat prior has no posterior; "
            "use the default prior, which is proper."
        )


def _predict(fit: Fitted, X: Any, rng: np.random.Generator) -> Outcomes:
    rows = new_rows(X, fit.tables["X"].columns)
    p = special.expit(expected_responses(fit, rows.to_numpy())[..., 0])
    return Outcomes(rows.index, p, p * (1 - p), rng.binomial(1, p))


_FAMILY = register("logistic", predict=_predict)
