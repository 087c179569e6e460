"""Each plot draws the numbers of its result, on the axes that it is given."""

from functools import cache, partial

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats

import bayesfin as bf

RETURNS, FACTORS = bf.datasets.industries().iloc[-120:, :4], bf.datasets.factors()[-120:]
DAILY = bf.datasets.sp500()[-100:]
exact = partial(bf.fit, method="exact", progress=False, random_seed=1, draws=100)


@pytest.fixture
def ax():
    return Figure().add_subplot()


@cache
def forecast(horizon=1):
    idata = exact(bf.models.mean_covariance(RETURNS, risk_free=0))
    return bf.forecast(idata, horizon, draws=800, random_seed=1)


def line(ax, label):
    (found,) = (each for each in ax.lines if each.get_label().strip() == label)
    return found


def heights(collection):
    return collection.get_paths()[0].vertices[:, 1]


def names(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


def test_volatility_is_annual_and_decimal(ax):
    model = bf.models.garch(100 * DAILY, errors="normal", mean="zero", unit="percent")
    idata = bf.at_parameters(model, {"omega": 1.0, "alpha": 0, "beta": 0})
    assert bf.plots.volatility(idata, ax=ax) is ax
    np.testing.assert_allclose(line(ax, "posterior mean").get_ydata(), 0.01 * 252**0.5)
    bf.plots.volatility(bf.at_parameters(model, {"omega": 9.0, "alpha": 0, "beta": 0}), ax=ax)
    assert ax.get_ylim()[0] == 0
    assert ax.get_ylim()[1] > 0.03 * 252**0.5  # a second fit on the same axes is in view
    with pytest.raises(bf.InputError, match="Gold"):
        bf.plots.volatility(idata, assets="Gold", ax=ax)


def test_regimes_cover_new_data_too(ax):
    model = bf.models.switching_garch(DAILY[:80], errors="normal", mean="zero")
    values = {"omega": [1e-6, 2e-5], "alpha": 0.08, "beta": 0.85}
    idata = bf.at_parameters(model, values | {"transition": [[0.9, 0.1], [0.1, 0.9]]})
    assert bf.plots.regimes(idata, new_data=DAILY[80:], ax=ax) is ax
    np.testing.assert_array_equal(ax.lines[0].get_ydata(), DAILY)
    volatile = bf.regimes(idata, new_data=DAILY[80:]).probabilities[1]
    np.testing.assert_allclose(heights(ax.child_axes[0].collections[0])[-101:-1][::-1], volatile)


def test_the_fan_ends_at_the_value_at_risk(ax):
    weights = {"Manuf": 0.7, "NoDur": 0.3}
    assert bf.plots.fan(forecast(3), weights=weights, history=RETURNS, ax=ax) is ax
    loss = -np.quantile(forecast(3).draws[list(weights)] @ pd.Series(weights), 0.01)
    assert heights(ax.collections[-1]).min() == pytest.approx(-loss)
    before = (1 / (1 + RETURNS.iloc[-1]) - 1)[list(weights)] @ pd.Series(weights)
    np.testing.assert_allclose(line(ax, "history").get_ydata()[-2:], [before, 0])
    with pytest.raises(bf.InputError, match="weights="):
        bf.plots.fan(forecast(3), ax=ax)
    with pytest.raises(bf.InputError, match="2017-03-31"):
        bf.plots.fan(forecast(3), weights=weights, history=RETURNS[:-1], ax=ax)


def test_frontier_with_its_band_and_assets(ax):
    frontier = bf.portfolio.frontier(forecast(), points=4)
    assert bf.plots.frontier(frontier, prob=0.8, ax=ax) is ax
    bands = bf.portfolio.frontier_bands(frontier, 0.8)
    assert heights(ax.collections[0]).max() == bands["return_upper"].max()
    np.testing.assert_allclose(line(ax, "assets").get_ydata(), 12 * forecast().mean)


def test_weights_are_beside_their_names_and_intervals(ax):
    intervals = bf.portfolio.weight_intervals(bf.portfolio.max_utility(forecast(), 3), draws=10)
    assert bf.plots.weights(intervals, ax=ax) is ax
    table = intervals.table.loc[names(ax)]
    np.testing.assert_allclose([bar.get_width() for bar in ax.patches], table["weight"])
    ends = np.array(ax.collections[0].get_segments())[..., 0]
    np.testing.assert_allclose(ends, table[["lower", "upper"]])


def test_many_awkward_names_stay_text(ax):
    labels = [f"_$\\oops$ {'long ' * 20}{i}" for i in range(50)]
    cov = pd.DataFrame(np.diag(np.linspace(0.01, 0.09, 50)), labels, labels)
    predictive = bf.Predictive.from_moments(pd.Series(0.05, labels), cov)
    bf.plots.weights(bf.portfolio.min_variance(predictive), ax=ax)
    assert "40 largest of 50" in ax.get_title("left")
    assert len(set(names(ax))) == 40
    assert max(map(len, names(ax))) < 40
    table = pd.DataFrame(np.eye(50, 2), labels, pd.Index([0, np.inf], name="mispricing_sd"))
    other = bf.plots.weights_by_belief(table, ax=ax.figure.add_subplot())
    assert len(other.get_legend().texts) == 9
    ax.figure.draw_without_rendering()


def test_long_names_that_differ_in_the_middle_are_told_apart(ax):
    funds = [f"iShares Core MSCI Emerging {x} IMI UCITS ETF USD (Acc)" for x in ("Asia", "Markets")]
    predictive = bf.Predictive.from_moments(
        pd.Series([0.08, 0.05], funds), pd.DataFrame(np.eye(2) / 25, funds, funds)
    )
    bf.plots.weights(bf.portfolio.max_sharpe(predictive, risk_free=0), ax=ax)
    assert ["Asia" in name for name in names(ax)] == [True, False]
    assert "Markets" in names(ax)[1]


def test_a_fan_of_money_is_not_in_percent(ax):
    bf.plots.fan(forecast(3), weights={"Manuf": 2e6, "NoDur": -1e6}, ax=ax)
    assert ax.yaxis.get_major_formatter()(250_000) == "250,000"


def test_intraday_bars_leave_no_room_for_nights(ax):
    days = [pd.date_range(f"2018-03-{day} 10:00", periods=6, freq="h") for day in (9, 12)]
    index = days[0].append(days[1]).tz_localize("Pacific/Auckland")
    bf.plots.log_scores(pd.DataFrame({"a": 1.0, "b": 0.0}, index), ax=ax)
    assert list(ax.lines[0].get_xdata()) == list(range(12))
    ticks = {label.get_text(): label.get_position()[0] for label in ax.get_xticklabels()}
    assert ticks == {"2018-03-09": 0, "2018-03-12": 6}


def test_a_legend_fits_narrow_axes():
    figure = Figure((8, 4), layout="constrained")
    frontier = bf.portfolio.frontier(forecast(), points=3)
    for ax in figure.subplots(1, 2):
        bf.plots.frontier(frontier, prob=0.995, portfolios={"safest": frontier[0]}, ax=ax)
    figure.draw_without_rendering()
    left, right = (ax.get_legend() for ax in figure.axes)
    assert left.get_window_extent().x0 > 0
    assert left.get_window_extent().x1 < right.get_window_extent().x0
    assert left.texts[1].get_text() == "99.5% band on the mean"


def test_a_height_over_the_market_line_is_alpha(ax):
    model = bf.models.capm(100 * RETURNS, 100 * FACTORS["Mkt-RF"], risk_free=0, unit="percent")
    idata = exact(model)
    assert bf.plots.security_market_line(idata, ax=ax) is ax
    x, y = line(ax, "posterior mean").get_data()
    over = y - np.interp(x, *line(ax, "exact pricing").get_data())
    alpha = bf.evaluation.performance(idata).table.loc["alpha", "mean"]
    # The line multiplies two means, which differs from the mean product by their sample covariance.
    draws = (
        idata.posterior["beta"].std(("chain", "draw")).max() * idata.posterior["factor_mean"].std()
    )
    np.testing.assert_allclose(over, alpha, atol=4.5 * 0.12 * float(draws) / 400**0.5)


def test_views_show_the_prior_of_their_own_portfolio(ax):
    view = bf.View({"NoDur": 1, "Durbl": -1}, 0.03, sd=0.01)
    weights = dict.fromkeys(RETURNS, 0.25)
    idata = exact(
        bf.models.black_litterman(cov=12 * RETURNS.cov(), market_weights=weights, views=view)
    )
    assert bf.plots.views(idata, ax=ax) is ax
    equilibrium = 2.5 * 12 * RETURNS.cov().mean(axis=1)
    expected = [equilibrium["NoDur"] - equilibrium["Durbl"], *equilibrium]
    np.testing.assert_allclose(line(ax, "prior").get_xdata(), expected)
    ends = ax.collections[1].get_segments()[0][:, 0]
    np.testing.assert_allclose(ends, stats.norm.interval(0.9, 0.03, 0.01))


def test_inclusion_and_subsets(ax):
    prior = {"Mkt-RF": 0.9, "SMB": 0.2, "HML": 0.4}
    idata = exact(bf.models.bma(RETURNS["Enrgy"], FACTORS[list(prior)], prior_inclusion=prior))
    assert bf.plots.inclusion(idata, ax=ax) is ax
    np.testing.assert_allclose(
        [bar.get_width() for bar in ax.patches], bf.inclusion(idata)[names(ax)]
    )
    assert list(line(ax, "prior").get_xdata()) == [prior[name] for name in names(ax)]
    grid = bf.plots.top_subsets(idata, 3, ax=ax.figure.add_subplot())
    x, y = grid.lines[0].get_data()
    for column, subset in enumerate(bf.top_subsets(idata, 3)["regressors"]):
        assert {names(grid)[row] for row in y[x == column]} == set(subset)


def test_an_allocation_of_several_assets_is_summed(ax):
    columns = pd.MultiIndex.from_product(
        [["predictable, known"], ["a", "b"]], names=["case", "asset"]
    )
    table = pd.DataFrame([[0.1, 0.2], [0.3, 0.4]], pd.Index([1, 12], name="horizon"), columns)
    bf.plots.allocation_by_horizon(table, ax=ax)
    bf.plots.allocation_by_horizon(table, asset="b", ax=ax)
    np.testing.assert_allclose([each.get_ydata() for each in ax.lines], [[0.3, 0.7], [0.2, 0.4]])


def test_checks(ax):
    idata = exact(bf.models.mean_covariance(bf.datasets.sp500()[-500:]))
    transforms = bf.evaluation.pit(idata, draws=100, random_seed=1)
    assert bf.plots.pit(transforms, bins=4, ax=ax) is ax
    assert ax.patches[0].get_height() == (transforms.values < 0.25).mean()
    check = bf.evaluation.predictive_check(idata, draws=100, random_seed=1)
    other = bf.plots.predictive_check(check, ax=ax.figure.add_subplot())
    outside = [abs(each.get_xdata()[0]) > 1 for each in other.lines[1:9]]
    assert outside == list(
        check.observed.clip(check.table["lower"], check.table["upper"]) != check.observed
    )


@pytest.mark.parametrize(
    "plot",
    ["weights", "frontier", "fan", "weights_by_belief", "allocation_by_horizon", "comparison"],
)
def test_another_result_is_refused(plot):
    with pytest.raises(bf.InputError, match=f"plots.{plot} draws"):
        getattr(bf.plots, plot)(RETURNS)
