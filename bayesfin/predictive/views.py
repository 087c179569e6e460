"""Views on expected returns, for Black-Litterman and for pooling."""

from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayesfin.errors import InputError
from bayesfin.labels import require_unique
from bayesfin.predictive.checks import annual_decimal, finite_by_name, number, probability_level
from bayesfin.predictive.risk import normal_quantile


@dataclass(frozen=True, repr=False)
class View:
    """A view on the annual expected return of an asset or a portfolio.

    Give at most one of `sd`, `confidence` and `interval`. With none, the method that takes the view
    sets its uncertainty.

    Parameters
    ----------
    assets : name, list of names, dict or Series
        One asset; a group, equally weighted; or weights by name, such as ``{"CH": 1, "US": -1}``
        for "CH beats US". Weights are never normalised. It is kept as (name, weight) pairs.
    value : float
        The expected return, as an annual decimal, in excess of the risk-free rate.
    sd : float, optional
        The standard deviation of the view's error. 0 makes the view exact.
    confidence : float, optional
        How far to move from the prior to the view: 0 is no view and 1 an exact one.
    interval : (lower, upper), optional
        A range centred on `value` that holds the expected return with probability `prob`.
    prob : float, optional
        0.95 by default.

    Examples
    --------
    >>> View({"CH": 1, "US": -1}, 0.05, confidence=0.6)
    View({'CH': 1.0, 'US': -1.0}, 0.05, confidence=0.6)
    >>> round(View("gold", 0.04, interval=(0.02, 0.06)).error_variance(0.001) ** 0.5, 4)
    0.0102
    """

    assets: Any
    value: float
    _: KW_ONLY
    sd: float | None = None
    confidence: float | None = None
    interval: tuple[float, float] | None = None
    prob: float | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "assets", _pairs(self.assets))
        object.__setattr__(self, "value", annual_decimal(self.value, "A view's value", most=1))
        if sum(each is not None for each in (self.sd, self.confidence, self.interval)) > 1:
            raise InputError("A view takes only one of sd=, confidence= and interval=.")
        if self.sd is not None:
            annual_decimal(number(self.sd, "A view's sd", least=0), "A view's sd", most=1)
        if self.confidence is not None and number(self.confidence, "confidence", least=0) > 1:
            raise InputError(f"confidence runs from 0 to 1, like 0.6, not {self.confidence:g}.")
        if self.interval is not None:
            object.__setattr__(self, "interval", _centred(self.interval, self.value))
        if self.prob is not None:
            probability_level(self.prob, "prob")
            if self.interval is None:
                raise InputError("A view's prob= has no effect without interval=; leave it out.")

    def __repr__(self) -> str:
        options = {key: getattr(self, key) for key in ("sd", "confidence", "interval", "prob")}
        stated = "".join(f", {key}={value}" for key, value in options.items() if value is not None)
        return f"View({dict(self.assets)}, {self.value}{stated})"

    def weights(self, assets: pd.Index) -> np.ndarray:
        """Give the view's portfolio in the order of `assets`."""
        return finite_by_name(dict(self.assets), assets, repr(self), fill=0.0)

    def error_variance(self, prior_variance: float, default_confidence: float = 0.5) -> float:
        """Give the annual variance of the view's error: 0 if it is exact, infinite for no view.

        `prior_variance` is that of the expected return on the view's portfolio. The default
        confidence of one half makes the two equal, as in He and Litterman (1999).
        """
        if self.sd is not None:
            return self.sd**2
        if self.interval is not None:
            deviations = normal_quantile((1 + (self.prob or 0.95)) / 2)
            return ((self.interval[1] - self.interval[0]) / 2 / deviations) ** 2
        confidence = default_confidence if self.confidence is None else self.confidence
        return prior_variance * (1 - confidence) / confidence if confidence else np.inf


def view_list(views: View | Iterable[View]) -> list[View]:
    """Give one view or several as a list."""
    listed: list = list(views) if isinstance(views, Iterable) else [views]
    if not all(isinstance(view, View) for view in listed):
        raise InputError("views must be a View or a list of them, such as [View('gold', 0.04)].")
    return listed


def _pairs(assets: Any) -> tuple[tuple[Any, float], ...]:
    if isinstance(assets, tuple) and all(isinstance(pair, tuple) for pair in assets):
        assets = dict(assets)
    if isinstance(assets, Mapping | pd.Series):
        pairs = list(assets.items())
    else:
        names = list(assets) if pd.api.types.is_list_like(assets) else [assets]
        pairs = [(name, 1 / len(names)) for name in names]
    require_unique(pd.Index([name for name, _ in pairs]), "A view")
    pairs = [(name, number(weight, f"A view's weight on {name!r}")) for name, weight in pairs]
    if not any(weight for _, weight in pairs):
        raise InputError("A view needs at least one asset with a weight other than 0.")
    return tuple(pairs)


def _centred(interval: Any, value: float) -> tuple[float, float]:
    if np.shape(interval) != (2,):
        raise InputError(f"A view's interval must be a pair (lower, upper), not {interval!r}.")
    lower, upper = (annual_decimal(end, "A view's interval", most=2) for end in interval)
    if lower > upper or abs((lower + upper) / 2 - value) > 0.01 * (upper - lower) + 1e-12:
        raise InputError(
            f"A view's interval must rise and be centred on its value of {value:g}, "
            f"which ({lower:g}, {upper:g}) does not; adjust one, or give sd=."
        )
    return lower, upper
