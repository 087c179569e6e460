"""What factor and GARCH models of several assets take from `mean_covariance`'s default priors."""

from dataclasses import replace

import numpy as np
import pandas as pd

from bayesfin.data.returns import Convention, Returns
from bayesfin.errors import InputError
from bayesfin.labels import listing
from bayesfin.priors.conjugate import NormalInverseWishart
from bayesfin.priors.covariances import borrowed_variances
from bayesfin.priors.defaults import DefaultMoments
from bayesfin.priors.means import Normal, market_line, sharpe_worth

_MOST_BORROWED = 2.0  # times an asset's own variance
_MOST_LOADING = 0.95
_CONFLICT = 3.0  # standard deviations


def require_credible_variances(table: pd.DataFrame, model: str) -> None:
    """Refuse a short history that is calm enough to be luck, which would win the portfolio."""
    dates, variances = table.count().to_numpy(), table.var().to_numpy()
    short = dates < dates.max() / 2
    if not short.any():
        return
    df, own = dates[short] - 1.0, variances[short]
    calm = borrowed_variances(own * df, df, variances[~short]) > _MOST_BORROWED * own
    if calm.any():
        raise InputError(
            f"{listing(table.columns[short][calm])} has only {dates[short][calm].min()} returns, "
            f"too few for {model} to trust so low a volatility; drop the asset, or use "
            "mean_covariance, which borrows from the other assets."
        )


def line_for(checked: Returns, averages: np.ndarray, cov: np.ndarray) -> tuple[Normal, Normal]:
    """Give the means' prior under a model's own rough covariance, and their rough posterior."""
    Y = checked.table.to_numpy()
    seen = Normal(averages, Normal.of_averages(Y, np.ones(len(Y)), cov).cov)
    line = market_line(cov, seen, len(Y), checked.convention)
    return line, line.update(seen)


def default_moments(checked: Returns) -> DefaultMoments:
    """Give the prior that shrinks means towards a line in market risk."""
    Y = checked.table.dropna(how="all").to_numpy()
    return DefaultMoments.of(Y, np.ones(len(Y)), checked.convention)


def intercept_prior(
    checked: Returns, F: np.ndarray, intercepts: np.ndarray, errors: np.ndarray, B: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Turn the market line into a prior for each intercept, given the other assets' data.

    `intercepts`, with standard `errors`, and `B` are rough estimates about the factors' averages.
    Gives each prior's mean and sd, and how far those averages seem to exceed the factors' means.
    """
    Y, factor_cov = checked.table.to_numpy(), np.atleast_2d(np.cov(F.T))
    E = Y - intercepts - (F - F.mean(axis=0)) @ B.T
    sd = errors * np.sqrt(checked.table.count().to_numpy())
    # The line must use these very betas. The factors may leave the market out, so add the
    # residuals' leading component, as far as it stands above noise.
    _, values, axes = np.linalg.svd(np.nan_to_num(E / sd) / len(E) ** 0.5, full_matrices=False)
    strength = max(values[0] ** 2 - (1 + (len(sd) / len(E)) ** 0.5) ** 2, 0)
    left = sd * np.clip(axes[0] * strength**0.5, -_MOST_LOADING, _MOST_LOADING)
    cov = B @ factor_cov @ B.T + np.outer(left, left) + np.diag(sd**2 - left**2)
    (line, posterior), shared = line_for(checked, intercepts, cov), factor_cov @ B.T / len(F)
    noise = Normal.of_averages(Y, np.ones(len(Y)), cov).cov
    luck = shared @ np.linalg.solve(line.cov + noise, intercepts - line.mean)
    total = 1 / np.diag(np.linalg.inv(line.cov + B @ shared + np.diag(errors**2)))
    # With these centres, the intercepts' posterior means are those that the joint prior gives.
    centres = intercepts + (posterior.mean + B @ luck - intercepts) * total / errors**2
    return centres, np.sqrt(np.maximum(total - errors**2, 1e-6 * total)), luck


def with_premia(
    prior: NormalInverseWishart, F: np.ndarray, centre: np.ndarray, convention: Convention
) -> NormalInverseWishart:
    """Centre a prior of the factors' means, and doubt each Sharpe ratio as the market's is.

    A factor whose average plainly conflicts with its centre keeps its average.
    """
    worth, average = sharpe_worth(convention, len(F)), F.mean(axis=0)
    conflict = (average - centre) ** 2 > _CONFLICT**2 * F.var(axis=0) * (1 / len(F) + 1 / worth)
    mean = np.where(conflict, average, centre)
    return replace(prior, mean=mean[None], precision=np.array([[worth]]))


def without_luck(
    prior: NormalInverseWishart, F: np.ndarray, luck: np.ndarray, convention: Convention
) -> NormalInverseWishart:
    """Give the prior under which the factors' means end up at their averages less `luck`."""
    centre = F.mean(axis=0) - luck * (1 + len(F) / sharpe_worth(convention, len(F)))
    return with_premia(prior, F, centre, convention)


def has_premia(convention: Convention) -> bool:
    """Tell whether Sharpe ratios are known, which takes a risk-free rate and a frequency."""
    return bool(convention.excess and convention.periods_per_year)
