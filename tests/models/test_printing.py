"""A printed model shows the numbers of its priors."""

import numpy as np
import pymc as pm

import bayesfin as bf

RETURNS = bf.datasets.sp500()[-100:]


def test_data_scaled_priors_print_their_numbers():
    model = bf.models.garch(RETURNS, "garch", errors="t", priors={"nu": pm.Gamma.dist(8, 0.5)})
    text = model.str_repr()
    assert f"mu ~ Bounded(Normal(0, {np.sqrt(np.mean(RETURNS**2)):.3g}), -inf, inf)" in text
    assert "nu ~ Bounded(Gamma(8, 2), 2, inf)" in text
    assert "beta ~ Bounded(Beta(2, 1), 0, f(alpha))" in text
    assert "<constant>" not in model.str_repr(formatting="latex")
    assert "beta ~ Bounded(Beta(2, 1), 0, 0.75)" in pm.do(model, {"alpha": 0.25}).str_repr()


def test_a_stretched_beta_prints_its_numbers():
    text = bf.models.stochastic_volatility(RETURNS).str_repr()
    assert "phi ~ Bounded(2 Beta(5, 1.5) - 1, -1, 1)" in text
