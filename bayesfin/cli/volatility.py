"""What `risk` and `backtest` share: from options to a series or a book, and its model."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace
from typing import Any

import pandas as pd

import bayesfin as bf
from bayesfin.cli.book_file import read_weights
from bayesfin.cli.source import Source
from bayesfin.errors import InputError, report
from bayesfin.labels import listing
from bayesfin.models.garch.factory import DEFAULT_ERRORS, DEFAULT_VARIANCE

_OWN_FACTORIES = ("switching_garch", "stochastic_volatility")
_CORRELATIONS = {"dcc": "dynamic", "constant": "constant"}
_JOINS = {"dcc": "DCC", "constant": "constant correlations", "copula": "a t copula"}
_MOST_QUICK_ASSETS = 12  # DCC's fit takes a minute or two


@dataclass(frozen=True)
class Plan:
    """Returns, any holdings, and a factory that needs only returns: under a copula, one asset's."""

    returns: pd.DataFrame
    held: pd.Series | None
    dependence: str | None
    factory: Callable[..., Any]
    description: str


def bundled(given: SimpleNamespace) -> Source:
    """Give the S&P 500 and, for a book, the NASDAQ and oil."""
    table = bf.datasets.sp500().to_frame()
    if given.weights:
        table = table.join(bf.datasets.nasdaq()).join(bf.datasets.oil())
    return Source(table, {})


def plan(given: SimpleNamespace, data: Source) -> Plan:
    """Check a command's options, before anything is fitted."""
    columns, held = data.chosen(given.columns), None
    if given.weights:
        held = read_weights(list(given.weights), columns, given.decimal, given.encoding)
        columns = held.index
    elif given.dependence:
        raise InputError("--dependence is for a book; pass --weights too.")
    elif len(columns) != 1:
        quotes = "" if given.prices else ", or pass --prices if they are one asset's quotes"
        raise InputError(
            f"Value at risk is of one series or a book; choose one of {listing(columns)} with "
            f"--column, or give --weights{quotes}."
        )
    model = given.model or DEFAULT_VARIANCE
    dependence = _dependence(given.dependence, len(columns))
    symmetric = model in _OWN_FACTORIES or dependence in _CORRELATIONS
    errors = given.errors or ("t" if symmetric else DEFAULT_ERRORS)
    factory = partial(_factory(model, errors, dependence, given.leverage), **data.reading)
    description = f"{model}{' with leverage and' if given.leverage else ' with'} {errors} errors"
    description += f", joined by {_JOINS[dependence]}" if dependence else ""
    return Plan(data.returns(columns), held, dependence, factory, description)


def _dependence(asked: str | None, holdings: int) -> str | None:
    if holdings == 1:
        if asked:
            raise InputError("--dependence has no effect on a single holding; leave it out.")
        return None
    if holdings > _MOST_QUICK_ASSETS and asked in _CORRELATIONS:
        report("Joint GARCH of this many assets takes minutes for each fit.")
    return asked or ("dcc" if holdings <= _MOST_QUICK_ASSETS else "copula")


def _factory(model: str, errors: str, dependence: str | None, leverage: bool) -> Callable[..., Any]:
    if leverage and model != "stochastic_volatility":
        raise InputError("--leverage is for stochastic_volatility; a GARCH has it as --model gjr.")
    if dependence in _CORRELATIONS:
        if model not in ("garch", "gjr") or errors not in ("t", "normal"):
            raise InputError(
                f"--dependence {dependence} takes --model garch or gjr, and --errors t or normal; "
                "for others pass --dependence copula to bayesfin risk."
            )
        correlation = _CORRELATIONS[dependence]
        return partial(bf.models.dcc_garch, variance=model, correlation=correlation, errors=errors)
    if model in _OWN_FACTORIES:
        variant = {"leverage": True} if leverage else {}
        return partial(getattr(bf.models, model), errors=errors, **variant)
    return partial(bf.models.garch, variance=model, errors=errors)
