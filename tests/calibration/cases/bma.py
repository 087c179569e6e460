"""The improper priors of the intercept and of sigma are invariant, so any true values will do."""

import numpy as np

import bayesfin as bf
from tests.calibration.case import Case, monthly

DATES, G = 30, 9.0
X = monthly(np.random.default_rng(0).normal(size=(DATES, 4)) @ (np.eye(4) + 0.3))
X -= X.mean()


def prior(rng):
    sigma, held, beta = rng.lognormal(-3.5, 1), rng.random(4) < 0.5, np.zeros(4)
    root = np.linalg.cholesky(np.linalg.inv(X.loc[:, held].T @ X.loc[:, held]))
    beta[held] = sigma * G**0.5 * root @ rng.normal(size=held.sum())
    return {"intercept": rng.normal(0, 0.01), "sigma": sigma, "beta": beta, "inclusion": held * 1}


def model(truth, rng):
    y = truth["intercept"] + X @ truth["beta"] + rng.normal(0, truth["sigma"], DATES)
    return bf.models.bma(y, X, g=G)


CASE = Case(prior, model, ("exact",))
