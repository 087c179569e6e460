"""Whether the data tell a model's regimes apart."""

from itertools import combinations

import numpy as np
import xarray as xr

from bayesfin.errors import report
from bayesfin.inference.trace import part_of, read_spec
from bayesfin.models.fitted import Fitted
from bayesfin.models.registry import family_of

# Returns with no regimes give near 0, and regimes that differ threefold in volatility over 0.3.
_LEAST_SEPARATION = 0.25
_DRAWS = 100


def report_indistinct_regimes(idata: xr.DataTree) -> None:
    """Warn of each part of a fit whose regimes can't be told apart."""
    for spec in (read_spec(idata) or {}).get("parts", []):
        if spec["likelihood_edited"] or "regimes" not in family_of(spec).abilities:
            continue
        if note := indistinct_regimes(part_of(idata, spec)):
            report(f"In {spec['name'] or spec['model']}, {note}.")


def indistinct_regimes(fit: Fitted) -> str | None:
    """Name the two regimes that are most alike, if the data hardly say which a date was in."""
    # The generator draws only paths, which are not used.
    draws, _ = fit.family.ability("regimes")(
        fit.thinned(_DRAWS), "smoothed", np.random.default_rng(0)
    )
    chances = draws.mean(axis=0).T
    least, first, second = min(
        (_separation(chances[i], chances[j]), i, j) for i, j in combinations(range(len(chances)), 2)
    )
    if least >= _LEAST_SEPARATION:
        return None
    return (
        f"regimes {first} and {second} can't be told apart (the data settle {least:.0%} of the "
        "doubt about which a date was in), so their stays and parameters rest largely on the "
        "prior; forecasts are unaffected, and fewer regimes or garch may do"
    )


def _separation(first: np.ndarray, second: np.ndarray) -> float:
    """Give the R-squared of being in the first regime, over the dates that are in either."""
    doubt = np.sum(first * second / np.maximum(first + second, np.finfo(float).tiny))
    without_data = first.sum() * second.sum() / (first + second).sum()
    return float(max(1 - doubt / without_data, 0)) if without_data else 0.0
