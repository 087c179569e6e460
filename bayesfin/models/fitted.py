"""What a model's own functions are given, and what they give back."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from bayesfin.data.returns import Convention
from bayesfin.errors import InputError
from bayesfin.labels import listing, require_names
from bayesfin.models.registry import Family

_NUMBERS_PER_BLOCK = 4_000_000


@dataclass(frozen=True)
class Fitted:
    """One factory's part of a fit, under its own unprefixed names.

    Attributes
    ----------
    draws : mapping of arrays
        Each variable, with all chains along the first axis. Fixed parameters are repeated.
    tables : mapping of DataFrames
        The data that has dates, observed or not. A gap is NaN.
    constants : mapping of arrays
        The rest of the model's `pm.Data`.
    labels : mapping of Index
        The coordinates.
    exact : bool
        Whether the draws come from the family's `exact`, so that its closed forms describe them.
    edited : bool
        Whether anything, a prior or data too, was changed or added after the factory returned.
        Parameter values that were given, not drawn, count too.
    """

    family: Family
    options: Mapping[str, Any]
    convention: Convention
    assets: pd.Index
    response: str
    draws: Mapping[str, np.ndarray]
    tables: Mapping[str, pd.DataFrame]
    constants: Mapping[str, np.ndarray]
    labels: Mapping[str, pd.Index]
    exact: bool = False
    edited: bool = False

    @property
    def size(self) -> int:
        """The number of draws."""
        return len(next(iter(self.draws.values())))

    @property
    def returns(self) -> pd.DataFrame:
        """The observed returns, in the input's unit."""
        return self.tables[self.response]

    def thinned(self, most: int) -> "Fitted":
        """Keep at most so many draws, evenly spaced."""
        if most >= self.size:
            return self
        kept = np.linspace(0, self.size - 1, most).round().astype(int)
        return replace(self, draws={name: values[kept] for name, values in self.draws.items()})

    def resampled(self, count: int) -> "Fitted":
        """Thin to `count` draws, or repeat a single one, so that latent states can vary."""
        if self.size > 1:
            return self.thinned(count)
        return replace(self, draws={k: v.repeat(count, axis=0) for k, v in self.draws.items()})

    def in_blocks(self, numbers_per_draw: int) -> Iterator["Fitted"]:
        """Go through the draws a block at a time, so that work on a long series stays small."""
        step = max(1, _NUMBERS_PER_BLOCK // numbers_per_draw)
        for first in range(0, self.size, step):
            yield replace(self, draws={k: v[first : first + step] for k, v in self.draws.items()})

    def at_mean(self) -> "Fitted":
        """Replace the posterior by its mean, as one draw."""
        means = {name: values.mean(axis=0, keepdims=True) for name, values in self.draws.items()}
        return replace(self, draws=means, exact=False)


@dataclass(frozen=True)
class Ahead:
    """A request to simulate `repeats` paths of `horizon` periods for each posterior draw."""

    horizon: int
    repeats: int
    rng: np.random.Generator
    exog: pd.DataFrame | None = None

    def regressors(self, names: pd.Index) -> np.ndarray:
        """Give these regressors for each coming period."""
        if not len(names):
            return np.empty((self.horizon, 0))
        if self.exog is None:
            raise InputError(
                f"This forecast depends on {listing(names)}; pass their coming values as exog=."
            )
        require_names(self.exog.columns[self.exog.columns.isin(names)], names, "exog")
        return self.exog[names].to_numpy()


@dataclass(frozen=True)
class SimulatedFactors:
    """The sum of each factor over the horizon: its `mean` by draw, and its value on each path.

    `outcomes` has the axes (repeat, draw, factor).
    """

    names: pd.Index
    mean: np.ndarray
    outcomes: np.ndarray


@dataclass(frozen=True)
class Simulation:
    """Future returns in the input's own unit and kind.

    Attributes
    ----------
    paths : array (repeat, draw, period, asset)
    mean, cov : arrays (draw, asset) and (draw, asset, asset)
        Moments of the *sum* of the returns over the horizon, given each draw.
    states : mapping of arrays (repeat, draw, period)
        What drove each path, such as its "volatility".
    pooled : pair of arrays (asset) and (asset, asset), optional
        The moments of that sum over the whole posterior, where they have a closed form.
    serial_cov : array (draw, asset, asset), optional
        The part of `cov` that comes from correlation between different periods, if there is any.
    missing : mapping
        Why "mean", "cov", "coskewness" or "expected_shortfall" does not exist. A missing moment's
        array is not used, but has its shape. See `Predictive`.
    factors : SimulatedFactors, optional
        What a factor model's paths came from. Its `cov` is then a `FactorCovariance`.
    """

    paths: np.ndarray
    mean: np.ndarray
    cov: Any
    states: Mapping[str, np.ndarray] = field(default_factory=dict)
    pooled: tuple[np.ndarray, np.ndarray] | None = None
    serial_cov: np.ndarray | None = None
    missing: Mapping[str, str] = field(default_factory=dict)
    factors: SimulatedFactors | None = None


@dataclass(frozen=True)
class Outcomes:
    """Responses at new rows, in their own unit: what a family's `predict` gives.

    Attributes
    ----------
    rows : Index
    mean, variance : arrays (draw, row), or (draw, row, asset) for several responses
        The moments given each posterior draw.
    draws : array
        One outcome for each of those.
    """

    rows: pd.Index
    mean: np.ndarray
    variance: np.ndarray
    draws: np.ndarray
