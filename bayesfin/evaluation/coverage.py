"""Whether a value at risk was breached as seldom, and as independently, as it promised."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special, stats

# The Basel Committee's (1996) year of trading days, and where its zones begin.
BASEL_DATES = 250
_YELLOW, _RED = 0.95, 0.9999


class TrafficLight(NamedTuple):
    """The Basel zone, and the chance that a right model has so many breaches or fewer."""

    zone: str
    breaches: int
    dates: int
    probability: float


def coverage_tests(breaches: np.ndarray, level: float) -> pd.DataFrame:
    """Give Kupiec's (1995) and Christoffersen's (1998) likelihood ratios, with their p-values."""
    counts = np.bincount(breaches, minlength=2)
    frequency = _deviance(counts, len(breaches) * np.array([level, 1 - level]))
    pairs = np.bincount(2 * breaches[:-1] + breaches[1:], minlength=4).reshape(2, 2)
    unrelated = np.outer(pairs.sum(axis=1), pairs.sum(axis=0)) / max(len(breaches) - 1, 1)
    independence = _deviance(pairs, unrelated)
    ratios = np.array([frequency, independence, frequency + independence])
    names = pd.Index(["Kupiec", "independence", "conditional coverage"], name="test")
    return pd.DataFrame({"statistic": ratios, "p-value": stats.chi2.sf(ratios, [1, 1, 2])}, names)


def traffic_light(breaches: np.ndarray, level: float) -> TrafficLight:
    """Give the zone of the last 250 forecasts, or of all if there are fewer."""
    latest = breaches[-BASEL_DATES:]
    count = int(latest.sum())
    chance = float(stats.binom.cdf(count, len(latest), 1 - level))
    zone = "green" if chance < _YELLOW or not count else "yellow" if chance < _RED else "red"
    return TrafficLight(zone, count, len(latest), chance)


def _deviance(observed: np.ndarray, expected: np.ndarray) -> float:
    return max(2 * float(special.rel_entr(observed, expected).sum()), 0.0)
