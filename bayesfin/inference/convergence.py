"""The verdict on a fit: whether its draws can be trusted."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import xarray as xr

from bayesfin.display import Displayed, Summary
from bayesfin.inference.trace import group, read_spec
from bayesfin.kernels.mixing import mixing

MOST_R_HAT = 1.01
FAILED_R_HAT = 1.1
LEAST_ESS_PER_CHAIN = 100
MOST_DIVERGENT_SHARE = 0.001
_MOST_SATURATED_SHARE = 0.1
_LEAST_DRAWS = 8
_FEW_ENTRIES = 100
_DRAWS_FOR_LIMITS = 1000
_BEST_FIRST = ("good", "poor", "failed")


@dataclass(frozen=True, repr=False)
class Verdict(Displayed):
    """The worst of each diagnostic over all variables, and what they come to.

    Attributes
    ----------
    status : {"good", "poor", "failed"}
    r_hat, ess_bulk, ess_tail : float
    divergences : int
    problems : list of str
        Each cause, with its remedy.
    retried : bool
        Whether these draws come from a second, more careful run.
    pareto_k : float or None
        For ``method="laplace"``, the tail index of the importance weights; over 0.7 is poor.
    mixes_slowly : bool
        Whether R-hat or the effective draws are among the problems, so that a longer run may help.
    """

    status: str
    r_hat: float
    ess_bulk: float
    ess_tail: float
    divergences: int
    problems: list[str]
    retried: bool = False
    pareto_k: float | None = None
    mixes_slowly: bool = False

    def _summary(self) -> Summary:
        facts: dict[str, object] = {
            "largest R-hat": self.r_hat,
            "least bulk ESS": self.ess_bulk,
            "least tail ESS": self.ess_tail,
            "divergences": self.divergences,
            "Pareto k": self.pareto_k,
        }
        facts |= {f"problem {i}": problem for i, problem in enumerate(self.problems, 1)}
        title = f"Convergence: {self.status}" + (", after a retry" if self.retried else "")
        formats = {"largest R-hat": ".3f", "Pareto k": ".2f"}
        return Summary(title, facts, formats=formats, default_format=",.0f")


def verdict(idata: xr.DataTree) -> Verdict:
    """Give the verdict stored with a fit, or judge a trace from `pm.sample`.

    A fit is good with R-hat at most 1.01, 100 effective draws for each chain in the bulk and the
    tails, and at most 0.1% divergences. It has failed with R-hat over 1.1. Past 100 values in a
    draw, the limit on R-hat grows with the logarithm of their number: 1.02 for 10,000.

    Parameters
    ----------
    idata : DataTree

    Returns
    -------
    Verdict

    Examples
    --------
    >>> bf.verdict(bf.fit(bf.models.garch(bf.datasets.sp500()), random_seed=1)).status
    'good'
    """
    stored = (read_spec(idata) or {}).get("verdict")
    return Verdict(**stored) if stored else judge(idata)


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    """Give the first of the verdicts with the worst status."""
    return max(verdicts, key=lambda verdict: _BEST_FIRST.index(verdict.status))


def judge_summaries(idata: xr.DataTree) -> Verdict:
    """Judge a Gibbs run by its vectors, and by the diagonals of its covariance matrices.

    Forecasts take its moments from closed forms, so it may be cut to very few draws. Those must
    then be as good as so few can be.
    """
    summaries = {}
    for name, variable in group(idata, "posterior").items():
        values = variable.to_numpy()
        if _is_symmetric(values):
            values = np.linalg.diagonal(values)
        summaries[name] = ("chain", "draw", f"{name} entry"), values.reshape(*values.shape[:2], -1)
    posterior = xr.Dataset(summaries)
    slack = max(1, _DRAWS_FOR_LIMITS / posterior.sizes["draw"])
    found = judge(xr.DataTree.from_dict({"posterior": posterior}), slack)
    remedy = 'raise draws=, or pass method="nuts"'
    return replace(found, problems=[f"{x.rpartition(': ')[0]}: {remedy}" for x in found.problems])


def judge(idata: xr.DataTree, slack: float = 1) -> Verdict:
    """Work the verdict out from the draws, with limits that are `slack` times as wide."""
    posterior, stats = group(idata, "posterior"), group(idata, "sample_stats", required=False)
    chains, draws = posterior.sizes["chain"], posterior.sizes["draw"]
    rows = {str(name): _worst_entry(variable.to_numpy()) for name, variable in posterior.items()}
    slowest = max(rows, key=lambda name: rows[name][0])
    scarcest = min(rows, key=lambda name: min(rows[name][1:]))
    r_hat, (_, bulk, tail) = rows[slowest][0], np.min(list(rows.values()), axis=0)
    divergences = int(stats["diverging"].sum()) if "diverging" in stats else 0

    problems = []
    entries = sum(variable.size for variable in posterior.values()) / (chains * draws)
    # The largest of thousands of R-hats passes 1.01 by chance alone.
    if r_hat - 1 > slack * (MOST_R_HAT - 1) * max(1, np.log(entries) / np.log(_FEW_ENTRIES)):
        problems.append(
            f"chains disagree on {slowest!r} (R-hat {r_hat:.3f}): raise tune= and draws=, or "
            "give it a tighter prior if the data say little about it"
        )
    if min(bulk, tail) < LEAST_ESS_PER_CHAIN * chains / slack:
        problems.append(
            f"{scarcest!r} has only {min(bulk, tail):.0f} effective draws: raise draws="
        )
    mixes_slowly = bool(problems)
    if divergences > MOST_DIVERGENT_SHARE * chains * draws:
        problems.append(
            f"{divergences} of {chains * draws} draws diverged: raise target_accept=, and check "
            "for outliers and for priors or fixed values that conflict with the data"
        )
    saturated = float(stats["maxdepth_reached"].mean()) if "maxdepth_reached" in stats else 0
    if problems and saturated > _MOST_SATURATED_SHARE:
        problems.append(f"{saturated:.0%} of draws hit the tree depth limit: raise maxdepth=")
    failed = r_hat - 1 > slack * (FAILED_R_HAT - 1)
    status = "failed" if failed else "poor" if problems else "good"
    figures = float(r_hat), float(bulk), float(tail), divergences
    return Verdict(status, *figures, problems, mixes_slowly=mixes_slowly)


def _is_symmetric(values: np.ndarray) -> bool:
    return values.ndim == 4 and np.array_equal(values[0, :2], values[0, :2].mT)


def _worst_entry(values: np.ndarray) -> tuple[float, float, float]:
    """Give the worst R-hat, bulk ESS and tail ESS among a variable's entries that vary."""
    if _is_symmetric(values):
        values = values[(..., *np.tril_indices(values.shape[-1]))]
    entries = values.reshape(*values.shape[:2], -1)
    if not np.isfinite(entries).all() or entries.shape[1] < _LEAST_DRAWS:
        return np.inf, 0.0, 0.0
    varies = entries.max(axis=(0, 1)) > entries.min(axis=(0, 1))
    if not varies.any():
        return 1.0, np.inf, np.inf
    results = mixing((entries if varies.all() else entries[..., varies]).astype(float, copy=False))
    return results[:, 0].max(), results[:, 1].min(), results[:, 2].min()
