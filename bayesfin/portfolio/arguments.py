"""Reading bounds, holdings and costs into arrays in the order of the assets."""

from typing import Any

import numpy as np
import pandas as pd

from bayesfin.errors import InputError
from bayesfin.labels import by_name, listing
from bayesfin.predictive import checks

# A difference in weight this small is rounding.
DUST = 1e-9
_MOST_NET, _MOST_GROSS = 20, 10_000
TO_HOLD_ENDED = "If it can be traded after all, optimise predictive.replace(ended=[])."


def parse_bounds(
    bounds: Any, assets: pd.Index, budget: float | None, trading: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Give each asset's lower and upper bound, infinite where it has none; 0 unless `trading`."""
    try:
        if isinstance(bounds, dict | pd.Series):
            pairs = dict(bounds.items())
            bounds = (
                {name: -np.inf if low is None else low for name, (low, _) in pairs.items()},
                {name: np.inf if high is None else high for name, (_, high) in pairs.items()},
            )
        floor, cap = (None, None) if bounds is None else bounds
    except (TypeError, ValueError):
        raise InputError(
            "bounds must be a pair (lower, upper), a dict of such pairs by name, or None."
        ) from None
    lower = _side(floor, -np.inf, assets, "lower", trading)
    upper = _side(cap, np.inf, assets, "upper", trading)
    if (forced := ~trading & ((lower > 0) | (upper < 0))).any():
        raise InputError(
            f"The bounds force a position in {listing(assets[forced])}, which has stopped trading; "
            f"let them include 0. {TO_HOLD_ENDED}"
        )
    lower, upper = np.where(trading, lower, 0.0), np.where(trading, upper, 0.0)
    if (crossed := (lower > upper) | np.isposinf(lower) | np.isneginf(upper)).any():
        raise InputError(f"The lower bound is above the upper for {listing(assets[crossed])}.")
    if budget == 1 and lower.min() >= 0 and (percent := (upper >= 5) & (upper <= 100)).any():
        raise InputError(
            f"The upper bound of {upper[percent][0]:g} looks like percent; bounds are fractions "
            "of wealth, with 0.25 for 25%, or None for no bound."
        )
    if budget is not None and lower.sum() > budget + DUST:
        raise InputError(
            f"The lower bounds sum to {lower.sum():.8g}, over the budget of {budget:g}; "
            "lower them or raise budget=."
        )
    if budget is not None and upper.sum() < budget - DUST:
        raise InputError(
            f"The upper bounds{without(assets[~trading])} sum to {upper.sum():.8g}, under the "
            f"budget of {budget:g}; raise them or lower budget=."
        )
    return lower, upper


def without(ended: pd.Index) -> str:
    """Say in a message about bounds which assets they leave out."""
    return f" (0 for {listing(ended)}, which stopped trading)" if len(ended) else ""


def _side(
    limit: Any, default: float, assets: pd.Index, side: str, trading: np.ndarray
) -> np.ndarray:
    limit = default if limit is None else limit
    if isinstance(limit, int | float) and not np.isnan(limit):
        return np.where(trading, float(limit), 0.0)
    if isinstance(limit, dict | pd.Series):
        limit = dict.fromkeys(assets[~trading], 0.0) | dict(limit) if not trading.all() else limit
    return by_name(limit, assets, f"The {side} bound")


def parse_fractions(
    weights: Any, assets: pd.Index, what: str, budget: float | None = None
) -> np.ndarray:
    """Give weights by name as fractions of wealth; 0 stands for all cash."""
    if np.isscalar(weights) and weights == 0:
        return np.zeros(len(assets))
    vector = checks.holdings(weights, assets, what)
    net, gross = vector.sum(), np.abs(vector).sum()
    # With short sales and no budget, an optimiser's own weights can be very large.
    if gross > _MOST_GROSS or (abs(net) > _MOST_NET and (budget is not None or vector.min() >= 0)):
        raise InputError(
            f"{what} sums to {net:g} ({gross:g} gross), which looks like percent or money; "
            "give fractions of wealth."
        )
    return vector


def parse_cost(cost: Any, assets: pd.Index, current: np.ndarray | None) -> np.ndarray | None:
    """Give each asset's trading cost, or None if trading is free."""
    rates = None if cost is None else checks.finite_by_name(cost, assets, "cost")
    if rates is None or not rates.any():
        return None
    if (wrong := (rates < 0) | (rates >= 0.5)).any():
        raise InputError(
            f"cost is {rates[wrong][0]:g} for {listing(assets[wrong])}; it takes decimals of the "
            "amount traded, from 0 to under 0.5, with 0.001 for 10 basis points."
        )
    if current is None:
        raise InputError("cost= needs current=, the weights held now (0 for all cash).")
    return rates
