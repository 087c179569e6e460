"""Each date's density, and a draw for it, under a fitted linear model. Nothing is compiled."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pytensor.tensor as pt

from bayesfin.kernels.graphs import evaluate
from bayesfin.models.fitted import Fitted
from bayesfin.models.parts.errors import ELLIPTICAL, Terms, sample


@dataclass(frozen=True)
class DatedLaw:
    """The law of each observed date's row `Y`, in which NaN is a gap, for each posterior draw.

    `means` is draws by dates (or by one) by series, and `cov` is draws by series by series.
    `sd`, draws by dates, multiplies the errors.
    """

    Y: np.ndarray
    means: np.ndarray
    cov: np.ndarray
    sd: np.ndarray | float = 1.0


@dataclass(frozen=True)
class ByDate:
    """The abilities `log_likelihood` and `one_step` of a family, from what gives its `DatedLaw`."""

    rows: Callable[[Fitted], DatedLaw]

    def log_likelihood(self, fit: Fitted, rng: np.random.Generator) -> np.ndarray:
        """Give each observed date's log density, with gaps integrated out."""
        return self._in_blocks(fit, _log_density)

    def one_step(self, fit: Fitted, rng: np.random.Generator) -> np.ndarray:
        """Give a draw of each observed date's row."""
        return self._in_blocks(fit, lambda block, rows: _draw(block, rows, rng))

    def _in_blocks(self, fit: Fitted, work: Callable[[Fitted, DatedLaw], np.ndarray]) -> np.ndarray:
        dates, series = self.rows(fit.thinned(1)).Y.shape
        blocks = fit.in_blocks(series * (dates + series))
        return np.concatenate([work(block, self.rows(block)) for block in blocks])


def _log_density(fit: Fitted, rows: DatedLaw) -> np.ndarray:
    missing, root = np.isnan(rows.Y), np.linalg.cholesky(rows.cov)
    whitener = np.linalg.inv(root)
    white = np.where(missing, 0, rows.Y - rows.means) @ whitener.mT
    squares = np.einsum("dta,dta->dt", white, white)
    spread = np.zeros_like(squares) + np.log(np.linalg.diagonal(root)).sum(axis=1)[:, None]
    for hidden in np.unique(missing[missing.any(axis=1)], axis=0):
        # What the hidden entries could explain is taken out again.
        dates = (missing == hidden).all(axis=1)
        basis, triangle = np.linalg.qr(whitener[:, :, hidden])
        squares[:, dates] -= np.sum((white[:, dates] @ basis) ** 2, axis=2)
        spread[:, dates] += np.log(np.abs(np.linalg.diagonal(triangle))).sum(axis=1)[:, None]
    law, series = ELLIPTICAL[fit.options.get("errors", "normal")], (~missing).sum(axis=1) * 1.0
    density = law.joint_log_density(
        Terms(), pt.as_tensor(squares / rows.sd**2), series, *law.shape_draws(fit.draws, 1)
    )
    return evaluate([density])[0] - spread - series * np.log(rows.sd)


def _draw(fit: Fitted, rows: DatedLaw, rng: np.random.Generator) -> np.ndarray:
    law = ELLIPTICAL[fit.options.get("errors", "normal")]
    z = sample(law.random_vectors((fit.size, *rows.Y.shape), *law.shape_draws(fit.draws, 2)), rng)
    return rows.means + np.expand_dims(rows.sd, -1) * (z @ np.linalg.cholesky(rows.cov).mT)
