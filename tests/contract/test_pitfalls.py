"""Input that goes wrong in practice, put through every factory of returns."""

import inspect
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bayesfin as bf
from tests.helpers import jittered_point, uncompiled

RETURNS = bf.datasets.industries().iloc[-72:, :3]
FACTORS = bf.datasets.factors()[["Mkt-RF", "HML"]]
DATE = "2014-06-30"
m = bf.models


def equal(returns):
    return dict.fromkeys(pd.DataFrame(returns).columns, 1.0)


# Each takes returns, factors in the same unit, and the keywords that describe them.
SEVERAL = {
    "dcc_garch": lambda r, f, **o: m.dcc_garch(r, **o),
    "mean_covariance": lambda r, f, **o: m.mean_covariance(r, **o),
    "capm": lambda r, f, **o: m.capm(r, f["Mkt-RF"], risk_free=0, **o),
    "apt": lambda r, f, **o: m.apt(r, f, risk_free=0, **o),
    "hierarchical_betas": lambda r, f, **o: m.hierarchical_betas(r, f, **o),
    "predictive_var": lambda r, f, **o: m.predictive_var(r, f["HML"], **o),
    "black_litterman": lambda r, f, **o: m.black_litterman(
        r, market_weights=equal(r), risk_free=0, **o
    ),
    "regression": lambda r, f, **o: m.regression(r, f, **o),
    "factor_model": lambda r, f, **o: m.factor_model(r, **o),
    "cross_section": lambda r, f, **o: m.cross_section(r, {"level": equal(r)}, **o),
}
SINGLE = {
    "extreme_value": lambda r, f, **o: m.extreme_value(r, 0.8, variance="garch", **o),
    "mixture": lambda r, f, **o: m.mixture(r, **o),
    "stable": lambda r, f, **o: m.stable(r, **o),
    "garch": lambda r, f, **o: m.garch(r, **o),
    "switching_garch": lambda r, f, **o: m.switching_garch(r, **o),
    "stochastic_volatility": lambda r, f, **o: m.stochastic_volatility(r, **o),
    "bma": lambda r, f, **o: m.bma(r, f, **o),
}
FACTORIES = SEVERAL | SINGLE
# Their response need not be a return, so it is checked as one only when it is forecast.
ANY_RESPONSE = {"regression", "bma"}
WITH_FACTORS = {"capm", "apt", "hierarchical_betas", "predictive_var", *ANY_RESPONSE}
EXACT = ["mean_covariance", "capm", "apt", "predictive_var", "black_litterman"]


def build(name, returns=RETURNS, factors=FACTORS, **options):
    if name in SINGLE and returns.ndim == 2:
        returns = returns.iloc[:, :1]
    return FACTORIES[name](returns, factors, **options)


def start_density(model):
    return float(uncompiled(model, [model.logp()])(jittered_point(model))[0])


def with_cell(value):
    returns = RETURNS.copy()
    returns.loc[DATE, "NoDur"] = value
    return returns


def test_every_factory_of_returns_is_here():
    def reads_returns(name):
        kinds = [p.kind for p in inspect.signature(getattr(m, name)).parameters.values()]
        return inspect.Parameter.VAR_KEYWORD in kinds

    assert set(filter(reads_returns, m.__all__)) == set(FACTORIES)


@pytest.mark.parametrize("name", sorted(set(FACTORIES) - ANY_RESPONSE))
@pytest.mark.parametrize(
    ("returns", "message"),
    [
        (RETURNS * 100, "looks like percent"),
        (RETURNS * [100, 1, 1], "'NoDur' looks like percent"),
        ((1 + RETURNS).cumprod() * 50, "looks like prices"),
        (1 + RETURNS, "looks like gross returns"),
        (with_cell(-1), f"'NoDur' loses 100% or more on {DATE}"),
        (with_cell(-99.99), f"'NoDur' holds a code .* on {DATE}"),
    ],
)
def test_what_cannot_be_decimal_returns_is_refused(name, returns, message):
    with pytest.raises(bf.InputError, match=message):
        build(name, returns)


@pytest.mark.parametrize("name", FACTORIES)
@pytest.mark.parametrize(
    ("returns", "message"),
    [
        (with_cell(np.inf), f"'NoDur' is infinite on {DATE}"),
        (pd.concat([RETURNS, RETURNS.loc[[DATE]]]), f"{DATE} more than once"),
        (RETURNS.assign(NoDur=0.001), "'NoDur' is constant"),
        (RETURNS[:2], "at least"),
    ],
)
def test_degenerate_data_is_refused(name, returns, message):
    with pytest.raises(bf.InputError, match=message):
        build(name, returns)


@pytest.mark.parametrize("name", SEVERAL)
def test_copied_columns_and_names_are_refused(name):
    with pytest.raises(bf.InputError, match="'NoDur', 'twin' are copies"):
        build(name, RETURNS.assign(twin=RETURNS["NoDur"]))
    with pytest.raises(bf.InputError, match="repeats the name 'a'"):
        build(name, RETURNS.set_axis(["a", "b", "a"], axis=1))


@pytest.mark.parametrize("name", sorted(WITH_FACTORS))
def test_factors_are_matched_by_date(name):
    daily = pd.concat([bf.datasets.sp500(), bf.datasets.nasdaq()], axis=1, keys=FACTORS.columns)
    with pytest.raises(bf.InputError, match=r"monthly and .* daily"):
        build(name, factors=daily)
    with pytest.raises(bf.InputError, match="no date in common"):
        build(name, factors=FACTORS[:"1990"])
    with pytest.warns(bf.DataWarning, match="overlap only in part"):
        build(name, factors=FACTORS[-50:])
    at_month_start = FACTORS.set_axis(FACTORS.index.to_period("M").start_time)
    assert start_density(build(name, factors=at_month_start)) == start_density(build(name))


@pytest.mark.parametrize("name", FACTORIES)
def test_other_spellings_of_the_same_data_give_the_same_model(name):
    before, state = RETURNS.copy(), np.random.get_state()[1].copy()  # noqa: NPY002
    leading_gap = RETURNS.reindex(bf.datasets.industries().index[-73:])
    spellings = [
        leading_gap[::-1].tz_localize("Asia/Tokyo"),
        RETURNS.to_period("M").set_axis([3, 1, 2], axis=1),
    ]
    expected = start_density(build(name))
    assert [start_density(build(name, x)) for x in spellings] == [expected] * 2
    pd.testing.assert_frame_equal(RETURNS, before)
    np.testing.assert_array_equal(np.random.get_state()[1], state)  # noqa: NPY002


@pytest.mark.parametrize("name", FACTORIES)
def test_crashes_gaps_and_zeros_give_a_finite_density_and_no_invented_return(name):
    returns = with_cell(np.nan)
    returns.iloc[10:12, 0], returns.iloc[21:70:7, 0] = [-0.6, 1.3], 0.0
    with warnings.catch_warnings(action="ignore", category=bf.DataWarning):
        try:
            model = build(name, returns)
        except bf.InputError as error:  # a model that can't skip a date must name it
            assert name == "predictive_var"
            assert DATE in str(error)
            return
        as_zero = build(name, returns.fillna(1e-12))
    assert np.isfinite(start_density(model))
    assert start_density(model) != pytest.approx(start_density(as_zero), abs=1e-3)


@pytest.mark.parametrize("name", FACTORIES)
def test_an_unknown_argument_is_refused(name):
    with pytest.raises(bf.InputError, match="Unknown argument 'frequency'"):
        build(name, frequency=12)


def allocation(name, returns, factors, **options):
    idata = bf.fit(
        build(name, returns, factors, **options), method="exact", random_seed=1, progress=False
    )
    return bf.forecast(idata, draws=100, random_seed=1)


@pytest.mark.parametrize("name", EXACT)
@settings(max_examples=3, deadline=None, derandomize=True)
@given(
    order=st.permutations(range(3)),
    rows=st.permutations(range(72)),
    names=st.lists(st.text(min_size=1, max_size=6), min_size=3, max_size=3, unique=True),
    percent=st.booleans(),
)
def test_results_do_not_depend_on_order_unit_or_names(name, order, rows, names, percent):
    scale, unit = (100, "percent") if percent else (1, None)
    renamed = dict(zip(RETURNS.columns, names, strict=True))
    shuffled = (RETURNS * scale).rename(columns=renamed).iloc[rows, order]
    expected, found = (
        allocation(name, RETURNS, FACTORS),
        allocation(name, shuffled, FACTORS * scale, unit=unit),
    )
    labels = [renamed.get(asset, asset) for asset in expected.assets]
    for moment in ("mean", "cov"):
        error = getattr(expected.conditional, moment).std(axis=0) * (2 / 4000) ** 0.5
        ours = found.mean[labels] if moment == "mean" else found.cov.loc[labels, labels]
        assert np.all(
            np.abs(ours.to_numpy() - getattr(expected, moment).to_numpy()) <= 4.5 * error + 1e-12
        )


@pytest.mark.parametrize("labels", [[7, 8, 9], ["Öl", "日経", "BRK/B"], ["$a$", "<b>", "=1+1"]])
def test_any_names_survive_save_and_load(labels, tmp_path):
    model = m.mean_covariance(RETURNS.set_axis(labels, axis=1).tz_localize("Europe/Paris"))
    bf.save(bf.fit(model, method="exact", draws=10, progress=False), tmp_path / "fit.nc")
    predictive = bf.forecast(bf.load(tmp_path / "fit.nc"), draws=10)
    assert predictive.assets.tolist() == labels
    assert predictive.as_of == RETURNS.index[-1]
    assert "<b>" not in predictive._repr_html_()


# The others have priors in absolute terms: a mispricing of 2% a year, or a risk aversion.
@pytest.mark.parametrize("name", sorted(set(FACTORIES) - {"capm", "apt", "black_litterman", "bma"}))
def test_the_sampler_sees_the_same_density_for_very_small_returns(name):
    def rise(scale):
        model = build(name, RETURNS * scale, FACTORS * scale)
        logp = uncompiled(model, [model.logp()])
        return logp(jittered_point(model, 1))[0] - logp(jittered_point(model, 2))[0]

    assert rise(2e-4) == pytest.approx(rise(1), abs=1e-3)
