import numpy as np
import pytest

import bayesfin as bf

pytest.importorskip("skfolio")

from skfolio import RiskMeasure
from skfolio.model_selection import WalkForward, cross_val_predict
from skfolio.optimization import MeanRisk, ObjectiveFunction
from sklearn.model_selection import GridSearchCV

RETURNS = bf.datasets.industries().iloc[-84:, :5]


def test_its_optimisers_find_our_weights():
    utility = MeanRisk(
        ObjectiveFunction.MAXIMIZE_UTILITY, risk_aversion=5, prior_estimator=bf.SkfolioPrior()
    ).fit(RETURNS)
    ours = bf.forecast(bf.fit(bf.models.mean_covariance(RETURNS), method="exact", progress=False))
    # skfolio's utility has no factor of one half.
    expected = bf.portfolio.max_utility(ours, 10).weights
    np.testing.assert_allclose(utility.weights_, expected, atol=1e-3)
    tail = MeanRisk(risk_measure=RiskMeasure.CVAR, prior_estimator=bf.SkfolioPrior(random_seed=1))
    tail.fit(RETURNS)
    expected = bf.portfolio.min_cvar(tail.prior_estimator_.predictive_).weights
    np.testing.assert_allclose(tail.weights_, expected, atol=1e-3)


def test_its_cross_validation_matches_our_backtest():
    model, folds = MeanRisk(prior_estimator=bf.SkfolioPrior()), WalkForward(1, 80)
    theirs = cross_val_predict(model, RETURNS, cv=folds)
    ours = bf.backtest(RETURNS, portfolio=bf.portfolio.min_variance, window=80, progress=False)
    np.testing.assert_allclose(theirs.returns, ours.returns, atol=1e-4)
    grid = {"prior_estimator__model_options": [{"half_life": 12}, {"half_life": 60}]}
    search = GridSearchCV(model, grid, cv=WalkForward(12, 60), error_score="raise").fit(RETURNS)
    assert len(set(search.cv_results_["mean_test_score"])) == 2


def test_columns_keep_their_order_and_one_that_left_gets_no_weight():
    table = RETURNS.copy()
    table.iloc[-3:, 1], table.iloc[:20, 2] = np.nan, np.nan
    prior = bf.SkfolioPrior(lambda past: bf.models.mean_covariance(past.iloc[:, ::-1]))
    model = MeanRisk(prior_estimator=prior).fit(table)
    expected = bf.portfolio.min_variance(model.prior_estimator_.predictive_).weights
    np.testing.assert_allclose(model.weights_, expected.reindex(table.columns).fillna(0), atol=1e-3)
    assert bf.SkfolioPrior().fit(RETURNS.to_numpy()).return_distribution_.mu.shape == (5,)


def test_a_pricing_model_gives_the_assets_alone():
    factors = bf.datasets.factors()
    options = {"market": factors["Mkt-RF"], "risk_free": factors["RF"]}
    prior = bf.SkfolioPrior(bf.models.capm, options).fit(RETURNS)
    np.testing.assert_array_equal(
        prior.return_distribution_.mu, prior.predictive_.mean[RETURNS.columns]
    )
