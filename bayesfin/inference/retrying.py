"""A second, more careful run of NUTS, where the first is poor."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from bayesfin.inference.convergence import Verdict, judge, worst

CAREFUL_TUNE = 1000
_CAREFUL_TARGET_ACCEPT = 0.95
_MOST_THINNING, _MOST_RETRY_BYTES = 3, 700_000_000
# Past this, estimating the metric takes far longer than it saves: minutes for 600 dimensions.
MOST_DIMENSIONS_FOR_LOW_RANK = 200


def better_of_two(
    run: Callable[..., xr.DataTree],
    settings: dict[str, Any],
    dimensions: float,
    first: xr.DataTree,
    verdict: Verdict,
) -> tuple[xr.DataTree, Verdict]:
    """Sample again with settings that answer the verdict, and keep the better run."""
    every = _thinning(verdict, first)
    again = run(**_careful(settings, verdict, dimensions) | {"draws": every * settings["draws"]})
    if every > 1:
        again = again.map_over_datasets(lambda node: _thinned(node, every))
    second = replace(judge(again), retried=True)
    return (again, second) if worst([verdict, second]) is verdict else (first, verdict)


def _careful(settings: dict[str, Any], verdict: Verdict, dimensions: float) -> dict[str, Any]:
    accept = settings.get("target_accept", 0.8)
    careful = settings | {"tune": max(2 * settings.get("tune", 400), CAREFUL_TUNE)}
    careful["target_accept"] = max(_CAREFUL_TARGET_ACCEPT if verdict.divergences else 0.85, accept)
    if verdict.divergences and accept >= 0.9:
        careful["target_accept"] = max(0.99, accept)
    if dimensions <= MOST_DIMENSIONS_FOR_LOW_RANK:
        careful.setdefault("adaptation", "low_rank")
    return careful


def _thinning(verdict: Verdict, first: xr.DataTree) -> int:
    """Chains that agree but mix slowly need to run longer; thinning keeps the fit's shape."""
    if verdict.status != "poor" or not verdict.mixes_slowly:
        return 1
    return int(np.clip(_MOST_RETRY_BYTES // first.posterior.nbytes, 1, _MOST_THINNING))


def _thinned(node: xr.Dataset, every: int) -> xr.Dataset:
    if "draw" not in node.dims:
        return node
    kept = node.isel(draw=slice(None, None, every)).copy(deep=True)  # lets the rest be freed
    return kept.assign_coords(draw=np.arange(kept.sizes["draw"]))
