"""Views as numbers, and the normal algebra that weighs them against a prior."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from bayesfin.errors import InputError
from bayesfin.predictive.views import View, view_list

_ROUNDING = 1e-10
_MOST_NAMES_IN_A_LABEL = 4


@dataclass(frozen=True)
class Opinions:
    """Annual views Q = P mu + error, as `values`, `picks` and the errors' `variances`.

    An exact view has a variance of 0.
    """

    labels: pd.Index
    picks: np.ndarray
    values: np.ndarray
    variances: np.ndarray

    @classmethod
    def read(
        cls,
        views: View | Iterable[View],
        assets: pd.Index,
        prior_cov: np.ndarray,
        benchmark: np.ndarray | None,
    ) -> Self:
        """Fix each view's error. With a `benchmark`, views are on alphas, and its own is zero."""
        weighed = [(view, view.weights(assets)) for view in view_list(views)]
        numbers = [i for i, (view, _) in enumerate(weighed) if view.confidence != 0]
        stated = [weighed[i][0] for i in numbers]
        picks = np.reshape([weighed[i][1] for i in numbers], (len(numbers), len(assets)))
        sizes = np.sum(picks**2, axis=1) * np.diag(prior_cov).mean()
        if benchmark is not None:
            picks = picks - np.outer(picks.sum(axis=1), benchmark)
        doubts = np.sum((picks @ prior_cov) * picks, axis=1)
        if (riskless := doubts <= 1e-14 * sizes).any():
            what = "a riskless portfolio" if benchmark is None else "the benchmark itself"
            raise InputError(f"{stated[riskless.argmax()]} is on {what}; drop it.")
        opinions = cls(
            pd.Index([f"{i + 1}: {_spelled(weighed[i][0])}" for i in numbers], dtype=str),
            picks,
            np.array([view.value for view in stated]),
            np.array([v.error_variance(doubt) for v, doubt in zip(stated, doubts, strict=True)]),
        )
        exact = opinions.variances == 0
        point = np.linalg.lstsq(picks[exact], opinions.values[exact], rcond=_ROUNDING)[0]
        if (clash := exact & (np.abs(picks @ point - opinions.values) > 1e-8)).any():
            named = ", ".join(repr(view) for view, bad in zip(stated, clash, strict=True) if bad)
            raise InputError(
                f"These exact views contradict each other: {named}. Drop or soften one."
            )
        return opinions

    @classmethod
    def from_json(cls, stored: Mapping[str, Any], assets: int) -> Self:
        """Read what `to_json` gave."""
        return cls(
            pd.Index(stored["labels"], dtype=str),
            np.reshape(stored["picks"], (-1, assets)),
            np.array(stored["values"], dtype=float),
            np.array(stored["variances"], dtype=float),
        )

    def to_json(self) -> dict[str, list]:
        """Give plain lists, for a fit's spec."""
        return {key: value.tolist() for key, value in vars(self).items()}

    @property
    def uncertain(self) -> Self:
        """The views that are not exact."""
        return type(self)(*(value[self.variances > 0] for value in vars(self).values()))

    def plane(self, neutral: np.ndarray | None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Describe the means that meet the exact views, and earn the `neutral` portfolio nothing.

        The result is one such mean, then orthonormal rows for the directions that are held, then
        for those that are free.
        """
        picks, values = self.picks[self.variances == 0], self.values[self.variances == 0]
        if neutral is not None:
            picks, values = np.vstack([picks, neutral]), np.append(values, 0)
        _, singular, directions = np.linalg.svd(picks)
        rank = np.sum(singular > _ROUNDING * singular.max(initial=0))
        point = np.linalg.lstsq(picks, values, rcond=_ROUNDING)[0]
        # Without the rounding, a mean that is known is the same number in every draw.
        directions[rank:, np.abs(directions[rank:]).max(axis=0, initial=0) < _ROUNDING] = 0
        return point, directions[:rank], directions[rank:]

    def independent(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Give picks, values and variances that say the same, with no exact view repeated."""
        point, held, _ = self.plane(None)
        soft = self.uncertain
        return (
            np.vstack([soft.picks, held]),
            np.append(soft.values, held @ point),
            np.append(soft.variances, np.zeros(len(held))),
        )

    def update(self, mean: np.ndarray, cov: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Give the posterior mean and covariance from those of one normal prior, or of a stack."""
        picks, values, variances = self.independent()
        gain = _gain(picks, shared := picks @ cov, variances)
        return mean + np.matvec(gain, values - mean @ picks.T), cov - gain @ shared

    def update_draws(
        self, draws: np.ndarray, tau: float, cov: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Turn draws from a prior with the covariance `tau` `cov` into the posterior's."""
        picks, values, variances = self.independent()
        values = rng.normal(values, np.sqrt(variances), (len(draws), len(values)))
        return draws + np.matvec(
            _gain(picks, tau * picks @ cov, variances), values - draws @ picks.T
        )


def _gain(picks: np.ndarray, shared: np.ndarray, variances: np.ndarray) -> np.ndarray:
    return np.linalg.solve(shared @ picks.T + np.diag(variances), shared).mT


def _spelled(view: View) -> str:
    held = [(name, weight) for name, weight in view.assets if weight]
    terms = [
        f"{'-' if weight < 0 else '+'} {'' if abs(weight) == 1 else f'{abs(weight):.3g} '}{name}"
        for name, weight in held[:_MOST_NAMES_IN_A_LABEL]
    ]
    more = " ..." if len(held) > _MOST_NAMES_IN_A_LABEL else ""
    return " ".join(terms).removeprefix("+ ") + more
