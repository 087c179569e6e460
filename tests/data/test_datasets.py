import numpy as np
import pandas as pd
import pytest

from bayesfin.data import datasets


@pytest.mark.parametrize("name", datasets.__all__)
def test_complete_decimal_and_fresh(name):
    data = getattr(datasets, name)()
    assert isinstance(data.index, pd.DatetimeIndex)
    assert data.index.is_monotonic_increasing and data.index.is_unique
    assert (np.abs(data.to_numpy()) < 1).all()
    data.iloc[0] = 9.0
    assert getattr(datasets, name)().to_numpy().max() < 1


def test_monthly_tables_share_month_ends():
    dates = datasets.factors().index
    assert dates.equals(pd.date_range("1949-01-31", "2017-03-31", freq="ME"))
    assert datasets.industries().index.equals(dates)
    assert datasets.size_portfolios().index.equals(dates)
    assert datasets.predictors().index.equals(dates[dates < "1993-07"])


def test_known_crashes():
    assert datasets.factors().loc["1987-10-31", "Mkt-RF"] == -0.2324
    assert datasets.sp500()["2008-10-15"] == pytest.approx(907.84 / 998.01 - 1, abs=1e-6)
    assert datasets.nasdaq()["2000-04-14"] == pytest.approx(3321.29 / 3676.78 - 1, abs=1e-6)


def test_oil_returns_lose_no_move_over_holidays():
    assert (1 + datasets.oil()).prod() == pytest.approx(46.92 / 25.56)


@pytest.mark.parametrize(
    ("name", "like"), [("industries", ""), ("size_portfolios", "V"), ("size_portfolios", "M")]
)
def test_portfolios_are_total_returns(name, like):
    average = getattr(datasets, name)().filter(regex=like or ".").mean(axis=1)
    design = datasets.factors().assign(intercept=1.0)
    loadings = pd.Series(np.linalg.lstsq(design, average)[0], design.columns)
    assert round(loadings["RF"]) == 1  # an excess return would give 0


def test_dividend_yield_moves_against_the_same_months_return():
    changes = np.log(datasets.predictors()["dividend_yield"]).diff()
    market = datasets.factors()["Mkt-RF"]
    assert changes.corr(market) < -0.5
    assert abs(changes.shift(1).corr(market)) < 3 / np.sqrt(len(changes))
