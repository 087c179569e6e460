"""Comparisons and checks work for each factory of returns that has a contract case."""

import numpy as np
import pandas as pd
import pytest
from scipy import special

import bayesfin as bf
from tests.contract.test_contract import NAMES, case_of, fitted

pytestmark = pytest.mark.slow
DATES = 12


def assert_near_the_fits_own_scores(idata):
    found = bf.evaluation.log_scores(
        {"a": idata}, start=idata.observed_data.sizes["date"] - DATES, progress=False, random_seed=1
    )["a"]
    (terms,) = idata.log_likelihood.values()
    terms = terms.sel(date=found.index).to_numpy().reshape(-1, DATES)
    seen = special.logsumexp(terms, axis=0, b=1 / len(terms))
    # Having seen a date raises its score by about its variance over the posterior.
    assert np.abs(found - seen).mean() < 0.05 + 3 * terms.var(axis=0).mean()
    assert np.corrcoef(found, seen)[0, 1] > 0.9


@pytest.mark.parametrize("name", [n for n in NAMES if case_of(n).forecast is not None])
def test_a_factory_is_scored_and_checked(name):
    idata = fitted(name)[1]
    if name == "black_litterman":
        with pytest.raises(bf.InputError, match="today's"):
            bf.compare({"a": idata})
    else:
        assert_near_the_fits_own_scores(idata)
    check = bf.evaluation.predictive_check(idata, draws=100, random_seed=1).table.loc["volatility"]
    # A law with no variance gives samples whose standard deviation has no typical size.
    assert 0.5 < check["lower" if name == "stable" else "median"] / check["observed"] < 2
    transforms = bf.evaluation.pit(idata, draws=100, random_seed=1)
    assert transforms.table.loc["uniform", "p_value"] > 1e-6
    table = bf.evaluation.prior_sensitivity(idata, case_of(name).parameter)
    assert np.isfinite(table[["prior", "likelihood"]]).all(axis=None)


def test_exposures_that_change_keep_to_their_dates():
    rng, dates = np.random.default_rng(1), pd.date_range("2020-01-31", periods=61, freq="ME")
    exposure = pd.DataFrame(rng.normal(size=(61, 8)), dates)
    returns = exposure.shift().mul(rng.normal(0, 0.05, 61), axis=0) + rng.normal(0, 0.01, (61, 8))
    model = bf.models.cross_section(returns, {"style": exposure})
    assert_near_the_fits_own_scores(bf.fit(model, log_likelihood=True, random_seed=1))
