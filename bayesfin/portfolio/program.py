"""A feasible set in conic form, and its solution by Clarabel.

cvxpy compiles a problem's constraints once. Frontiers and posterior draws then change only numbers,
so they come straight here, which takes a fraction of the time of a cvxpy solve.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import clarabel
import numpy as np
from scipy import sparse

from bayesfin.errors import InputError
from bayesfin.portfolio import pivoting
from bayesfin.predictive.low_rank import Covariance, FactorCovariance

_CONES = {
    "zero": clarabel.ZeroConeT,
    "nonnegative": clarabel.NonnegativeConeT,
    "norm": clarabel.SecondOrderConeT,
    "exponential": lambda _: clarabel.ExponentialConeT(),
}
# Weights are only as accurate as the root of the gap, so aim far past Clarabel's default of 1e-8,
# and make that default the least that it may settle for ("AlmostSolved").
_SETTINGS = {
    "verbose": False,
    "max_threads": 1,
    # With it, the faer factorisation breaks down near the end of dense linear programs.
    "dynamic_regularization_enable": False,
    "tol_gap_abs": 1e-13,
    "tol_gap_rel": 1e-12,
    "tol_feas": 1e-11,
    "reduced_tol_gap_abs": 1e-8,
    "reduced_tol_gap_rel": 1e-8,
    "reduced_tol_feas": 1e-8,
}
_ATTEMPTS: tuple[dict[str, object], ...] = (
    {},
    {
        "tol_gap_abs": 1e-8,
        "tol_gap_rel": 1e-8,
        "tol_feas": 1e-8,
        "max_step_fraction": 0.9,
        "dynamic_regularization_enable": True,
        "static_regularization_constant": 1e-7,
        "direct_solve_method": "qdldl",
    },
)
_SOLVED = ("Solved", "AlmostSolved")
_INFEASIBLE = ("PrimalInfeasible", "AlmostPrimalInfeasible")
_UNBOUNDED = ("DualInfeasible", "AlmostDualInfeasible")
_RUNAWAY = 1e8
_BATCH = 50
_PRUNING_ROUNDS = 6
_MOST_PIVOTED_ROWS = 100
TOLERANCE = 1e-6


class InfeasibleError(InputError):
    """No portfolio meets all the constraints."""


class UnboundedError(InputError):
    """The objective improves without end."""


class Rows(NamedTuple):
    """The constraint that ``bound - A @ x`` lies in `cones`, with A given by its entries."""

    cones: Sequence[tuple[str, int]]
    row: np.ndarray
    column: np.ndarray
    value: np.ndarray
    bound: np.ndarray

    @classmethod
    def dense(cls, cone: str, matrix: np.ndarray, bound: np.ndarray) -> Self:
        """Constrain the leading variables by a dense matrix."""
        row, column = np.nonzero(matrix)
        return cls([(cone, len(bound))], row, column, matrix[row, column], bound)

    @classmethod
    def linear(cls, cone: str, coefficients: np.ndarray, bound: float) -> Self:
        """Hold a sum equal to ("zero") or below ("nonnegative") `bound`, at unit scale."""
        scale = np.abs(coefficients).max() or 1.0
        return cls.dense(cone, coefficients[None] / scale, np.array([bound / scale]))

    @classmethod
    def ceilings(cls, sign: float, limits: np.ndarray) -> Self:
        """Hold ``sign * x <= sign * limits`` wherever the limit is finite."""
        column = np.flatnonzero(np.isfinite(limits))
        count = len(column)
        cones = [("nonnegative", count)]
        return cls(cones, np.arange(count), column, np.full(count, sign), sign * limits[column])

    @classmethod
    def stack(cls, blocks: Sequence["Rows"]) -> Self:
        """Join constraints on the same variables."""
        starts = np.cumsum([0, *(len(block.bound) for block in blocks)])
        return cls(
            [cone for block in blocks for cone in block.cones if cone[1]],
            np.concatenate([block.row + at for block, at in zip(blocks, starts, strict=False)]),
            np.concatenate([block.column for block in blocks]),
            np.concatenate([block.value for block in blocks]),
            np.concatenate([block.bound for block in blocks]),
        )

    def matrix(self, variables: int) -> sparse.csr_array:
        """Give A."""
        shape = len(self.bound), variables
        return sparse.csr_array((self.value, (self.row, self.column)), shape=shape)

    def slack(self, x: np.ndarray) -> np.ndarray:
        """Give ``bound - A @ x``."""
        return self.bound - np.bincount(self.row, self.value * x[self.column], len(self.bound))


_NO_ROWS = Rows.ceilings(1.0, np.zeros(0))


@dataclass(frozen=True)
class Program:
    """The points x that meet `blocks` and lie between `lower` and `upper`; weights come first."""

    assets: int
    lower: np.ndarray
    upper: np.ndarray
    blocks: tuple[Rows, ...] = ()

    @property
    def size(self) -> int:
        """The number of variables."""
        return len(self.lower)

    def subject_to(self, *blocks: Rows) -> Self:
        """Add constraints."""
        return replace(self, blocks=self.blocks + blocks)

    def extended(self, floors: np.ndarray) -> Self:
        """Add variables with these lower bounds."""
        upper = np.append(self.upper, np.full(len(floors), np.inf))
        return replace(self, lower=np.append(self.lower, floors), upper=upper)

    def with_distance(self, centre: np.ndarray, prices: np.ndarray, total: int) -> Self:
        """Hold ``prices @ abs(weights - centre)`` below the variable numbered `total`."""
        each, count = np.arange(self.assets), self.assets
        gaps, ones = self.size + each, np.ones(count)
        places = [("nonnegative", count)], np.r_[each, each], np.r_[each, gaps]
        sides = (Rows(*places, np.r_[sign * ones, -ones], sign * centre) for sign in (1, -1))
        summed = np.zeros(self.size + count)
        summed[gaps], summed[total] = prices, -1
        wider = self.extended(np.full(count, -np.inf))
        return wider.subject_to(*sides, Rows.linear("nonnegative", summed, 0.0))

    def rows(self) -> Rows:
        """Give all the constraints, with the bounds last."""
        bounds = Rows.ceilings(-1.0, self.lower), Rows.ceilings(1.0, self.upper)
        return Rows.stack([*self.blocks, *bounds])

    def scaled_freely(self) -> Self:
        """Give the points (k x, k) for k >= 0, over which a ratio is a convex problem."""
        long = self.lower == 0
        rows = replace(self, lower=np.where(long, -np.inf, self.lower)).rows()
        moved = np.flatnonzero(rows.bound)
        cone = Rows(
            rows.cones,
            np.append(rows.row, moved),
            np.append(rows.column, np.full(len(moved), self.size)),
            np.append(rows.value, -rows.bound[moved]),
            np.zeros_like(rows.bound),
        )
        lower = np.append(np.where(long, 0, -np.inf), 0)
        return replace(self, lower=lower, upper=np.full(len(lower), np.inf), blocks=(cone,))

    def unit_objective(
        self, quadratic: np.ndarray | None, linear: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Rescale an objective to unit size, since solvers' tolerances are absolute."""
        quadratic = np.zeros((0, 0)) if quadratic is None else quadratic
        scale, slope = self._scale(np.diag(quadratic)[: self.assets], linear)
        return quadratic / scale, slope / scale

    def _scale(self, variances: np.ndarray, linear: np.ndarray | None) -> tuple[float, np.ndarray]:
        """Give the size of an objective, and its slope in every variable."""
        slope = np.zeros(self.size)
        if linear is not None:
            slope[: len(linear)] = linear
        # The harmonic mean follows the safest assets, as the variance of an optimum does.
        variances = variances[variances > 1e-8 * variances.max(initial=0)]
        typical = 1 / np.mean(1 / variances) if len(variances) else 0.0
        return max(typical, np.abs(slope).max()) or 1.0, slope

    def minimise(
        self,
        quadratic: Covariance | None,
        linear: np.ndarray | None,
        near: np.ndarray | None = None,
    ) -> np.ndarray:
        """Minimise ``x'Qx/2 + q'x``, where Q and q may cover only the leading variables.

        `near` is a guess at the weights, which changes only the time taken.
        """
        if quadratic is not None and (x := self._pivoted(quadratic, linear, near)) is not None:
            return x
        if isinstance(quadratic, FactorCovariance):
            return self._minimise_by_factors(quadratic, linear)
        return self._minimise_from_few(*self.unit_objective(quadratic, linear), near)

    def _minimise_from_few(
        self, quadratic: np.ndarray, linear: np.ndarray, near: np.ndarray | None
    ) -> np.ndarray:
        """Start from the assets held by `near`, and add any whose dual price says it would help.

        A long-only optimum holds few of many assets, and a solve costs the cube of their number.
        When no other would help, the solution is that of the whole problem.
        """
        optional = (self.lower == 0) & (np.arange(self.size) < self.assets)
        if optional.sum() <= 2 * _BATCH:
            return self.minimise_over(np.ones(self.size, dtype=bool), quadratic, linear)
        free = ~optional
        if near is None:
            free[np.flatnonzero(optional)[:_BATCH]] = True
        else:
            free[: self.assets] |= near[: self.assets] > TOLERANCE
        rounds = 0
        while (free & optional).sum() < 0.6 * optional.sum():
            status, x, prices = self._solve(free, quadratic, linear)
            if status not in _SOLVED + _INFEASIBLE:
                break
            wanted = np.flatnonzero(~free & (prices < -1e-10))
            if not len(wanted):
                if status in _SOLVED:
                    return x
                break
            rounds += 1
            if status in _SOLVED and rounds <= _PRUNING_ROUNDS:
                free &= ~optional | (x > TOLERANCE)
            free[wanted[np.argsort(prices[wanted])[: max(_BATCH, (free & optional).sum())]]] = True
        return self.minimise_over(np.ones(self.size, dtype=bool), quadratic, linear)

    def minimise_over(
        self, free: np.ndarray, quadratic: np.ndarray, linear: np.ndarray
    ) -> np.ndarray:
        """Minimise a `unit_objective` with the variables that are not `free` held at zero.

        A vector for `quadratic` is its diagonal.
        """
        status, x, _ = self._solve(free, quadratic, linear)
        # An iterate that has run away shows what the solver could not always prove.
        runaway = status not in _INFEASIBLE and np.abs(x[: self.assets]).max() > _RUNAWAY
        if status in _SOLVED and not runaway:
            return x
        if status in _UNBOUNDED or runaway:
            raise UnboundedError(
                "The objective improves without end as positions grow; "
                "limit them with bounds= or Leverage(...)."
            )
        if status in _INFEASIBLE:
            raise InfeasibleError("No portfolio meets all the constraints.")
        raise InputError(
            f"The solver found no accurate answer ({status}). Loosen constraints that leave "
            "almost no room, and drop assets that are nearly copies of others."
        )

    def _minimise_by_factors(self, cov: FactorCovariance, linear: np.ndarray | None) -> np.ndarray:
        """Make the exposures variables, so that the objective is diagonal and the work linear."""
        scale, slope = self._scale(cov.diagonal(), linear)
        common, size = cov.common / np.sqrt(scale), self.size
        count = common.shape[1]
        links = np.hstack([common.T, np.zeros((count, size - self.assets)), -np.eye(count)])
        program = self.extended(np.full(count, -np.inf))
        program = program.subject_to(Rows.dense("zero", links, np.zeros(count)))
        diagonal = np.r_[cov.specific / scale, np.zeros(size - self.assets), np.ones(count)]
        everything, slope = np.ones(program.size, dtype=bool), np.r_[slope / scale, np.zeros(count)]
        return program.minimise_over(everything, diagonal, slope)[:size]

    def _pivoted(
        self, quadratic: Covariance, linear: np.ndarray | None, near: np.ndarray | None
    ) -> np.ndarray | None:
        if len(quadratic) < self.size:
            return None
        rows = Rows.stack([*self.blocks, _NO_ROWS])
        kinds = [kind for kind, size in rows.cones for _ in range(size)]
        if len(kinds) > _MOST_PIVOTED_ROWS or set(kinds) - {"zero", "nonnegative"}:
            return None
        matrix = np.zeros((len(kinds), self.size))
        np.add.at(matrix, (rows.row, rows.column), rows.value)
        sums = pivoting.Sums(matrix, rows.bound, np.array([k == "zero" for k in kinds], dtype=bool))
        scale, slope = self._scale(quadratic.diagonal(), linear)
        unit = quadratic * (1 / scale)
        return pivoting.solve(unit, slope / scale, sums, self.lower, self.upper, near)

    def _solve(
        self, free: np.ndarray, quadratic: np.ndarray, linear: np.ndarray
    ) -> tuple[str, np.ndarray, np.ndarray]:
        """Give the status, the solution, and what a unit more of each variable would cost."""
        lower, upper = np.where(free, self.lower, -np.inf), np.where(free, self.upper, np.inf)
        rows = replace(self, lower=lower, upper=upper).rows()
        place, count, kept = np.cumsum(free) - 1, int(free.sum()), free[rows.column]
        entries = rows.row[kept], place[rows.column[kept]], rows.value[kept]
        curved = free[: len(quadratic)]
        diagonal = quadratic.ndim == 1
        problem = (
            _by_column(*_upper_entries(quadratic, curved), (count, count)),
            linear[free],
            _by_column(*entries, (len(rows.bound), count)),
            rows.bound,
            [_CONES[kind](size) for kind, size in rows.cones],
        )
        for attempt in _ATTEMPTS:
            settings = clarabel.DefaultSettings()
            dense = free[: self.assets].sum() > 80 and not diagonal
            settings.direct_solve_method = "faer" if dense else "qdldl"
            for name, value in (_SETTINGS | attempt).items():
                setattr(settings, name, value)
            solution = clarabel.DefaultSolver(*problem, settings).solve()
            status, x = str(solution.status), np.zeros(self.size)
            x[free] = solution.x
            if status in _SOLVED:
                miss = np.abs(rows.slack(x) - solution.s).max(initial=0)
                status = status if miss <= TOLERANCE * max(1, np.abs(x).max()) else "Inaccurate"
            if status in _SOLVED + _INFEASIBLE + _UNBOUNDED:
                break
        # For an infeasible problem the duals are its proof, and price the way out of it.
        prices = np.bincount(rows.column, rows.value * np.array(solution.z)[rows.row], self.size)
        if status in _SOLVED:
            prices = prices + linear
            leading = x[: len(quadratic)]
            prices[: len(quadratic)] += quadratic * leading if diagonal else quadratic @ leading
        return status, x, prices


def _upper_entries(
    quadratic: np.ndarray, kept: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    if quadratic.ndim == 1:
        each = np.arange(kept.sum())
        return each, each, quadratic[kept]
    triangle = np.triu(quadratic[kept][:, kept])
    row, column = np.nonzero(triangle)
    return row, column, triangle[row, column]


def _by_column(
    row: np.ndarray, column: np.ndarray, value: np.ndarray, shape: tuple[int, int]
) -> sparse.csc_array:
    order = np.lexsort((row, column))
    starts = np.searchsorted(column[order], np.arange(shape[1] + 1))
    return sparse.csc_array((value[order], row[order], starts), shape=shape)
