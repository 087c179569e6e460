"""Groups of dates, each with an error variance of its own."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like
from scipy import linalg

from bayesfin.data.dates import on_dates_of
from bayesfin.data.returns import Returns
from bayesfin.data.tables import as_table, refuse_cells
from bayesfin.errors import InputError
from bayesfin.labels import listing, require_names
from bayesfin.models.fitted import Fitted
from bayesfin.models.parts.building import Tensor, data, dim
from bayesfin.models.parts.choosing import LinearPriors
from bayesfin.models.parts.linear import LinearPrior
from bayesfin.priors.conjugate import NormalInverseWishart
from bayesfin.priors.joint import Diffuse, JointPrior, Semiconjugate, require_identified

_LEAST_DATES = 2
_LEAST_SHARE = 1e-10
_STEPS = 20


def group_codes(groups: Any) -> tuple[pd.DataFrame, pd.Index]:
    """Give the position of each date's group among the labels, and those labels."""
    if isinstance(groups, pd.DataFrame) and groups.shape[1] == 1:
        groups = groups.iloc[:, 0]
    if not is_list_like(groups) or np.ndim(groups) != 1:
        raise InputError("groups must be a Series with a label for each date.")
    codes, labels = pd.factorize(pd.Series(groups), sort=True)
    codes = np.where(codes >= 0, codes, np.nan)
    codes = pd.Series(codes, groups.index) if isinstance(groups, pd.Series) else codes
    return as_table(codes, "groups").set_axis(["groups"], axis=1), _stored(labels)


@dataclass(frozen=True)
class Groups:
    """The groups that have data, and each date's position among them."""

    labels: pd.Index
    codes: np.ndarray
    scale_given: bool

    @classmethod
    def checked(
        cls, labels: pd.Index, returns: Returns, X: pd.DataFrame, priors: LinearPriors
    ) -> "Groups":
        """Check the codes that came with the response, and that the prior suits them."""
        if returns.table.shape[1] > 1:
            raise InputError("groups= takes one response; fit each column of y on its own.")
        if isinstance(priors, JointPrior) and not isinstance(priors, Diffuse):
            raise InputError(
                f"{type(priors).__name__} ties the coefficients to one sigma, and groups= has "
                "several; use Semiconjugate, Diffuse or a dict."
            )
        used, codes, counts = np.unique(
            returns.others["groups"].iloc[:, 0].astype(int), return_inverse=True, return_counts=True
        )
        labels = labels[used]
        if len(small := labels[counts < _LEAST_DATES]):
            raise InputError(f"groups: {listing(small)} has only one date; merge it with another.")
        if isinstance(priors, Diffuse):
            for code, label in enumerate(labels):
                _require_residuals(X[codes == code], returns.table[codes == code], label)
        return cls(labels, codes, isinstance(priors, Semiconjugate) and priors.scale is not None)

    def shares(self, prior: NormalInverseWishart, X: np.ndarray, Y: np.ndarray) -> np.ndarray:
        """Give each group's variance over the pooled one, by expectation-maximisation.

        The residuals of least squares would not do: a calm group's hold the noise of the others.
        """
        pooled, counts = prior.update(X, Y), np.bincount(self.codes)
        variance, shares = pooled.scale.item() / pooled.df, np.ones(len(counts))
        for _ in range(_STEPS):
            law = prior.update(X, Y, 1 / shares[self.codes])
            leverage = np.sum(X * np.linalg.solve(law.precision, X.T).T, axis=1)
            squares = (Y - X @ law.mean).ravel() ** 2 / variance + leverage
            shares = np.maximum(np.bincount(self.codes, squares) / counts, _LEAST_SHARE)
        return shares

    def declare(self, linear: LinearPrior, shares: np.ndarray, date: str) -> Tensor:
        """Add `sigma` by group, and give it by date."""
        typical = np.sqrt(shares * linear.guide.scale.item() / linear.guide.df)
        # A default scale that all shared would swamp a calm group.
        scale = linear.prior.scale.item() * (np.ones_like(shares) if self.scale_given else shares)
        sigma = linear.scales("sigma", scale, typical, [dim("group", self.labels)])
        return sigma[data("group_of", self.codes, date).astype("int64")]


def coming_group(fit: Fitted) -> int:
    """Give the position of the last group, where each group is one stretch of time."""
    codes = fit.tables["group_of"].to_numpy().ravel().astype(int)
    if np.count_nonzero(np.diff(codes)) > codes.max():
        raise InputError(
            "The groups recur, so that of the coming periods is unknown; use predict with groups=."
        )
    return codes[-1]


def groups_of_rows(fit: Fitted, groups: Any, rows: pd.DataFrame) -> np.ndarray:
    """Give the position among a fit's groups of each new row's."""
    table, labels = group_codes(groups if is_list_like(groups) else pd.Series(groups, rows.index))
    table = on_dates_of(rows, table, ("X", "groups"))
    refuse_cells(table.isna(), "groups", "has no value", "give one for each row of X")
    wanted, known = labels[table.iloc[:, 0].astype(int)].map(str), fit.labels["group"].map(str)
    require_names(wanted.unique(), known, "groups", complete=False)
    return known.get_indexer(wanted)


def _label(value: Any) -> Any:
    """Undo the floats that a gap makes of whole numbers."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _stored(labels: pd.Index) -> pd.Index:
    plain = pd.Index([_label(label) for label in labels])
    return plain if plain.inferred_type == "integer" else plain.map(str)


def _require_residuals(X: pd.DataFrame, Y: pd.DataFrame, label: Any) -> None:
    """Refuse a group that the regressors could fit exactly. They may be collinear within it."""
    basis = pd.DataFrame(linalg.orth(X / np.maximum(X.abs().max(), 1e-300)), X.index)
    require_identified(basis.add_prefix("a mix of X, "), Y, f"Diffuse() in group {label!r}")
