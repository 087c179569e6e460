import numpy as np
import pymc as pm
import pytest
from scipy import stats

import bayesfin as bf
from tests.helpers import STANDARD_ERRORS

y, X = bf.datasets.industries()["Enrgy"][-40:], bf.datasets.factors()[["Mkt-RF", "SMB"]][-40:]


def fit(model, method="exact", **options):
    return bf.fit(model, method=method, random_seed=1, progress=False, **options)


def test_evidence_is_on_the_scale_of_decimal_simple_returns():
    decimal = fit(bf.models.regression(y, X))
    percent = fit(bf.models.regression(100 * y, X, unit="percent"))
    assert bf.bayes_factor(decimal, percent).log == pytest.approx(0, abs=1e-9)
    as_logs, as_numbers = (
        fit(bf.models.mean_covariance(np.log1p(y), kind=kind)) for kind in ("log", "simple")
    )
    assert bf.log_evidence(as_logs) == pytest.approx(
        bf.log_evidence(as_numbers) - np.log1p(y).sum()
    )
    assert np.isfinite(bf.bayes_factor(as_logs, decimal).log)


def test_g_priors_compare_by_r_squared():
    def against_intercept(regressors):
        design = np.column_stack([np.ones(40), regressors])
        unexplained = np.linalg.lstsq(design, y)[1].item() / (39 * y.var())
        return (39 - regressors.shape[1]) / 2 * np.log(41) - 39 / 2 * np.log(1 + 40 * unexplained)

    two, one = (fit(bf.models.regression(y, x, priors=bf.priors.GPrior())) for x in (X, X[["SMB"]]))
    factor = bf.bayes_factor(two, one)
    assert factor.log == pytest.approx(against_intercept(X) - against_intercept(X[["SMB"]]))
    assert factor.probability(0.2) == pytest.approx(factor.value / (factor.value + 4))
    with pytest.raises(bf.InputError, match="improper"):
        bf.bayes_factor(two, fit(bf.models.regression(y, X)))


def test_improper_priors_and_other_observations_are_refused():
    with pytest.raises(bf.InputError, match="improper"):
        bf.log_evidence(fit(bf.models.regression(y, X, priors=bf.priors.Diffuse())))
    usual = fit(bf.models.regression(y, X))
    for other in (bf.models.regression(y[1:], X), bf.models.regression(y, X, risk_free=0.02)):
        with pytest.raises(bf.InputError, match="different observations"):
            bf.bayes_factor(usual, fit(other))


def test_an_edited_model_has_no_evidence():
    model = bf.models.regression(y, X)
    pm.set_data({"observed_y": 2 * y.to_numpy()}, model=model)
    with pytest.raises(bf.InputError, match="edited"):
        bf.log_evidence(fit(model, "nuts"))


@pytest.mark.parametrize("value", [0.5, 0.42])
def test_savage_dickey_equals_the_closed_form(value):
    model = bf.models.binomial(53, 100, priors={"p": pm.Beta.dist(3, 2)})
    found = bf.savage_dickey(fit(model), model, "p", value)
    expected = stats.binom.logpmf(53, 100, value) - stats.betabinom.logpmf(53, 100, 3, 2)
    assert abs(found.log - expected) < STANDARD_ERRORS * found.error < 0.5


@pytest.mark.slow
def test_savage_dickey_for_one_slope():
    priors = {"intercept": 0, "sigma": 0.04, "beta": pm.Normal.dist(0, [1, 0.5])}
    model = bf.models.regression(y, X, priors=priors)
    found = bf.savage_dickey(fit(model, "nuts"), model, "beta", label="SMB")
    without, within = (
        stats.multivariate_normal(cov=0.04**2 * np.eye(40) + (X * variances) @ X.T).logpdf(y)
        for variances in ([1, 0], [1, 0.25])
    )
    assert abs(found.log - (without - within)) < STANDARD_ERRORS * found.error < 0.5


def test_savage_dickey_refuses():
    tied, flat = (bf.models.regression(y, X, priors=p) for p in (None, bf.priors.Diffuse()))
    coin = bf.models.binomial(53, 100)
    for model, arguments, label, message in [
        (tied, ["beta"], "SMB", "tied to other"),
        (flat, ["beta"], "SMB", "improper"),
        (tied, ["beta"], None, "label must be one of 'Mkt-RF'"),
        (coin, ["p", 0], None, "strictly between 0 and 1"),
        (coin, ["p", 0.1], None, "Too few draws"),
    ]:
        with pytest.raises(bf.InputError, match=message):
            bf.savage_dickey(fit(model), model, *arguments, label=label)
    other = bf.models.binomial(53, 100, priors={"p": pm.Beta.dist(3, 2)})
    with pytest.raises(bf.InputError, match="other priors"):
        bf.savage_dickey(fit(coin), other, "p", 0.5)


@pytest.mark.parametrize(
    ("model", "name", "value", "prior", "posterior"),
    [
        (lambda: bf.models.binomial(0, 100), "p", 0.001, stats.beta(1, 1), stats.beta(1, 101)),
        (lambda: bf.models.binomial(100, 100), "p", 0.999, stats.beta(1, 1), stats.beta(101, 1)),
        (lambda: bf.models.poisson(0), "rate", 0.1, stats.expon(0, 100), stats.expon(0, 1 / 1.01)),
    ],
)
def test_savage_dickey_near_the_end_of_a_range(model, name, value, prior, posterior):
    found = bf.savage_dickey(fit(model := model()), model, name, value)
    expected = posterior.logpdf(value) - prior.logpdf(value)
    assert abs(found.log - expected) < STANDARD_ERRORS * found.error < 0.5
