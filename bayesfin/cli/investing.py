"""What `allocate` and `backtest` share: from options to a model and an optimiser."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace
from typing import Any

import pandas as pd

import bayesfin as bf
from bayesfin.cli.mandate_file import MandateFile, read_mandate
from bayesfin.cli.source import Source
from bayesfin.data.returns import check_returns

_BUNDLED_FACTORS = {"capm": ["Mkt-RF"], "apt": ["Mkt-RF", "SMB", "HML"]}
_RISK_AVERSION = 3.0


@dataclass(frozen=True)
class Plan:
    """Returns, a factory that needs only returns, and an optimiser that needs only `terms`."""

    returns: pd.DataFrame
    model: str
    factory: Callable[..., Any]
    objective: str
    optimiser: Callable[..., Any]
    terms: dict[str, Any]


def bundled(given: SimpleNamespace) -> Source:
    """Give 12 US industries, with the bill's return and the factors that the model needs."""
    known = bf.datasets.factors()
    table = bf.datasets.industries().join(known[known.columns.intersection(_factor_names(given))])
    return Source(table, {"risk_free": known["RF"]})


def plan(given: SimpleNamespace, data: Source) -> Plan:
    """Check a command's options, before anything is fitted."""
    names, factors = _factor_names(given), None
    if names:
        factors = data.returns(data.chosen(names, "--factor"))
        if given.prices:  # their returns are total
            factors = check_returns(factors, "--factor", **data.reading).table
    returns = data.returns(data.chosen(given.columns).difference(names, sort=False))
    assets = [*returns.columns, *names]
    terms = read_mandate(given.mandate, assets) if given.mandate else MandateFile({}, {})
    model = given.model or ("black_litterman" if terms.model else "mean_covariance")
    excess = "risk_free" in data.reading
    objective, optimiser = _optimiser(given.objective, given.risk_aversion, given.target, excess)
    factory = _factory(model, data.reading, factors, given.mispricing_sd, terms.model)
    return Plan(returns, model, factory, objective, optimiser, terms.portfolio)


def _factor_names(given: SimpleNamespace) -> list[str]:
    return list(given.factors or ([] if given.files else _BUNDLED_FACTORS.get(given.model, [])))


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
    factors: pd.DataFrame | None,
    mispricing_sd: float | None,
    market: dict[str, Any],
) -> Callable[..., Any]:
    pricing = model in _BUNDLED_FACTORS
    if bool(market) != (model == "black_litterman"):
        raise bf.InputError(
            "--model black_litterman goes with a --mandate that has market_weights."
        )
    if pricing != (factors is not None) or (mispricing_sd is not None and not pricing):
        raise bf.InputError(
            "--model capm and apt need --factor; it and --mispricing-sd serve no other."
        )
    if model != "mean_covariance" and "risk_free" not in reading:
        raise bf.InputError(f"{model} needs --risk-free; give 0 if the returns are excess already.")
    belief = {} if mispricing_sd is None else {"mispricing_sd": mispricing_sd}
    tables = [factors] if pricing else []

    def build(returns: pd.DataFrame) -> Any:
        terms = market | belief | reading
        if market:  # in a backtest, an asset may not trade yet
            terms["market_weights"] = {x: market["market_weights"][x] for x in returns}
        return getattr(bf.models, model)(returns, *tables, **terms)

    return build
