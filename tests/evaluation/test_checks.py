"""Predictive checks, integral transforms and prior sensitivity, against closed forms."""

from dataclasses import replace
from functools import cache, partial

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats

import bayesfin as bf
from bayesfin.evaluation.replicas import Replicas
from bayesfin.inference.trace import as_fitted
from tests.helpers import STANDARD_ERRORS, assert_mean, without_spans

check = partial(bf.evaluation.predictive_check, random_seed=2, draws=200)
pit = partial(bf.evaluation.pit, random_seed=2)
exact = partial(bf.fit, method="exact", progress=False, random_seed=1)
GARCH = {"mu": 0.0005, "omega": 2e-6, "alpha": 0.1, "beta": 0.88, "nu": 5}
GJR = GARCH | {"alpha": 0.01, "gamma": 0.18}
SWITCHING = {"mu": 0.001, "omega": [2e-6, 9e-5], "alpha": [0.05, 0.1], "beta": [0.85, 0.7]}
SWITCHING |= {"nu": 6, "transition": [[0.98, 0.02], [0.05, 0.95]]}
HIDDEN = {"mu": 0.001, "level": -9.5, "phi": 0.95, "sigma": 0.3, "rho": -0.6, "nu": 6}
INDUSTRIES, FACTORS = bf.datasets.industries()[-120:], bf.datasets.factors()[-120:]
RARE = 1e-4  # a p-value that a true model all but never gives


@cache
def leveraged():
    return bf.simulate(bf.models.garch, GJR, 3000, variance="gjr", random_seed=1)["returns"]


def test_each_missing_feature_is_found():
    y = leveraged()
    normal = check(exact(bf.models.mean_covariance(y))).table["verdict"]
    assert set(normal[["kurtosis", "clustering", "lasting clustering"]]) == {"model too low"}
    # Given the observed history, a symmetric GARCH would inherit the leverage of the data.
    symmetric = check(bf.at_parameters(bf.models.garch(y), GARCH))
    assert symmetric.table.loc["leverage", "verdict"] == "model too high"
    assert_mean(symmetric.replicated["leverage"].to_numpy()[None], 0)
    true = check(bf.at_parameters(bf.models.garch(y, variance="gjr"), GJR))
    assert true.table["p_value"].between(0.005, 0.995).all()


def test_statistics_are_the_usual_ones():
    y = INDUSTRIES["Enrgy"]
    result = check(exact(bf.models.mean_covariance(100 * y, unit="percent")))
    expected = [y.std(ddof=0), stats.skew(y), stats.kurtosis(y, fisher=False)]
    np.testing.assert_allclose(result.observed[:3], expected)
    sizes = (y - y.mean()).abs().rank()
    soon = sizes.rolling(10).mean().shift(-10)
    assert result.observed["clustering"] == pytest.approx(sizes.corr(soon))
    assert result.observed["leverage"] == pytest.approx(y.rank().corr(soon))
    assert_mean(result.replicated["kurtosis"].to_numpy()[None], 3 * 119 / 121)
    assert "Enrgy" in repr(result)


def assert_transforms(found, expected, draws=1000):
    error = np.sqrt(expected * (1 - expected) / draws) + 1 / draws
    assert (np.abs(found - expected) < STANDARD_ERRORS * error).all()


def test_transforms_of_a_garch_with_gaps():
    y = leveraged()[:200].copy()
    y.iloc[[50, 51]] = np.nan
    idata = bf.at_parameters(bf.models.garch(y), GARCH)
    z = ((without_spans(y) - GARCH["mu"]) / bf.volatility(idata)["mean"]).dropna()
    assert_transforms(pit(idata).values, stats.t.cdf(z * np.sqrt(5 / 3), 5))


def test_a_family_with_no_one_step_is_simulated_date_by_date():
    idata = bf.at_parameters(bf.models.garch(y := leveraged()[:30]), GARCH)
    replicas = Replicas.of(idata, None, None, None, 1000)
    family = replicas.fit.family
    family = replace(family, abilities={"simulate": family.ability("simulate")})
    bare = replace(replicas, fit=replace(replicas.fit, family=family))
    (drawn,) = bare.given_the_past(np.random.default_rng(1))
    z = ((y - GARCH["mu"]) / bf.volatility(idata)["mean"])[15:]
    assert_transforms(np.mean(drawn < y[15:].to_numpy(), 0), stats.t.cdf(z * np.sqrt(5 / 3), 5))


def test_transforms_of_a_portfolio_and_of_groups():
    weights, table = pd.Series({"Durbl": 2, "NoDur": -1}), INDUSTRIES.iloc[:, :3]
    values = {"mu": table.mean(), "cov": table.cov()}
    found = pit(bf.at_parameters(bf.models.mean_covariance(table), values), weights=weights)
    assert_transforms(
        found.values, stats.norm.cdf(stats.zscore(table[weights.index] @ weights, ddof=1))
    )

    y, x, groups = table["Durbl"], FACTORS["Mkt-RF"], pd.Series(np.arange(120) % 2, table.index)
    values = {"intercept": 0, "beta": 1.2, "sigma": [0.02, 0.08]}
    idata = bf.at_parameters(bf.models.regression(y, x, groups=groups), values)
    law = stats.norm(1.2 * x, 0.02 + 0.06 * groups)
    assert_transforms(pit(idata).values, law.cdf(y))
    fit = as_fitted(idata)
    np.testing.assert_allclose(fit.family.ability("log_likelihood")(fit, None)[0], law.logpdf(y))


def test_densities_with_gaps_are_those_of_the_assets_present():
    table = INDUSTRIES.iloc[:40, :3].copy()
    values = {"mu": table.mean(), "cov": table.cov(), "nu": 5}
    table.iloc[:9, 0] = table.iloc[[3, 20], 2] = np.nan
    fit = as_fitted(bf.at_parameters(bf.models.mean_covariance(table, errors="t"), values))
    expected = [
        stats.multivariate_t.logpdf(
            row, values["mu"][row.index], 0.6 * values["cov"].loc[row.index, row.index], 5
        )
        for row in (row.dropna() for _, row in without_spans(table).iterrows())
    ]
    np.testing.assert_allclose(fit.family.ability("log_likelihood")(fit, None)[0], expected)


@pytest.mark.parametrize(
    ("factory", "truth", "options"),
    [
        (bf.models.switching_garch, SWITCHING, {}),
        (bf.models.stochastic_volatility, HIDDEN, {"errors": "t", "leverage": True}),
    ],
)
def test_transforms_pass_a_true_model_and_fail_a_wrong_one(factory, truth, options):
    y = bf.simulate(factory, truth, 2000, random_seed=1, **options)["returns"]
    true = pit(bf.at_parameters(factory(y, **options), truth), draws=100)
    assert true.table["p_value"].min() > RARE
    wrong = pit(exact(bf.models.mean_covariance(y))).table["p_value"]
    assert wrong[["uniform", "independent sizes"]].max() < RARE


@pytest.mark.parametrize(("weights", "message"), [({"Gold": 1}, "Gold"), (0, "all zero")])
def test_bad_weights(weights, message):
    with pytest.raises(bf.InputError, match=message):
        check(exact(bf.models.mean_covariance(INDUSTRIES), draws=10), weights=weights)


def test_a_prior_that_fights_the_data_is_found(caplog, capsys):
    y, x = INDUSTRIES["Enrgy"], FACTORS["Mkt-RF"]
    strong = bf.priors.Conjugate({"intercept": 0, "Mkt-RF": 0}, tau=0.3)
    weak, fought = (
        bf.evaluation.prior_sensitivity(exact(bf.models.regression(y, x, priors=p), draws=300))
        for p in (None, strong)
    )
    assert weak.loc["beta[Mkt-RF]", "prior"] < 0.05 < fought.loc["beta[Mkt-RF]", "prior"]
    assert "conflict" in fought.loc["beta[Mkt-RF]", "diagnosis"]
    assert not caplog.records
    assert not capsys.readouterr().out


def test_the_log_prior_leaves_the_hidden_path_out():
    priors = {"sigma": pm.Gamma.dist(4, 16)}
    model = bf.models.stochastic_volatility(leveraged()[:60], priors=priors)
    values = {"mu": 0, "level": -9.0, "phi": 0.9, "sigma": 0.2}
    terms = bf.evaluation.with_log_prior(bf.at_parameters(model, values)).log_prior
    assert set(terms) == set(values)
    assert terms["sigma"].item() == pytest.approx(stats.gamma.logpdf(0.2, 4, scale=1 / 16))
