"""Nonlinear shrinkage of a covariance matrix, which keeps factors, sectors and close hedges.

The correlation matrix keeps its eigenvectors. Each eigenvalue becomes the variance that such a
portfolio has on dates that were not used to find it (Abadir, Distaso and Zikes 2014; Lam 2016).
"""

import numpy as np
from scipy import linalg, optimize

from bayesfin.kernels.gaps import Complete, HiddenCovariance

_FOLDS = 5
_CLOSE_CORRELATION = 0.97
_LEAST_OWN_SHARE = 0.01
_LEAST_EIGENVALUE, _LEAST_VARIANCE = 1e-9, 1e-8
_LEAST_SHARE = 0.1  # of an estimate that the prior's own value keeps
_FILL_ERROR, _MOST_FILLS = 1e-5, 12


def shrinkage_target(
    E: np.ndarray, hidden: np.ndarray, weights: np.ndarray, worth: float
) -> np.ndarray:
    """Give the prior mean, worth so many dates, that makes the posterior mean the shrunk estimate.

    `E` and `hidden` are what `filled` gives. Correlations come from
    all dates alike; the variances of the assets and of the eigenvectors follow `weights`.
    """
    dates, counted = len(E) - 1, weights.sum() - weights @ weights / weights.sum()
    products = E.T @ E + hidden
    basis = _separating_basis(products, dates)
    # Shrinkage evens out the variances that the market leaves, so they are half evened out first.
    correlation = basis.T @ products @ basis / dates
    top, market = linalg.eigh(correlation, subset_by_index=[len(basis) - 1] * 2)
    scales = np.maximum(1 - top * market[:, 0] ** 2, _LEAST_OWN_SHARE) ** -0.25
    basis *= scales
    Z, hidden = E @ basis, basis.T @ hidden @ basis
    sample, vectors = np.linalg.eigh(correlation * np.outer(scales, scales))
    values, variances = _held_out_eigenvalues(Z, hidden), scales**2
    target = matched(values, sample, counted, worth)
    if weights.min() < 1:
        shares = weights / weights.sum()
        variances = (shares @ Z**2 + np.diag(hidden) / len(E)) * len(E) / dates
        variances = np.maximum(variances, _LEAST_EIGENVALUE)
        # A direction in which the sample has no variance follows the typical asset.
        recent = shares @ (Z @ vectors) ** 2 + np.median(variances / scales**2) * values / 10
        target *= recent / (np.mean((Z @ vectors) ** 2, axis=0) + values / 10)
    root = vectors * np.sqrt(target)
    root *= (np.sqrt(variances) / np.linalg.norm(root, axis=1))[:, None]
    root = np.linalg.solve(basis.T, root)
    # The floor keeps an exact mix of other assets from making the matrix singular.
    return root @ root.T + np.diag(_LEAST_VARIANCE * np.sum(root**2, axis=1))


def matched(estimate: np.ndarray, sample: np.ndarray, dates: float, worth: float) -> np.ndarray:
    """Give the prior's variances whose blend with the `sample`'s is the `estimate`, if any are."""
    return np.maximum(estimate + dates / worth * (estimate - sample), _LEAST_SHARE * estimate)


def filled(Y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give deviations from the mean with expected values in the gaps, and the products they lack.

    This is expectation-maximisation, whose error falls at each step by the share that is missing.
    """
    missing, ones = np.array(np.isnan(Y), float, order="C"), np.ones(len(Y))
    E, hidden = np.nan_to_num(Y - np.nanmean(Y, axis=0)), np.zeros((Y.shape[1],) * 2)
    if not (share := missing.mean(axis=0).max()):
        return E, hidden
    for _ in range(min(int(np.log(_FILL_ERROR) / np.log(share)) + 1, _MOST_FILLS)):
        products = E.T @ E + hidden
        basis, ridge = _separating_basis(products, len(E)), E.shape[1] / sum(E.shape)
        correlation = (1 - ridge) * basis.T @ products @ basis / len(E) + ridge * np.eye(len(basis))
        precision = basis @ np.linalg.solve(correlation, basis.T)
        E = Complete.function(precision, np.ascontiguousarray(E), missing)[2]
        E, hidden = E - E.mean(axis=0), HiddenCovariance.function(precision, missing, ones)
    return E, hidden


def are_close(correlations: np.ndarray, dates: float, tried: int) -> np.ndarray:
    """Mark the correlations that pass 0.97 by more than the best of those `tried` would by luck."""
    luck = np.sqrt(2 * np.log(tried + 1) / max(dates - 3, 1e-3))
    return np.abs(correlations) > np.tanh(np.arctanh(_CLOSE_CORRELATION) + luck)


def _separating_basis(products: np.ndarray, dates: int) -> np.ndarray:
    """Give portfolios of unit variance: each asset, but the sum and the spread of a close pair.

    Shrinkage then leaves the spread its own small variance, even with more assets than dates.
    """
    basis = np.diag(np.sqrt(dates / np.diag(products)))
    correlation = products * np.outer(*[np.diag(basis)] * 2) / dates
    own = np.arange(len(basis))
    for _ in range(len(basis)):
        nearest = np.abs(correlation - np.eye(len(own))).argmax(axis=1)
        pairs = (nearest[nearest] == own) & (nearest > own)
        pairs &= are_close(correlation[own, nearest], dates, len(own) ** 2)
        if not pairs.any():
            break
        i, j = own[pairs], nearest[pairs]
        lengths = np.sqrt(
            np.maximum(2 + 2 * np.outer([1, -1], correlation[i, j]), _LEAST_EIGENVALUE)
        )
        for x in (basis, correlation, correlation.T):
            x[:, i], x[:, j] = (x[:, i] + x[:, j]) / lengths[0], (x[:, i] - x[:, j]) / lengths[1]
    return basis


def _held_out_eigenvalues(Z: np.ndarray, hidden: np.ndarray) -> np.ndarray:
    """Cross-validate over spans of dates, so that drift counts as noise. Smallest first."""
    dates, assets = Z.shape
    products, total = Z.T @ Z, np.zeros(assets)
    for held in np.array_split(Z, min(_FOLDS, dates)):
        rest = dates - len(held)
        centre = -held.sum(axis=0) / rest
        trained = products - held.T @ held - rest * np.outer(centre, centre) + rest / dates * hidden
        values, vectors = np.linalg.eigh(trained)
        squares = np.sum(((held - centre) @ vectors) ** 2, axis=0) / (1 + 1 / rest)
        if hidden.any():
            squares += len(held) / dates * np.sum((hidden @ vectors) * vectors, axis=0)
        if (unseen := values < _LEAST_EIGENVALUE * dates).any():  # their basis is arbitrary
            squares[unseen] = squares[unseen].mean()
        total += squares
    return np.maximum(optimize.isotonic_regression(total / dates).x, _LEAST_EIGENVALUE)
