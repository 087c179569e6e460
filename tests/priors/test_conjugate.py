import numpy as np
import pytest
from scipy import stats

import bayesfin as bf
from bayesfin.priors.conjugate import NormalInverseWishart
from bayesfin.priors.correlations import shrinkage_target
from bayesfin.priors.covariances import worth_in_dates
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


def test_half_life_scores_are_sums_of_student_t_densities():
    Y, scores = RETURNS[-36:, :4], half_life_scores(RETURNS[-36:, :4])
    assert scores.index.tolist() == [4, 8, 16, 32, np.inf]
    for life, score in scores.items():
        total = 0
        for date in range(12, 36):
            past = Y[: date - date % 3]
            E, weights = Y - past.mean(axis=0), decaying_weights(date, life)
            target = shrinkage_target(
                E[: len(past)], np.zeros((4, 4)), np.ones(len(past)), worth_in_dates(4, len(past))
            )
            seen, worth = (E[:date].T * weights) @ E[:date], worth_in_dates(4, weights.sum())
            stretch = np.sqrt(np.diag(seen) / weights.sum() / np.diag(target))
            df = worth + weights.sum() + 2
            shape = (seen + worth * target * np.outer(stretch, stretch)) / df
            total += stats.multivariate_t(shape=shape, df=df).logpdf(E[date])
        assert score == pytest.approx(total, rel=1e-6)
