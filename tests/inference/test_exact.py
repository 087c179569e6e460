import numpy as np
import pymc as pm
import pytest

import bayesfin as bf

RETURNS = bf.datasets.industries().iloc[-40:, :3]


def fit(model, **options):
    return bf.fit(model, **{"method": "exact", "random_seed": 1, "progress": False} | options)


def extended():
    with bf.models.mean_covariance(RETURNS) as model:
        pm.Potential("belief", -(model["mu"].sum() ** 2))
    return model


def with_other_data():
    model = bf.models.mean_covariance(RETURNS)
    pm.set_data({"observed_returns": 2 * RETURNS.to_numpy()}, model=model)
    return model


def plain():
    with pm.Model() as model:
        pm.Normal("x")
    return model


@pytest.mark.parametrize(
    ("build", "reason"),
    [
        (lambda: pm.do(bf.models.mean_covariance(RETURNS), {"mu": np.zeros(3)}), "edited"),
        (extended, "edited"),
        (with_other_data, "edited"),
        (lambda: bf.models.mean_covariance(RETURNS, "t"), "errors='t'"),
        (lambda: bf.models.mean_covariance(RETURNS, priors={"mu": 0}), "dict"),
        (lambda: bf.models.logistic(RETURNS.NoDur > 0, RETURNS.Durbl), "logistic has no"),
        (plain, "factory"),
    ],
)
def test_refusals_give_the_reason(build, reason):
    with pytest.raises(bf.InputError, match=reason):
        fit(build())


def test_sampler_settings_are_refused():
    with pytest.raises(bf.InputError, match="'tune' has no effect"):
        fit(bf.models.mean_covariance(RETURNS), tune=100)


def test_a_named_part_with_a_users_deterministic(tmp_path):
    with pm.Model() as model:
        bf.models.mean_covariance(RETURNS, name="a")
        pm.Deterministic("ratio", model["a::mu"][0] / model["a::cov"][0, 0])
    idata = fit(model, draws=50, chains=2)
    posterior = idata.posterior
    np.testing.assert_allclose(
        posterior["ratio"], posterior["a::mu"][..., 0] / posterior["a::cov"][..., 0, 0]
    )
    assert posterior.equals(fit(model, draws=50, chains=2).posterior)
    bf.save(idata, tmp_path / "fit.nc")
    assert bf.forecast(bf.load(tmp_path / "fit.nc")).cov.equals(bf.forecast(idata).cov)


def test_a_family_may_default_to_chains_of_its_own_which_are_judged():
    def stuck(fit, size, rng):
        return {"x": 10 * rng.standard_normal() + rng.standard_normal(size)}

    family = bf.register("stuck_chains", exact=stuck)
    model = family.describe(plain(), None, ["x"], inexact=None, chained=True, method="exact")
    with pytest.warns(bf.ConvergenceWarning, match="chains disagree"):
        assert bf.verdict(fit(model, method=None)).status == "failed"
