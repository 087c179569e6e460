from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import bayesfin as bf
from bayesfin.priors.conjugate import NormalInverseWishart
from bayesfin.priors.defaults import shrinkage
from bayesfin.priors.forgetting import decaying_weights, half_life_scores
from tests.helpers import assert_mean

RETURNS = bf.datasets.industries().to_numpy()


def test_draws_have_scipys_law():
    scale, precision = np.cov(RETURNS[:, :3].T), np.array([[2, 1], [1, 3.0]])
    law = NormalInverseWishart(np.ones((2, 3)), precision, 9.5, scale)
    B, cov = law.draw(20_000, np.random.default_rng(0))
    theirs = stats.invwishart(9.5, scale).rvs(20_000, np.random.default_rng(1))
    for entry in zip(*np.tril_indices(3), strict=True):
        assert stats.ks_2samp(cov[:, *entry], theirs[:, *entry]).pvalue > 1e-4
    gaps = (B - 1).reshape(1, -1, 6)
    assert_mean(
        gaps[..., None] * gaps[..., None, :], np.kron(np.linalg.inv(precision), scale / 5.5)
    )


def test_the_default_strengths_maximise_the_evidence():
    rng = np.random.default_rng(0)
    Y = RETURNS[-60:] + rng.normal(0, 0.02, 12)
    prior, ones = shrinkage(Y), np.ones((60, 1))
    for factor in (0.9, 1.1):
        for other in (
            replace(prior, precision=factor * prior.precision),
            replace(prior, df=13 + factor * (prior.df - 13), scale=factor * prior.scale),
        ):
            assert other.log_evidence(ones, Y) < prior.log_evidence(ones, Y)


def test_half_life_scores_are_sums_of_student_t_densities():
    Y, scores = RETURNS[-36:, :4], half_life_scores(RETURNS[-36:, :4])
    assert scores.index.tolist() == [4, 8, 16, 32, np.inf]
    for life, score in scores.items():
        total = 0
        for date in range(12, 36):
            refreshed = date - date % 3
            prior = shrinkage(Y[:refreshed], decaying_weights(refreshed, life))
            now = prior.update(np.ones((date, 1)), Y[:date], decaying_weights(date, life))
            shape = now.scale * (1 + 1 / now.precision) / (now.df - 3)
            total += stats.multivariate_t(now.mean[0], shape, df=now.df - 3).logpdf(Y[date])
        assert score == pytest.approx(total, rel=1e-6)
