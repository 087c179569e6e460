"""A recorded call builds the same model again, and one of the past alone."""

import json

import numpy as np
import pandas as pd
import preliz as pz
import pymc as pm
import pytest
import xarray as xr

import bayesfin as bf
from bayesfin.data.tables import has_dates
from bayesfin.evaluation.sources import Source
from bayesfin.kernels.graphs import evaluate
from bayesfin.models.arguments import decoded, encoded
from bayesfin.models.calls import Call, recorded_call
from bayesfin.models.registry import specs_of

RETURNS, FACTORS = bf.datasets.industries().iloc[-60:, :3], bf.datasets.factors()[-60:]
Y, X = RETURNS["NoDur"], FACTORS[["Mkt-RF", "HML"]]
ERAS = pd.Series(np.where(np.arange(60) % 2, "odd", "even"), Y.index)
SIZES = RETURNS.abs().stack().to_frame("size")


def call_of(model):
    return Call.parse(recorded_call(model))


def digest(model):
    return specs_of(model)[0]["digest"]


@pytest.mark.parametrize(
    "build",
    [
        lambda n: bf.models.regression(Y[:n], X[:n], groups=ERAS[:n], risk_free=FACTORS["RF"][:n]),
        lambda n: bf.models.regression(
            y=Y[:n].to_period("M")[::-1], X=X[:n].tz_localize("Asia/Tokyo")
        ),
        lambda n: bf.models.regression(list(Y[:n]), X[:n].to_numpy(), priors=bf.priors.GPrior(5)),
        lambda n: bf.models.mean_covariance(
            RETURNS[:n].rename(index=lambda date: date.isoformat())
        ),
        lambda n: bf.models.cross_section(RETURNS[1:n], SIZES[: 3 * n]),
        lambda n: bf.models.capm(RETURNS[:n], X["Mkt-RF"][:n], risk_free=0, mispricing_sd=np.inf),
        lambda n: bf.models.black_litterman(
            RETURNS[:n],
            market_weights=pd.Series([1, 2, 3], RETURNS.columns),
            views=[bf.View({"NoDur": 1, "Durbl": -1}, 0.02, interval=(0.01, 0.03))],
        ),
    ],
)
def test_a_call_is_repeated_on_all_dates_or_on_the_past(build):
    call = call_of(model := build(60))
    assert digest(call.build()) == digest(model)
    assert digest(call.build(before=Y.index[40] if has_dates(call.returns) else 40)) == digest(
        build(40)
    )


@pytest.mark.parametrize(
    ("prior", "value"),
    [
        (pm.Gamma.dist(mu=8, sigma=2), 6.0),
        (pm.Exponential.dist(0.2), 6.0),
        (pm.Normal.dist([0, 1], 0.5), [0.2, 0.3]),
        (pm.Dirichlet.dist([[9, 1], [2, 8]]), [[0.8, 0.2], [0.1, 0.9]]),
    ],
)
def test_priors_keep_their_density(prior, value):
    again = decoded(json.loads(json.dumps(encoded(prior))))
    np.testing.assert_array_equal(*evaluate([pm.logp(prior, value), pm.logp(again, value)]))


def test_a_preliz_prior_keeps_its_density():
    (density,) = evaluate([pm.logp(decoded(encoded(pz.Beta(3, 20))), 0.1)])
    assert density == pytest.approx(pz.Beta(3, 20).logpdf(0.1))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"initial_variance": lambda p: p["omega"]}, "a function"),
        ({"priors": {"mu": 0.02 * pm.Beta.dist(2, 2) - 0.01}}, "built from other"),
    ],
)
def test_an_argument_that_is_not_data_is_named(options, message):
    with pytest.raises(bf.InputError, match=message):
        call_of(bf.models.garch(Y, **options))


def test_a_fixed_value_is_repeated_and_any_other_edit_is_not():
    values = {"mu": 0, "omega": 1e-4, "alpha": 0.1, "beta": 0.8}
    fixed = pm.do(bf.models.garch(Y), {"nu": np.array(5.0)})
    past = Source(bf.at_parameters(fixed, values)).build(before=Y.index[40])
    assert past["nu"].get_value() == 5
    assert len(past.coords["date"]) == 40
    with fixed:
        pm.Potential("belief", -(fixed["mu"] ** 2))
    assert "edited" in Source(bf.at_parameters(fixed, values)).obstacle


def test_a_call_keeps_the_defaults_of_its_day():
    def define(default):
        @bf.refittable
        def own(returns, errors=default, start=lambda p: p["omega"]):
            return bf.models.garch(returns, errors=errors, initial_variance=start)

        return own

    model = define("normal")(Y)
    assert "nu" in define("t")(Y).named_vars
    assert digest(call_of(model).build()) == digest(model)


def without_defaults(idata):
    call = json.loads(idata["factory_call"]["json"].to_numpy().tobytes())
    del call["defaults"]
    text = np.frombuffer(json.dumps(call).encode(), "uint8")
    idata["factory_call"] = xr.Dataset({"json": ("byte", text)})
    return idata


def test_a_garch_stored_without_its_defaults_is_refitted_as_a_t_garch():
    values = {"mu": 0, "omega": 1e-4, "alpha": 0.1, "beta": 0.8, "nu": 5}
    plain = bf.models.garch(Y, "garch", errors="t")
    stored = bf.at_parameters(plain, values)
    stored["factory_call"] = bf.at_parameters(bf.models.garch(Y), values)["factory_call"]
    assert digest(Source(without_defaults(stored)).model) == digest(plain)


def test_a_stored_call_that_now_builds_another_model_is_not_refitted():
    def define(variance):
        @bf.refittable
        def wrapped(returns):
            return bf.models.garch(returns, variance, errors="normal")

        return wrapped

    values = {"mu": 0, "omega": 1e-4, "alpha": 0.1, "beta": 0.8}
    stored = without_defaults(bf.at_parameters(define("garch")(Y), values))
    assert Source(stored).obstacle is None
    define("gjr")
    assert "earlier bayesfin" in Source(stored).obstacle
