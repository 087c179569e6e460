"""The normal density with covariance B B' + diag(v), in time linear in the number of series.

NaN is a gap, and is integrated out. B may change from row to row: it has a first axis of periods.
Neighbouring rows with the same period and gaps form a run, which shares its small matrices.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from bayesfin.kernels.op import Kernel, compiled, vectorised


class Runs(NamedTuple):
    """The first row of each run and then the number of rows; each run's gaps; and its period.

    `gaps` lists the series that each run lacks, from its entry of `gap_edges` to the next.
    """

    edges: np.ndarray
    missing: np.ndarray
    period: np.ndarray
    gaps: np.ndarray
    gap_edges: np.ndarray


@compiled
def split_runs(rows: np.ndarray, period: np.ndarray) -> tuple[np.ndarray, Runs]:
    """Give the rows with zeros in their gaps, and their runs."""
    count, series = rows.shape
    filled, missing = np.zeros((count, series)), np.zeros((count, series), np.bool_)
    edges, periods, runs = np.zeros(count + 1, np.int64), np.zeros(count, np.int64), 0
    for t in range(count):
        new = t == 0 or period[t] != period[t - 1]
        for i in range(series):
            missing[runs, i] = np.isnan(rows[t, i])
            filled[t, i] = 0.0 if missing[runs, i] else rows[t, i]
            new = new or missing[runs, i] != missing[runs - 1, i]
        if new:
            periods[runs] = int(period[t])
            runs += 1
        edges[runs] = t + 1
    gaps, gap_edges = np.empty(missing[:runs].sum(), np.int64), np.zeros(runs + 1, np.int64)
    for run in range(runs):
        gap_edges[run + 1] = gap_edges[run]
        for i in range(series):
            if missing[run, i]:
                gaps[gap_edges[run + 1]] = i
                gap_edges[run + 1] += 1
    return filled, Runs(edges[: runs + 1], missing[:runs], periods[:runs], gaps, gap_edges)


@compiled
def invert_root(matrix: np.ndarray) -> float:
    """Overwrite M with the upper triangular U for which U U' = inverse(M); give log det M."""
    size, log_det = len(matrix), 0.0
    for j in range(size):
        for i in range(j, size):
            entry = matrix[i, j]
            for k in range(j):
                entry -= matrix[i, k] * matrix[j, k]
            matrix[i, j] = np.sqrt(entry) if i == j else entry / matrix[j, j]
        log_det += 2 * np.log(matrix[j, j])
    for i in range(size):
        matrix[i, i] = 1 / matrix[i, i]
        for j in range(i):
            entry = 0.0
            for k in range(j, i):
                entry -= matrix[i, k] * matrix[j, k]
            matrix[j, i] = entry * matrix[i, i]
        for j in range(i):
            matrix[i, j] = 0.0
    return log_det


@compiled
def end_of_period(runs: Runs, run: int) -> int:
    """Give the row after those that follow on from `run` in its period."""
    while run + 1 < len(runs.period) and runs.period[run + 1] == runs.period[run]:
        run += 1
    return runs.edges[run + 1]


@vectorised
def infer_factors(
    filled: np.ndarray, runs: Runs, B: np.ndarray, variance: np.ndarray, precision: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Give the law of each row's factors, under a prior of mean zero and this `precision`.

    That is their means by row, and a root of their covariance by run. With a unit `precision`, the
    other two results are the quadratic form by row and the log determinant by run.
    """
    (count, series), size = filled.shape, len(precision)
    means, squares = np.zeros((count, size)), np.zeros(count)
    roots, log_dets = np.empty((len(runs.period), size, size)), np.zeros(len(runs.period))
    weighted, whole, white = np.empty((series, size)), np.empty((size, size)), np.empty(size)
    inverse, logs = 1 / variance, np.log(variance)
    pulls, all_logs = np.empty((count, size)), logs.sum()
    for run, period in enumerate(runs.period):
        loadings, root, first = B[period], roots[run], runs.edges[run]
        if run == 0 or period != runs.period[run - 1]:
            for i in range(series):
                for k in range(size):
                    weighted[i, k] = loadings[i, k] * inverse[i]
            np.dot(weighted.T, loadings, whole)
            last = end_of_period(runs, run)
            np.dot(filled[first:last], weighted, pulls[first:last])
        for j in range(size):
            for k in range(size):
                root[j, k] = whole[j, k] + precision[j, k]
        log_dets[run] = all_logs
        for i in runs.gaps[runs.gap_edges[run] : runs.gap_edges[run + 1]]:
            log_dets[run] -= logs[i]
            for j in range(size):
                for k in range(j + 1):
                    root[j, k] -= weighted[i, j] * loadings[i, k]
        log_dets[run] += invert_root(root)
        for t in range(first, runs.edges[run + 1]):
            total = 0.0
            for i in range(series):
                total += filled[t, i] * filled[t, i] * inverse[i]
            for k in range(size):
                white[k] = 0.0
                for j in range(k + 1):
                    white[k] += root[j, k] * pulls[t, j]
                total -= white[k] * white[k]
                for j in range(k + 1):
                    means[t, j] += root[j, k] * white[k]
            squares[t] = total
    return means, roots, squares, log_dets


@compiled
def _terms(
    rows: np.ndarray, period: np.ndarray, B: np.ndarray, variance: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    filled, runs = split_runs(rows, period)
    unit = np.eye(B.shape[2])
    _, _, squares, by_run = infer_factors(filled, runs, B.copy(), variance.copy(), unit)
    log_dets = np.empty(len(rows))
    for run in range(len(by_run)):
        log_dets[runs.edges[run] : runs.edges[run + 1]] = by_run[run]
    return squares, log_dets


@compiled
def _terms_adjoint(
    rows: np.ndarray,
    period: np.ndarray,
    B: np.ndarray,
    variance: np.ndarray,
    of_squares: np.ndarray,
    of_log_dets: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    filled, runs = split_runs(rows, period)
    B, series, size = B.copy(), B.shape[1], B.shape[2]
    means, roots, _, _ = infer_factors(filled, runs, B, variance.copy(), np.eye(size))
    of_rows, of_B, of_variance = np.zeros(filled.shape), np.zeros(B.shape), np.zeros(series)
    for run, at in enumerate(runs.period):
        first, last, weight = runs.edges[run], runs.edges[run + 1], 0.0
        fitted = np.dot(means[first:last], B[at].T)
        for t in range(first, last):
            weight += of_log_dets[t]
            for i in range(series):
                if not runs.missing[run, i]:
                    solved = (filled[t, i] - fitted[t - first, i]) / variance[i]
                    of_rows[t, i] = 2 * of_squares[t] * solved
                    of_variance[i] -= of_squares[t] * solved * solved
        pulled = np.dot(of_rows[first:last].T, means[first:last])
        spread = np.dot(B[at], np.dot(roots[run], roots[run].T))
        for i in range(series):
            if not runs.missing[run, i]:
                share = weight / variance[i]
                of_variance[i] += share
                for k in range(size):
                    of_B[at, i, k] += 2 * share * spread[i, k] - pulled[i, k]
                    of_variance[i] -= share * spread[i, k] * B[at, i, k] / variance[i]
    return of_rows, of_B, of_variance


class FactorTerms(Kernel):
    """(rows, period, B, variance) -> each row's quadratic form, and its log determinant."""

    function = staticmethod(_terms)

    def shapes(self, *shapes: Sequence[Any]) -> list[Sequence[Any]]:
        return [shapes[0][:1]] * 2

    def gradient(self, inputs: list[Any], outputs: list[Any], cotangents: list[Any]) -> list[Any]:
        of_rows, of_B, of_variance = _FactorTermsAdjoint()(*inputs, *cotangents)
        return [of_rows, inputs[1].zeros_like(), of_B, of_variance]


class _FactorTermsAdjoint(Kernel):
    function = staticmethod(_terms_adjoint)

    def shapes(self, *shapes: Sequence[Any]) -> list[Sequence[Any]]:
        return [shapes[0], shapes[2], shapes[3]]


factor_terms = FactorTerms()
