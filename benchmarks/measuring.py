"""Clocks, memory and sampling efficiency, as every benchmark measures them."""

import multiprocessing
import os
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass

import numpy as np
import pandas as pd


def cpu_seconds():
    """The CPU time of this process and of the children that have ended."""
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


def once(job):
    """Give the CPU time of one run, and its answer."""
    started = cpu_seconds()
    answer = job()
    return cpu_seconds() - started, answer


def timed(job):
    """Give the median CPU time after a warm-up (one run, if it is slow), and the answer."""
    times = []
    while len(times) < 30 and sum(times) < 3:
        seconds, answer = once(job)
        times.append(seconds)
    return float(np.median(times[1:] or times)), answer


def peak_gigabytes():
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss  # bytes on macOS, else kilobytes
    return peak * (1 if sys.platform == "darwin" else 1024) / 1e9


def apart(function, *arguments):
    """Call a function in a process of its own, so that its peak memory is its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(function, *arguments).result()


def show(rows):
    """Print rows as they come, as a Markdown table, and give them all."""
    kept = []
    for row in rows:
        if not kept:
            print(f"\n| {' | '.join(row)} |\n{'|---' * len(row)}|")
        print(f"| {' | '.join(map(_spelled, row.values()))} |", flush=True)
        kept.append(row)
    return pd.DataFrame(kept)


def _spelled(value):
    if not isinstance(value, float):
        return str(value)
    return "" if np.isnan(value) else f"{value:.0f}" if value >= 100 else f"{value:.3g}"


@dataclass
class Run:
    """Draws by name, each with chains first, and what they cost."""

    draws: dict[str, np.ndarray]
    seconds: float
    divergences: int = 0

    @classmethod
    def of(cls, idata, names, seconds):
        draws = {name: idata.posterior[name].to_numpy() for name in names}
        stats = idata.get("sample_stats", {})
        return cls(draws, seconds, int(stats["diverging"].sum()) if "diverging" in stats else 0)

    def entries(self):
        flat = [x.reshape(*x.shape[:2], -1) for x in self.draws.values()]
        values = np.concatenate(flat, axis=-1)
        return values[..., values.std(axis=(0, 1)) > 0]

    def figures(self):
        from bayesfin.kernels.mixing import mixing  # ArviZ's figures, for thousands of entries

        values = self.entries()
        r_hat, ess, _ = mixing(np.ascontiguousarray(values, dtype=float)).T
        return {
            "ESS/s": ess.min() / self.seconds,
            "seconds": self.seconds,
            "R-hat": r_hat.max(),
            "divergent %": 100 * self.divergences / values[..., 0].size,
        }

    def gap(self, other):
        """The largest difference in posterior means, in posterior standard deviations."""
        ours, theirs = self.entries(), other.entries()
        gaps = np.abs(ours.mean(axis=(0, 1)) - theirs.mean(axis=(0, 1))) / ours.std(axis=(0, 1))
        return gaps.max()

    @classmethod
    def pooled(cls, runs):
        draws = {name: np.concatenate([run.draws[name] for run in runs]) for name in runs[0].draws}
        return cls(draws, sum(run.seconds for run in runs))
