"""Leave-future-out against closed forms, brute force and ArviZ."""

from functools import cache, partial

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from arch.covariance.kernel import Bartlett
from scipy import signal, special, stats

import bayesfin as bf
from bayesfin.data.returns import check_returns
from bayesfin.evaluation.comparing import _error_of_sum, _stacking_weights
from bayesfin.evaluation.sources import Source
from bayesfin.models.fitted import Simulation
from tests.helpers import STANDARD_ERRORS

FACTORS = bf.datasets.factors()[-160:]
ENERGY, MARKET = bf.datasets.industries()["Enrgy"][-160:], FACTORS["Mkt-RF"]
DIFFUSE = bf.priors.Diffuse()
# Each stretch between refits keeps 100 effective draws at least, and their errors add as squares.
STRETCH_ERROR = 0.1

compare = partial(bf.compare, progress=False, random_seed=1)
log_scores = partial(bf.evaluation.log_scores, progress=False, random_seed=1)
fit = partial(bf.fit, progress=False, random_seed=1)
exact = partial(fit, method="exact")


@cache
def normal():
    return exact(bf.models.mean_covariance(ENERGY, priors=DIFFUSE))


@cache
def on_market():
    return exact(bf.models.regression(ENERGY, MARKET, priors=DIFFUSE))


def student_scores(y, X, first):
    """The textbook predictive of a regression under the diffuse prior."""
    y, X, scores = np.asarray(y), np.column_stack([np.ones(len(y)), *X]), []
    for t in range(first, len(y)):
        inverse, df = np.linalg.inv(X[:t].T @ X[:t]), t - X.shape[1]
        b = inverse @ X[:t].T @ y[:t]
        variance = np.sum((y[:t] - X[:t] @ b) ** 2) / df * (1 + X[t] @ inverse @ X[t])
        scores.append(stats.t.logpdf(y[t], df, X[t] @ b, variance**0.5))
    return np.array(scores)


def assert_close(found, expected, refits):
    assert abs(found - expected) < STANDARD_ERRORS * STRETCH_ERROR * np.sqrt(max(refits, 1))


def test_scores_match_the_closed_form():
    table = compare({"mean": normal(), "market": on_market()}, start=20)
    assert list(table.index) == ["market", "mean"]
    assert list(table["dates"]) == [140, 140]
    for name, X in {"mean": [], "market": [MARKET]}.items():
        row = table.loc[name]
        assert_close(row["elpd"], student_scores(ENERGY, X, 20).sum(), row["refits"])
        assert 1 <= row["refits"] < 14
    assert table.loc["mean", "elpd_diff"] == pytest.approx(np.diff(table["elpd"])[0])


def test_a_model_does_not_beat_itself():
    table = compare(dict.fromkeys("abcd", normal()), start=145, draws=400)[1:]
    assert (-table["elpd_diff"] < STANDARD_ERRORS * table["dse"]).all()
    assert (table["dse"] < 2 * STRETCH_ERROR).all()


def test_a_break_brings_refits_and_the_score_stays_right():
    y = ENERGY * np.where(np.arange(160) < 100, 0.3, 1)
    row = compare({"a": exact(bf.models.mean_covariance(y, priors=DIFFUSE))}).loc["a"]
    assert row["refits"] > 3
    assert_close(row["elpd"], student_scores(y, [], 80).sum(), row["refits"])


def test_a_var_matches_the_forecasts_of_refits():
    y = bf.datasets.factors()["Mkt-RF"]["1980":"1992"]
    model = partial(bf.models.predictive_var, predictors=bf.datasets.predictors()["dividend_yield"])
    prior = bf.priors.Minnesota(tightness=0.2)
    found = log_scores({"a": exact(model(y, priors=prior))}, start=len(y) - 21)["a"]
    for date in found.index[[0, 10, -1]]:
        past = exact(model(y[:date].iloc[:-1], priors=prior))
        given = bf.forecast(past).conditional
        terms = stats.norm.pdf(y[date], given.mean[:, 0], given.cov[:, 0, 0] ** 0.5)
        error = terms.std() / terms.mean() * np.sqrt(1 / 100 + 1 / 4000)
        assert found[date] == pytest.approx(np.log(terms.mean()), abs=STANDARD_ERRORS * error)


def test_the_weights_count_the_predictors_density():
    y, x = ENERGY[:40], FACTORS["HML"][:40]
    source = Source(exact(bf.models.predictive_var(y, x), draws=8))
    own, joint = source.own_densities(None)
    terms = source.log_terms(source.fit, ["returns", "predictors"])
    np.testing.assert_allclose(own, terms["returns"])
    np.testing.assert_allclose(joint, terms["returns"] + terms["predictors"])


def test_agrees_with_arviz():
    class Wrapper(az.SamplingWrapper):
        def sel_observations(self, idx):
            return ENERGY.iloc[: idx[0]], ENERGY.iloc[idx]

        def sample(self, past):
            return exact(bf.models.mean_covariance(past, priors=DIFFUSE))

        def get_inference_data(self, idata):
            return idata

        def log_likelihood__i(self, later, idata):
            mu, cov = (idata.posterior[k].to_numpy().reshape(4, -1, 1) for k in ("mu", "cov"))
            values = stats.norm.logpdf(later.to_numpy(), mu, cov**0.5)
            return xr.DataArray(values, dims=("chain", "draw", "date"))

    idata = bf.evaluation.on_common_dates({"a": normal()})["a"]
    theirs = az.lfo_cv(idata, Wrapper(None), 120, 1, time_dim="date")
    ours = compare({"a": idata}, start=120).loc["a"]
    assert_close(ours["elpd"], theirs.elpd, ours["refits"] + 1 + len(theirs.refits))


def test_later_returns_move_no_earlier_score():
    changed = ENERGY.where(ENERGY.index < ENERGY.index[130], -3 * ENERGY)
    a, b = (log_scores({"a": exact(bf.models.mean_covariance(y))}) for y in (ENERGY, changed))
    pd.testing.assert_frame_equal(a[:50], b[:50], check_exact=True)
    assert not np.isclose(a[50:], b[50:]).any()


def test_units_and_kinds_share_one_scale():
    percent = exact(bf.models.mean_covariance(100 * ENERGY, priors=DIFFUSE, unit="percent"))
    logs = exact(bf.models.mean_covariance(np.log1p(ENERGY), priors=DIFFUSE, kind="log"))
    table = compare({"percent": percent, "log": logs})
    in_logs = student_scores(np.log1p(ENERGY), [], 80).sum() - np.log1p(ENERGY[80:]).sum()
    for name, expected in {"percent": student_scores(ENERGY, [], 80).sum(), "log": in_logs}.items():
        assert_close(table.loc[name, "elpd"], expected, table.loc[name, "refits"])


def test_a_loaded_fit_scores_the_same_with_its_own_prior(tmp_path):
    sure = bf.priors.Conjugate({"intercept": 0.05, "Mkt-RF": -1}, tau=1e4)
    idata = exact(bf.models.regression(ENERGY, MARKET, priors=sure))
    bf.save(idata, tmp_path / "fit.nc")
    before, after = (compare({"a": x}, start=140) for x in (idata, bf.load(tmp_path / "fit.nc")))
    pd.testing.assert_frame_equal(before, after)
    assert before.loc["a", "elpd"] < student_scores(ENERGY, [MARKET], 140).sum() - 10


def test_arrays_score_as_dated_tables_do():
    bare = exact(bf.models.regression(ENERGY.to_numpy(), MARKET.to_numpy(), priors=DIFFUSE))
    pd.testing.assert_frame_equal(compare({"a": bare}), compare({"a": on_market()}))


def test_lags_and_lagged_regressors_compare_on_the_dates_they_share():
    with pytest.warns(bf.DataWarning):
        lagged = exact(bf.models.regression(ENERGY, MARKET.shift()))
    fits = {"mean": normal(), "x": lagged, "var": exact(bf.models.predictive_var(ENERGY, lags=3))}
    assert log_scores(fits, start=140).index.equals(ENERGY.index[143:])
    common = bf.evaluation.on_common_dates(fits)
    assert {idata.log_likelihood.sizes["date"] for idata in common.values()} == {157}
    assert np.isfinite(az.compare(common)["elpd"]).all()


def test_weights_feed_average_and_rival_factors_are_added():
    assets = bf.datasets.industries().iloc[-160:, :2]
    fits = {
        name: exact(bf.models.apt(assets, FACTORS[columns], risk_free=FACTORS["RF"]), draws=200)
        for name, columns in {"CAPM": ["Mkt-RF"], "two": ["Mkt-RF", "HML"]}.items()
    }
    weights = compare(fits, start=145, draws=400)["weight"]
    pd.testing.assert_series_equal(bf.average(fits, weights).weights, weights[list(fits)])


def test_an_asset_that_starts_late():
    table = bf.datasets.industries().iloc[-60:, :2].copy()
    table.iloc[:30, 1] = np.nan
    fits = {"a": exact(bf.models.mean_covariance(table), draws=100)}
    assert len(log_scores(fits, draws=400)) == 15
    with pytest.raises(bf.InputError, match=r"later start=.*Durbl"):
        compare(fits, start=20)


@pytest.mark.parametrize(
    ("returns", "options", "message"),
    [
        (ENERGY[:-1], {}, "lacks 1 of the dates, first 2017-03-31"),
        (ENERGY[5:], {}, "lacks 5 of the dates"),
        (ENERGY.drop(ENERGY.index[70]), {}, "lacks 1 of the dates"),
        (MARKET, {}, "returns differ on"),
        (ENERGY, {"risk_free": 0.02}, "returns differ on"),
        (ENERGY, {"kind": "log"}, "returns differ on"),
        (ENERGY.to_numpy(), {}, "lacks 160 of the dates"),
        (pd.concat([ENERGY, MARKET], axis=1), {}, "lacks 'Mkt-RF'"),
        (ENERGY, {"half_life": 20}, "'b': With half_life"),
    ],
)
def test_different_observations_are_refused(returns, options, message):
    other = exact(bf.models.mean_covariance(returns, **options), draws=10)
    with pytest.raises(bf.InputError, match=message):
        compare({"a": normal(), "b": other})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"start": 155}, "at least 10 to score"),
        ({"start": "1900"}, "some dates to fit"),
        ({"start": "soon"}, "start must be"),
        ({"start": 0.5}, "start must be"),
        ({"start": 1}, "later start="),
        ({"draws": 10}, "draws must be"),
        ({"models": {"b": print}}, "unknown name 'b'"),
        ({"models": {"a": 3}}, "Model or a factory"),
        ({"models": {"a": lambda y: bf.models.mean_covariance(y / 2)}}, "other observations"),
        ({"models": {"a": lambda y: bf.models.mean_covariance(ENERGY)}}, "other observations"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(bf.InputError, match=message):
        compare({"a": normal()}, **options)


def _simulate(fit, ahead):
    mu = fit.draws["mu"][:, None]
    paths = ahead.rng.normal(mu, 0.06, (ahead.repeats, fit.size, ahead.horizon))
    return Simulation(paths[..., None], ahead.horizon * mu, np.full((fit.size, 1, 1), 0.0036))


def _exact(fit, size, rng):
    return {"mu": rng.normal(fit.returns.mean().item(), 0.06 / len(fit.returns) ** 0.5, size)}


KNOWN_SD = bf.register("known_sd", simulate=_simulate, exact=_exact)


def known_sd(returns):
    checked = check_returns(returns)
    y = checked.single("known_sd")
    with pm.Model(coords={"date": y.index}) as model:
        pm.Normal("returns", pm.Flat("mu"), 0.06, observed=y, dims="date")
    return KNOWN_SD.describe(model, checked, parameters=["mu"], inexact=None)


def known_sd_scores(y, first):
    count = np.arange(first, len(y))
    means = np.cumsum(y.to_numpy())[count - 1] / count
    return stats.norm.logpdf(y[first:], means, 0.06 * np.sqrt(1 + 1 / count))


def test_a_users_model_is_refitted_by_its_decorator_or_by_models():
    expected = known_sd_scores(ENERGY, 140).sum()
    plain, decorated = exact(known_sd(ENERGY)), exact(bf.refittable(known_sd)(ENERGY))
    table = compare({"a": plain, "b": decorated}, models={"a": known_sd}, start=140, draws=400)
    for _, row in table.iterrows():
        assert row["refits"] >= 1
        assert_close(row["elpd"], expected, row["refits"])
    with pytest.raises(bf.InputError, match=r"log_likelihood=True.*models="):
        compare({"a": plain})


def test_without_refits_only_reliable_dates_are_scored():
    y = ENERGY + np.where(np.arange(160) < 120, 0, 0.06)
    idata = exact(known_sd(y))
    densities = stats.norm.logpdf(y.to_numpy(), idata.posterior["mu"].to_numpy()[..., None], 0.06)
    idata["log_likelihood"] = xr.Dataset(
        {"returns": (("chain", "draw", "date"), densities)}, {"date": y.index}
    )
    with pytest.warns(bf.DataWarning, match="can't be refitted"):
        row = compare({"a": idata}).loc["a"]
    assert row["refits"] == 0
    assert 10 <= row["dates"] < 80
    assert_close(row["elpd"], known_sd_scores(y, 160 - int(row["dates"])).sum(), 1)
    with pytest.raises(bf.InputError, match="reliable on only the last"):
        compare({"a": idata}, start=80)


def test_stacking_weights_are_those_of_arviz_at_any_size():
    rng = np.random.default_rng(1)
    y = rng.standard_t(4, 400)
    scores = np.column_stack([stats.norm.logpdf(y, 0, sd) for sd in (1, 2.5, 9)])
    fits = {
        str(i): az.from_dict(
            {
                "posterior": {"x": rng.normal(size=(2, 100))},
                "log_likelihood": {"y": column + 1e-7 * rng.normal(size=(2, 100, 400))},
            }
        )
        for i, column in enumerate(scores.T)
    }
    theirs = az.compare(fits, round_to="none")["weight"].sort_index()
    # ArviZ's optimiser stops once the score moves by under 1e-6, which leaves about its root.
    np.testing.assert_allclose(_stacking_weights(scores), theirs, atol=1e-3)
    np.testing.assert_allclose(_stacking_weights(scores + 2000), theirs, atol=1e-3)


def test_the_error_is_newey_and_wests():
    values = pd.Series(np.random.default_rng(1).normal(size=400))
    theirs = Bartlett(values.to_numpy(), bandwidth=19).cov.long_run.item()
    assert _error_of_sum(values) == pytest.approx(np.sqrt(400 * theirs))


GARCH = {"mu": 0.0, "omega": 2e-6, "alpha": 0.12, "beta": 0.86, "nu": 5}


def test_the_true_lag_ranks_first():
    y = signal.lfilter([1], [1, 0, -0.5], np.random.default_rng(1).normal(0, 0.02, 400))
    models = {lags: bf.models.predictive_var(y, lags=lags) for lags in (1, 2)}
    models[0] = bf.models.mean_covariance(y)
    assert compare({lags: exact(model) for lags, model in models.items()}).index[0] == 2


@pytest.mark.slow
def test_the_true_model_ranks_first():
    clustered = bf.simulate(bf.models.garch, GARCH, 1200, random_seed=1)["returns"]
    plain = pd.Series(np.random.default_rng(1).normal(0, 0.01, 1200))
    gaps = []
    for y in clustered, plain:
        fits = {"garch": fit(bf.models.garch(y)), "normal": exact(bf.models.mean_covariance(y))}
        gaps.append(compare(fits, start=400)["elpd"])
    assert [x.index[0] for x in gaps] == ["garch", "normal"]


@pytest.mark.slow
def test_garch_matches_refitting_on_every_date():
    y, first = bf.datasets.sp500()["2016-06":"2018-03"], 400  # the calm of 2017 ends here
    t_garch = partial(bf.models.garch, variance="garch", errors="t")
    row = compare({"garch": fit(t_garch(y))}, start=first).loc["garch"]
    scores = []
    for t in range(first, len(y)):
        past = fit(t_garch(y[:t]), random_seed=t)
        given, nu = bf.forecast(past, draws=4000).conditional, past.posterior["nu"].values.ravel()
        scale = np.sqrt(given.cov[:, 0, 0] * (nu - 2) / nu)
        densities = stats.t.logpdf(y.iloc[t], nu, given.mean[:, 0], scale)
        scores.append(special.logsumexp(densities, b=1 / len(nu)))
    print(f"{row['elpd']:.2f} with {row['refits']} fits; {sum(scores):.2f} with {len(scores)}")
    assert row["refits"] < len(scores) / 5
    assert_close(row["elpd"], sum(scores), row["refits"] + 1)


@pytest.mark.slow
def test_every_family_compares_on_returns_with_a_zero():
    y = bf.datasets.sp500()["2016-06":"2018-06"]
    assert (y == 0).sum() == 1
    with pytest.warns(bf.DataWarning, match="zero"):
        hidden = bf.models.stochastic_volatility(100 * y, unit="percent")
    models = {
        "garch": bf.models.garch(np.log1p(y), kind="log"),
        "switching": bf.models.switching_garch(y),
        "sv": hidden,
        "normal": bf.models.mean_covariance(y),
    }
    fits = {name: fit(model, log_likelihood=True) for name, model in models.items()}
    for idata in fits.values():
        assert idata.log_likelihood.indexes["date"].equals(y.index)
    at_zero = [x.log_likelihood["returns"].sel(date=y.index[y == 0]).mean() for x in fits.values()]
    assert np.ptp(at_zero) < 0.7  # in a calm month the densities are within a factor of two
    assert az.compare(fits).index[-1] == "normal"
    assert compare(fits, start=380).index[-1] == "normal"


def test_a_fit_of_several_parts_is_sent_to_arviz():
    returns = bf.datasets.industries()[-60:]
    with pm.Model() as joint:
        for name in ("Hlth", "Utils"):
            bf.models.mean_covariance(returns[name], name=name, priors={"cov": 0.002})
    point = bf.at_parameters(joint, {"Hlth::mu": 0.01, "Utils::mu": 0.01})
    with pytest.raises(bf.InputError, match="var_name=, such as 'Hlth::returns'"):
        bf.compare({"joint": point})
