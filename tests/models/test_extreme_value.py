from functools import cache

import numpy as np
import pytensor.tensor as pt
import pytest
from arch import arch_model
from scipy import integrate, optimize, stats

import bayesfin as bf
from bayesfin.kernels.graphs import evaluate
from bayesfin.models.extreme_value import laws
from bayesfin.models.extreme_value.clustering import storm_loadings
from bayesfin.models.extreme_value.filtering import Filter
from bayesfin.models.extreme_value.tails import Tail
from tests.helpers import assert_mean, assert_recovers, log_density

pytestmark = pytest.mark.xdist_group("extreme_value")
evt = bf.models.extreme_value

RETURNS = bf.datasets.sp500()[-2000:]
TAILS = {"xi": 0.15, "scale": 0.008, "gain_xi": 0.05, "gain_scale": 0.006}
OF_RESIDUALS = TAILS | {"scale": 0.7, "gain_scale": 0.4}
MAXIMA = TAILS | {"location": 0.012, "gain_location": 0.013}


def with_mass(model, values):
    """The bands as likely as they are in the sample."""
    (shares,) = evaluate([model["mass"].owner.inputs[-1]])
    return values | {"mass": shares / shares.sum()}


def at(values, returns=RETURNS, **options):
    model = evt(returns, **options)
    return bf.at_parameters(model, values if "block" in options else with_mass(model, values))


def assert_share(found, expected, draws):
    assert abs(found - expected) < 4.5 * np.sqrt(expected * (1 - expected) / draws)


@pytest.mark.parametrize("xi", [-0.4, -1e-9, 0.0, 1e-7, 1e-5, 0.3, 1.5])
def test_densities_equal_scipys(xi):
    x = np.linspace(0, 8, 33) + 0.01
    pareto, maximum, quantiles = evaluate(
        [
            laws.pareto_log_density(pt.as_tensor(x), xi, np.float64(1.5)),
            laws.maximum_log_density(pt.as_tensor(x), 2.0, xi, np.float64(1.5)),
            laws.bent(pt.as_tensor(x), xi),
        ]
    )
    np.testing.assert_allclose(pareto, stats.genpareto(xi, scale=1.5).logpdf(x), rtol=1e-10)
    np.testing.assert_allclose(maximum, stats.genextreme(-xi, 2, 1.5).logpdf(x), rtol=1e-10)
    np.testing.assert_allclose(quantiles, stats.genpareto(xi).isf(np.exp(-x)), rtol=1e-9)


def test_the_likelihood_is_a_pareto_past_the_threshold_and_a_density_overall():
    model = evt(RETURNS)
    values, losses = with_mass(model, TAILS), -RETURNS.to_numpy()
    threshold = np.sort(losses)[-101]
    found = log_density(model, "returns", **values, storminess=0.0)[losses > threshold]
    expected = stats.genpareto(0.15, threshold, 0.008).logpdf(losses[losses > threshold])
    np.testing.assert_allclose(found, np.log(0.05) + expected, rtol=1e-10)

    grid = np.linspace(-0.4, 0.4, 200_001)
    parts = model["edges"], pt.as_tensor(values["mass"]), list(map(np.float64, TAILS.values()))
    (density,) = evaluate([laws.Spliced(*parts).log_density(pt.as_tensor(grid))])
    assert integrate.trapezoid(np.exp(density), grid) == pytest.approx(1, abs=1e-3)


def test_risk_equals_the_closed_forms():
    predictive = bf.forecast(at(TAILS), draws=400_000, random_seed=1)
    tail, losses = stats.genpareto(0.15, -np.sort(RETURNS)[100], 0.008), -predictive.draws
    for level in (0.99, 0.999):
        assert_share(0.05 * tail.sf(predictive.value_at_risk(level)), 1 - level, 400_000)
    risk = tail.isf(0.2)
    shortfall = (risk + 0.008 - 0.15 * tail.support()[0]) / (1 - 0.15)
    assert_mean(risk + np.maximum(losses.to_numpy().T - risk, 0) / 0.01, shortfall)
    assert_share((-predictive.value_at_risk(0.8) > RETURNS).mean(), 0.2, len(RETURNS))


@pytest.mark.parametrize(
    ("change", "refused"),
    [
        ({"xi": 0.4}, {"coskewness"}),
        ({"gain_xi": 0.6}, {"coskewness", "cov"}),
        ({"gain_xi": 1.1}, {"coskewness", "cov", "mean", "short_shortfall"}),
        ({"xi": 1.1}, {"coskewness", "cov", "mean", "expected_shortfall"}),
    ],
)
def test_what_a_tail_lacks_is_refused(change, refused):
    with pytest.warns(bf.DataWarning) if "expected_shortfall" in refused else np.errstate():
        predictive = bf.forecast(at(TAILS | change | {"scale": 0.03}), random_seed=1)
    assert set(predictive.missing) == refused
    assert predictive.value_at_risk(0.99) > 0
    if "expected_shortfall" in refused:
        with pytest.raises(bf.InputError, match="losses has no mean where xi is 1 or more"):
            predictive.expected_shortfall(0.99)


def test_log_gains_with_a_pareto_tail_leave_a_short_position_no_shortfall():
    predictive = bf.forecast(at(TAILS, kind="log"), draws=1000, random_seed=1)
    assert set(predictive.missing) == {"short_shortfall"}


@pytest.mark.parametrize("wild", [0.6, 2.5])
def test_a_few_draws_with_no_moment_do_not_swamp_the_rest(wild):
    xi = np.r_[np.linspace(-0.2, 0.45, 3998), wild, wild]
    tail, law = Tail(0.0, 1, np.full(4000, 0.05), xi, np.ones(4000)), stats.genpareto(xi)
    cap = optimize.brentq(lambda x: 0.05 * law.sf(x).mean() - 1e-6, 1, 1e6)
    grid = np.geomspace(1e-4, cap, 300)
    beyond = 0.05 * law.sf(grid[:, None]).mean(axis=1)
    expected = [integrate.simpson(k * grid**k * beyond, np.log(grid)) for k in (1, 2)]
    np.testing.assert_allclose(tail.moments()[:2].mean(axis=1), expected, rtol=5e-3)

    z = np.r_[law.rvs(random_state=np.random.default_rng(1)), -1.0]
    order = np.argsort(z)
    tail.even_out(z)
    chances = law.sf(z[order[1::100], None]).mean(axis=1)
    assert z[-1] == -1
    np.testing.assert_allclose(chances, 1 - (np.arange(0, 4000, 100) + 0.5) / 4000, rtol=5e-3)


@pytest.mark.slow
@pytest.mark.parametrize("variance", ["constant", "garch"])
def test_moments_and_shortfalls_are_steady_across_seeds(variance):
    model, found = evt(RETURNS, variance=variance), []
    for seed in range(3):
        idata = bf.fit(model, random_seed=seed, progress=False)
        day, quarter = (bf.forecast(idata, h, draws=20_000, random_seed=seed) for h in (1, 60))
        shortfalls = [day.expected_shortfall(0.975, side) for side in (1, -1)]
        found.append([day.cov.iloc[0, 0] ** 0.5, quarter.cov.iloc[0, 0] ** 0.5, *shortfalls])
    np.testing.assert_allclose(found, np.tile(np.mean(found, axis=0), (3, 1)), rtol=0.03)


@pytest.mark.parametrize("variance", ["garch", "gjr"])
def test_the_filter_equals_archs(variance):
    ours = evt(100 * RETURNS, variance=variance, unit="percent")["garch"].get_value()
    theirs = arch_model(100 * RETURNS, o=int(variance == "gjr")).fit(disp="off", backcast=ours[-1])
    expected = theirs.params.reindex(["mu", "omega", "alpha[1]", "gamma[1]", "beta[1]"]).fillna(0)
    np.testing.assert_allclose(ours[:-1], expected, atol=1e-3)


@cache
def clustered():
    truth = {"mu": 0, "omega": 2e-6, "alpha": 0.08, "beta": 0.9, "nu": 7}
    return bf.simulate(bf.models.garch, truth, 400_000, variance="garch", errors="t", random_seed=1)


def test_plausible_filters_cover_the_true_coefficients():
    covered = []
    for returns in clustered()["returns"].to_numpy()[:30_000].reshape(30, 1000):
        filters = Filter.estimate(returns, False).plausible(returns, False)
        lower, upper = np.quantile(filters[:, [2, 4]], [0.05, 0.95], axis=0)
        covered.append((lower < [0.08, 0.9]) & (upper > [0.08, 0.9]))
    for share in np.mean(covered, axis=0):
        assert_share(share, 0.9, 30)


def test_volatility_carries_the_doubt_about_the_filter():
    point = at(OF_RESIDUALS, variance="garch")
    sure = bf.volatility(point)
    np.testing.assert_allclose(sure["lower"], sure["upper"])
    # Draws of the tails that hardly differ, so that any spread is the filter's.
    posterior = point.posterior.to_dataset().isel(draw=[0] * 200).assign_coords(draw=range(200))
    point["posterior"] = posterior.assign(xi=posterior["xi"] + 1e-9 * posterior["draw"])
    found = bf.volatility(point)
    assert np.median(found["upper"] / found["lower"]) > 1.03
    assert np.mean((found["lower"] < sure["mean"]) & (sure["mean"] < found["upper"])) > 0.99


def test_storminess_adds_the_variance_that_clusters_add():
    def spreads(samples):
        edges = np.quantile(samples, [0.05, 0.95])
        added = np.mean([storm_loadings(x, edges)[0, 0] ** 2 for x in samples])
        return np.var(np.log(np.mean(samples < edges[0], axis=1))), 0.95 / 200, added

    samples = clustered()["returns"].to_numpy().reshape(100, 4000)
    found, independent, added = spreads(samples)
    assert found > 4 * independent
    assert independent + added == pytest.approx(found, rel=4.5 * (2 / 100) ** 0.5)
    shuffled = np.random.default_rng(1).permutation(samples.ravel()).reshape(samples.shape)
    assert spreads(shuffled)[2] < independent / 4


def test_a_stormy_sample_has_more_and_larger_extremes_than_the_long_run():
    model = evt(RETURNS)
    values, losses = with_mass(model, TAILS), -RETURNS.to_numpy()
    threshold, moves = np.sort(losses)[-101], np.exp(model["storm_loadings"].get_value())
    found = log_density(model, "returns", **values, storminess=1.0)[losses > threshold]
    mass = 0.05 * moves[0, 0] / (0.9 + 0.05 * moves[:, 0].sum())
    tail = stats.genpareto(0.15, threshold, 0.008 * moves[0, 1])
    np.testing.assert_allclose(found, np.log(mass) + tail.logpdf(losses[losses > threshold]))


def test_on_garch_residuals_risk_follows_the_volatility():
    point = at(OF_RESIDUALS, RETURNS[:-20], variance="garch")
    mu, omega, alpha, _, beta, h = point.constant_data["garch"].to_numpy()
    square = h
    for e in [*RETURNS - mu, 0]:
        h, square = omega + alpha * square + beta * h, e**2
    predictive = bf.forecast(point, new_data=RETURNS[-20:], random_seed=1)
    tail = stats.genpareto(0.15, -float(point.constant_data["edges"][0]), 0.7)
    assert_share(0.05 * tail.sf((predictive.value_at_risk(0.99) + mu) / h**0.5), 0.01, 100_000)

    later = bf.forecast(point, 10, random_seed=1)
    assert_mean(later.draws.to_numpy().T, later.mean.iloc[0])
    assert_mean((later.draws - later.mean).to_numpy().T ** 2, later.cov.iloc[0, 0])
    assert bf.volatility(point)["mean"].idxmax().year == 2011
    with pytest.raises(bf.InputError, match="no effect"):
        bf.forecast(at(TAILS, RETURNS[:-20]), new_data=RETURNS[-20:])


def test_block_maxima_follow_the_extreme_value_law():
    maxima = -RETURNS.to_numpy()[5:].reshape(-1, 21).min(axis=1)
    law = stats.genextreme(-0.15, 0.012, 0.008)
    found = log_density(evt(RETURNS, block=21), "largest_loss", **MAXIMA)
    np.testing.assert_allclose(found, law.logpdf(maxima), rtol=1e-10)

    # Past the threshold, one period's losses have the tail that the maxima imply.
    predictive = bf.forecast(at(MAXIMA, block=21), draws=400_000, random_seed=1)
    ratio = law.logcdf(predictive.value_at_risk(0.995)) / law.logcdf(-np.sort(RETURNS)[94])
    assert_share(ratio * 94 / 2000, 0.005, 400_000)


@pytest.mark.parametrize(
    ("returns", "options", "message"),
    [
        (RETURNS, {"level": 95}, "such as 0.95"),
        (RETURNS, {"level": 0.999}, "at least 10 losses past level=0.999, and 2000 dates give 2"),
        (RETURNS, {"block": 252}, "at least 10 blocks"),
        (RETURNS, {"block": 21, "level": 0.9}, "level has no effect"),
        (RETURNS, {"priors": {"location": 0.01}}, "unknown name"),
        (RETURNS.clip(-0.01, 0.01), {}, "price limit"),
    ],
)
def test_bad_input_is_refused(returns, options, message):
    with pytest.raises(bf.InputError, match=message):
        evt(returns, **options)


@pytest.mark.slow
def test_recovers_a_pareto_tail():
    rng = np.random.default_rng(1)
    sizes = stats.genpareto(0.2, scale=0.004).rvs(10_000, random_state=rng)
    idata = bf.fit(evt(sizes * rng.choice([-1, 1], 10_000)), random_seed=1, progress=False)
    scale = 0.004 - 0.2 * float(idata.constant_data["edges"][0])
    assert_recovers(idata, {"xi": 0.2, "scale": scale, "gain_xi": 0.2})


@pytest.mark.slow
def test_recovers_block_maxima():
    # The law is closed under maxima.
    law = stats.genextreme(-0.1, 0.01, 0.004)
    returns = -law.rvs(8000, random_state=np.random.default_rng(1)) + 0.01
    idata = bf.fit(evt(returns, block=20), random_seed=1, progress=False, log_likelihood=True)
    assert_recovers(idata, {"xi": 0.1, "scale": 0.004 * 20**0.1, "location": 0.04 * (20**0.1 - 1)})
    assert idata.log_likelihood["largest_loss"].shape == (4, 1000, 400)
