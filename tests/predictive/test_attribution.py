import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayesfin as bf
from bayesfin.predictive import ConditionalMoments

NAMES = ["a", "b", "c"]
MEAN = pd.Series([0.01, 0.02, -0.005], NAMES)
COV = pd.DataFrame([[4, 1, -1], [1, 9, 2], [-1, 2, 6]], NAMES, NAMES) / 1e3
BOOK = pd.Series({"c": -0.3, "a": 0.8, "b": 0.5})
NORMAL = bf.Predictive.from_moments(MEAN, COV)
TAILS = ["expected_shortfall", "value_at_risk"]


def sampled(size, seed=1):
    draws = np.random.default_rng(seed).multivariate_normal(MEAN, COV, size)
    return bf.Predictive.from_draws(pd.DataFrame(draws, columns=NAMES))


def risk(predictive, measure, book):
    if measure == "volatility":
        return np.sqrt(book @ predictive.cov @ book)
    return getattr(predictive, measure)(0.95, book)


@pytest.mark.parametrize(
    ("predictive", "measure"),
    [
        *((NORMAL, measure) for measure in ["volatility", *TAILS]),
        (sampled(1011), "volatility"),
        (sampled(1011), "expected_shortfall"),
    ],
)
def test_parts_sum_to_the_total_and_match_finite_differences(predictive, measure):
    found = predictive.risk_contributions(BOOK, measure)
    assert found.total == pytest.approx(risk(predictive, measure, BOOK))
    assert found.by_asset.sum() == pytest.approx(found.total, rel=1e-12)
    for name in NAMES:
        nudge = 1e-6 * BOOK * (BOOK.index == name)
        slope = risk(predictive, measure, BOOK + nudge) - risk(predictive, measure, BOOK - nudge)
        assert found.by_asset[name] == pytest.approx(slope / 2e-6, rel=1e-6)


@pytest.mark.parametrize("measure", TAILS)
def test_draws_give_the_closed_form_within_the_stated_error(measure):
    runs = [sampled(4000, seed).risk_contributions(BOOK, measure) for seed in range(150)]
    parts = np.array([run.by_asset for run in runs])
    np.testing.assert_allclose(parts.sum(axis=1), [run.total for run in runs], rtol=1e-10)
    gap = parts.mean(axis=0) - NORMAL.risk_contributions(BOOK, measure).by_asset
    assert (gap.abs() < 4.5 * parts.std(axis=0) / 150**0.5).all()
    stated = np.mean([run.assets["error"] for run in runs], axis=0)
    np.testing.assert_allclose(stated, parts.std(axis=0), rtol=4.5 / 300**0.5)


@pytest.mark.parametrize("measure", TAILS)
def test_repeated_draws_add_no_precision(measure):
    once = sampled(4000)
    thrice = bf.Predictive.from_draws(pd.concat([once.draws] * 3, ignore_index=True))
    errors = [each.risk_contributions(BOOK, measure).assets["error"] for each in (once, thrice)]
    np.testing.assert_allclose(*errors, rtol=0.05)  # the tail's edge moves by a draw or two


def test_intervals_are_quantiles_of_the_parts_given_the_parameters():
    covs = stats.invwishart(40, COV * 36).rvs(500, random_state=1)
    given = ConditionalMoments(np.tile(MEAN, (500, 1)), covs)
    found = NORMAL.replace(conditional=given).risk_contributions(BOOK, TAILS[0], prob=0.8)
    each = [
        NORMAL.replace(cov=pd.DataFrame(cov, NAMES, NAMES)).risk_contributions(BOOK, TAILS[0])
        for cov in covs
    ]
    expected = np.quantile([one.by_asset for one in each], [0.1, 0.9], axis=0)
    np.testing.assert_allclose(found.assets[["lower", "upper"]].T, expected)


def test_what_does_not_exist_is_refused_and_the_rest_is_split():
    wild = sampled(2000).replace(missing={"mean": "too fat", "expected_shortfall": "too fat"})
    for measure in ("volatility", "expected_shortfall"):
        with pytest.raises(bf.InputError, match="too fat"):
            wild.risk_contributions(BOOK, measure)
    found = wild.risk_contributions(BOOK * 1e6, "value_at_risk", 0.99)
    assert found.by_asset.sum() == pytest.approx(wild.value_at_risk(0.99, BOOK * 1e6))
    assert "800,000.00" in repr(found)


def test_a_shortfall_has_no_standard_error_without_a_variance():
    wild = sampled(2000).replace(missing={"cov": "too fat"})
    assert "error" not in wild.risk_contributions(BOOK, "expected_shortfall").assets
    assert "error" in wild.risk_contributions(BOOK, "value_at_risk").assets


@pytest.mark.parametrize("measure", ["volatility", *TAILS])
def test_an_empty_book_has_no_risk(measure):
    assert not sampled(100).risk_contributions(BOOK * 0, measure).by_asset.any()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"level": 0.99}, "no effect on volatility"),
        ({"measure": "cvar"}, "expected_shortfall"),
        ({"prob": 90}, "prob must be"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(bf.InputError, match=message):
        NORMAL.risk_contributions(BOOK, **arguments)
