"""What `allocate` and `backtest` share: from options to a model and an optimiser."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace
from typing import Any

import bayesfin as bf
from bayesfin.cli import source
from bayesfin.cli.mandate_file import MandateFile, read_mandate

_BUNDLED_FACTORS = {"capm": ["Mkt-RF"], "apt": ["Mkt-RF", "SMB", "HML"]}
_RISK_AVERSION = 3.0


@dataclass(frozen=True)
class Plan:
    """The data, a factory that needs only returns, and an optimiser that needs only `terms`."""

    data: source.Source
    model: str
    factory: Callable[..., Any]
    objective: str
    optimiser: Callable[..., Any]
    terms: dict[str, Any]


def plan(given: SimpleNamespace) -> Plan:
    """Read the data and check a command's options, before anything is fitted."""
    factors = list(given.factors or ([] if given.files else _BUNDLED_FACTORS.get(given.model, [])))
    factor_returns, data = source.load(given, _bundled(factors)).take(factors, "--factor")
    data = data.only(list(given.columns or []))
    if given.prices and factors:
        factor_returns = source.excess(factor_returns, data.reading)
    assets = [*data.table.columns, *factor_returns.columns]
    terms = read_mandate(given.mandate, assets) if given.mandate else MandateFile({}, {})
    model = given.model or ("black_litterman" if terms.model else "mean_covariance")
    excess = "risk_free" in data.reading
    objective, optimiser = _optimiser(given.objective, given.risk_aversion, given.target, excess)
    factory = _factory(model, data.reading, factor_returns, given.mispricing_sd, terms.model)
    return Plan(data, model, factory, objective, optimiser, terms.portfolio)


def _bundled(factors: list[str]) -> source.Source:
    known = bf.datasets.factors()
    table = bf.datasets.industries().join(known[known.columns.intersection(factors)])
    return source.Source(table, {"risk_free": known["RF"]})


def _optimiser(
    objective: str | None, risk_aversion: float | None, target: float | None, excess: bool
) -> tuple[str, Callable[..., Any]]:
    objective = objective or ("max_sharpe" if excess and risk_aversion is None else "max_utility")
    if objective == "max_sharpe" and not excess:
        raise bf.InputError(
            "max_sharpe needs --risk-free; give 0 if the returns are excess already."
        )
    if risk_aversion is not None and objective != "max_utility":
        raise bf.InputError(f"--risk-aversion has no effect with {objective}; leave it out.")
    if (target is not None) != objective.startswith("target"):
        raise bf.InputError("--target goes with --objective target_return or target_risk.")
    bound = {} if target is None else {"target": target}
    if objective == "max_utility":
        bound = {"risk_aversion": _RISK_AVERSION if risk_aversion is None else risk_aversion}
    return objective, partial(getattr(bf.portfolio, objective), **bound)


def _factory(
    model: str,
    reading: dict[str, Any],
    factors: Any,
    mispricing_sd: float | None,
    market: dict[str, Any],
) -> Callable[..., Any]:
    pricing = model in _BUNDLED_FACTORS
    if bool(market) != (model == "black_litterman"):
        raise bf.InputError(
            "--model black_litterman goes with a --mandate that has market_weights."
        )
    if pricing != bool(factors.shape[1]) or (mispricing_sd is not None and not pricing):
        raise bf.InputError(
            "--model capm and apt need --factor; it and --mispricing-sd serve no other."
        )
    if model != "mean_covariance" and "risk_free" not in reading:
        raise bf.InputError(f"{model} needs --risk-free; give 0 if the returns are excess already.")
    belief = {} if mispricing_sd is None else {"mispricing_sd": mispricing_sd}
    tables = [factors] if pricing else []
    return lambda returns: getattr(bf.models, model)(
        returns, *tables, **market, **belief, **reading
    )
