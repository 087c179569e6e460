"""A cap on the number of holdings: SCIP chooses the assets, and Clarabel weighs them."""

from typing import Any

import numpy as np

from bayesfin.errors import InputError
from bayesfin.portfolio.constraints import MaxHoldings
from bayesfin.portfolio.program import TOLERANCE, InfeasibleError, Program, UnboundedError

# SCIP's tolerances are absolute, at 1e-6, and a diversified variance is well under the average.
_MAGNIFICATION = 1000.0
_GAP = 1e-5


def minimise(
    program: Program, quadratic: np.ndarray | None, linear: np.ndarray | None, cap: MaxHoldings
) -> np.ndarray:
    """Minimise as `Program.minimise` does, holding no more assets than the cap."""
    scip = _scip()
    quadratic, linear = program.unit_objective(quadratic, linear)
    free = np.ones(program.size, dtype=bool)
    try:
        held = np.abs(program.minimise(quadratic, linear)[: program.assets]) > TOLERANCE
    except UnboundedError:
        if cap.count > 1:
            raise
        held = free[: program.assets]
    if held.sum() > cap.count:
        model, x, chosen = _model(program, cap)
        model.addCons(scip.quicksum(chosen) <= cap.count)
        objective = _sum(_MAGNIFICATION * linear, x)
        if quadratic.any():
            objective += _squares(model, quadratic * _MAGNIFICATION / 2, x, chosen)
        held = _search(model, objective, chosen, cap)
    free[: program.assets] = held
    return program.minimise_over(free, quadratic, linear)


def fewest(program: Program, cap: MaxHoldings) -> int:
    """Count the holdings that the other constraints need."""
    model, _, chosen = _model(program, cap)
    return int(_search(model, _scip().quicksum(chosen), chosen, cap).sum())


def _scip() -> Any:
    try:
        import pyscipopt
    except ImportError:
        raise InputError(
            "MaxHoldings needs the SCIP solver; install it with: pip install 'bayesfin[scip]'"
        ) from None
    return pyscipopt


def _sum(coefficients: np.ndarray, variables: list) -> Any:
    terms = zip(coefficients.tolist(), variables, strict=False)
    return _scip().quicksum(value * variable for value, variable in terms if value)


def _model(program: Program, cap: MaxHoldings) -> tuple[Any, list, list]:
    """State the feasible set in SCIP, with a switch for each asset."""
    scip = _scip()
    model = scip.Model()
    model.hideOutput()
    model.setParams({"limits/time": cap.seconds, "limits/gap": _GAP, "nlp/disable": True})
    x = [model.addVar(lb=None) for _ in range(program.size)]
    rows = program.rows()
    matrix = rows.matrix(program.size)
    slacks = (
        bound - _sum(matrix.data[a:b], [x[column] for column in matrix.indices[a:b]])
        for bound, a, b in zip(rows.bound.tolist(), matrix.indptr, matrix.indptr[1:], strict=False)
    )
    for kind, size in rows.cones:
        if kind == "exponential":
            raise InputError("MaxHoldings does not combine with exponential or log constraints.")
        if kind == "norm":
            terms = [model.addVar(lb=None if index else 0) for index in range(size)]
            for term in terms:
                model.addCons(term == 100 * next(slacks))
            model.addCons(scip.quicksum(term * term for term in terms[1:]) <= terms[0] * terms[0])
        else:
            for _ in range(size):
                model.addCons(next(slacks) == 0 if kind == "zero" else next(slacks) >= 0)
    chosen = [model.addVar(vtype="B") for _ in range(program.assets)]
    for weight, switch, low, high in zip(x, chosen, program.lower, program.upper, strict=False):
        for sign, limit in ((1, high), (-1, -low)):
            if np.isfinite(limit):
                model.addCons(sign * weight <= float(limit) * switch)
            else:
                model.addConsIndicator(sign * weight <= 0, switch, activeone=False)
    return model, x, chosen


def _squares(model: Any, quadratic: np.ndarray, x: list, chosen: list) -> Any:
    """Give an expression that is at least x'Qx, in a form that prunes the search well.

    Each asset's own risk is charged as w^2 / switch (the perspective), so that a switch which is
    only partly on pays for it. The shared risk is a sum of small squares.
    """
    own = np.zeros(len(quadratic))
    if np.linalg.matrix_rank(quadratic, hermitian=True) == len(quadratic):
        own = 1 / np.diag(np.linalg.inv(quadratic))
        own *= 0.99 * np.linalg.eigvalsh(quadratic / np.sqrt(np.outer(own, own)))[0]
    squares = []
    for variance, weight, switch in zip(own.tolist(), x, chosen, strict=False):
        if variance > 0:
            squares.append(model.addVar())
            model.addCons(variance * weight * weight <= squares[-1] * switch)
    values, vectors = np.linalg.eigh(quadratic - np.diag(own))
    for row in (vectors * np.sqrt(values.clip(0))).T[values > 1e-12 * values[-1]]:
        term = model.addVar(lb=None)
        squares.append(model.addVar())
        model.addCons(term == _sum(row, x))
        model.addCons(term * term <= squares[-1])
    return _scip().quicksum(squares)


def _search(model: Any, objective: Any, chosen: list, cap: MaxHoldings) -> np.ndarray:
    model.setObjective(objective)
    model.optimize()
    status = model.getStatus()
    if status == "userinterrupt":
        raise KeyboardInterrupt
    if status == "infeasible":
        raise InfeasibleError(f"No portfolio of {cap.count} holdings meets all the constraints.")
    if status not in ("optimal", "gaplimit"):
        raise InputError(
            f"MaxHoldings({cap.count}) has no proven answer within {cap.seconds:g} seconds "
            f"({status}); raise its seconds=, tighten the bounds, or start from fewer assets."
        )
    return np.array([model.getVal(switch) > 0.5 for switch in chosen])
