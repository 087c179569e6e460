"""A TOML file of views, market weights and limits, as docs/mandate-file.md describes it."""

import os
import tomllib
import unicodedata
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from math import isnan
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from bayesfin import portfolio
from bayesfin.errors import InputError
from bayesfin.labels import listing, require_count, require_names
from bayesfin.predictive import View

_MOST_BYTES = 20_000_000
_MODEL_NUMBERS = ("tau", "risk_aversion", "market_premium")
_VIEW_NUMBERS = ("value", "sd", "confidence", "prob")
_CAPS = {
    "turnover": portfolio.Turnover,
    "tracking_error": portfolio.TrackingError,
    "leverage": portfolio.Leverage,
}
_LIMITS = ("bounds", "asset_bounds", "groups", *_CAPS, "holdings", "current", "cost", "benchmark")


class MandateFile(NamedTuple):
    """Keywords for `black_litterman`, none without market weights, and for an optimiser."""

    model: dict[str, Any]
    portfolio: dict[str, Any]


def read_mandate(path: str | os.PathLike[str], assets: Iterable[Hashable]) -> MandateFile:
    """Read a mandate file, and check its names against the assets.

    Parameters
    ----------
    path : str or Path
    assets : list of names
        The columns of the returns.

    Returns
    -------
    MandateFile

    Examples
    --------
    >>> _ = Path("mandate.toml").write_text('market_weights = {gold = 1, oil = 3}')
    >>> read_mandate("mandate.toml", ["gold", "oil"]).model
    {'market_weights': {'gold': 1.0, 'oil': 3.0}}
    """
    path, names = Path(path).expanduser(), {str(asset): asset for asset in assets}
    with _within(str(path)):
        document = _table(_parsed(path), ["market_weights", *_MODEL_NUMBERS, "views", "limits"])
        model = _model(document, names)
        with _within("limits"):
            limits = _table(document.get("limits", {}), _LIMITS)
            return MandateFile(model, _terms(limits, names, model.get("market_weights")))


def _parsed(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            content = file.read(_MOST_BYTES + 1)
    except OSError as error:
        raise InputError(f"can't be read: {error.strerror}.") from None
    if len(content) > _MOST_BYTES:
        raise InputError(f"is past the limit of {_MOST_BYTES // 10**6} MB; is it a mandate file?")
    try:
        return tomllib.loads(unicodedata.normalize("NFC", content.decode("utf-8-sig")))
    except UnicodeDecodeError:
        raise InputError("is not UTF-8 text, as TOML must be; save it as UTF-8.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"is not valid TOML: {error}. Write numbers like 0.05, with no percent sign, and put "
            'text and names with spaces in "quotes".'
        ) from None


def _model(document: dict[str, Any], names: dict[str, Hashable]) -> dict[str, Any]:
    if "market_weights" not in document:
        if idle := [key for key in document if key != "limits"]:
            raise InputError(
                f'{listing(idle)} needs market_weights: a table by name, or "equal", above any '
                "[section]."
            )
        return {}
    model = _read(
        document,
        market_weights=lambda value: _weights(value, names, {}, complete=True),
        tau=_number,
        risk_aversion=lambda value: value if value == "implied" else _number(value),
        market_premium=_number,
        views=lambda value: _each(value, _view, names),
    )
    if "market_premium" in model and model.setdefault("risk_aversion", "implied") != "implied":
        raise InputError("market_premium sets the risk aversion; leave out one of the two.")
    return model


def _view(entry: Any, names: dict[str, Hashable]) -> View:
    table = _table(entry, ["assets", *_VIEW_NUMBERS, "interval"], required=["assets", "value"])
    numbers = dict.fromkeys(_VIEW_NUMBERS, _number)
    return View(**_read(table, assets=lambda x: _members(x, names), interval=_pair, **numbers))


def _group(entry: Any, names: dict[str, Hashable]) -> portfolio.GroupLimit:
    table = _table(entry, ["assets", "lower", "upper", "name"], required=["assets"])
    return portfolio.GroupLimit(
        **_read(
            table, assets=lambda x: _members(x, names), lower=_number, upper=_number, name=_text
        )
    )


def _terms(
    limits: dict[str, Any], names: dict[str, Hashable], market: dict[Hashable, float] | None
) -> dict[str, Any]:
    total = sum(market.values()) if market else 0
    words = {"market": {k: v / total for k, v in market.items()}} if market and total > 0 else {}
    terms = _read(
        limits,
        bounds=_pair,
        asset_bounds=lambda value: _by_name(value, names, _pair),
        current=lambda x: _weights(x, names, words | {"cash": dict.fromkeys(names.values(), 0.0)}),
        benchmark=lambda value: _weights(value, names, words),
        cost=lambda x: (
            _by_name(x, names, _number, complete=True) if isinstance(x, dict) else _number(x)
        ),
    )
    if "asset_bounds" in terms:
        usual = dict.fromkeys(names.values(), terms.get("bounds", (0.0, 1.0)))
        terms["bounds"] = usual | terms.pop("asset_bounds")
    for key, needed in (
        ("turnover", "current"),
        ("cost", "current"),
        ("tracking_error", "benchmark"),
    ):
        if key in limits and needed not in limits:
            raise InputError(f"{key} needs {needed}, the weights that it is measured from.")
    parts = _read(
        limits,
        groups=lambda value: _each(value, _group, names),
        holdings=_holdings,
        **{key: lambda value, cap=cap: cap(_number(value)) for key, cap in _CAPS.items()},
    )
    constraints = [*parts.pop("groups", []), *parts.values()]
    return terms | ({"constraints": constraints} if constraints else {})


@contextmanager
def _within(place: str) -> Iterator[None]:
    """Begin any message with where in the file its cause is."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


def _read(table: dict[str, Any], /, **readers: Callable[..., Any]) -> dict[str, Any]:
    """Read those of a table's keys that have a reader."""
    values = {}
    for key in filter(readers.__contains__, table):
        with _within(key):
            values[key] = readers[key](table[key])
    return values


def _table(value: Any, keys: Iterable[str], required: Iterable[str] = ()) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise InputError(f"must be a table with keys among {listing(keys)}, not {value!r}.")
    if unknown := [key for key in value if key not in keys]:
        raise InputError(
            f"unknown key {listing(unknown)}; known here are {listing(keys)}. A key belongs to the "
            "last [section] above it."
        )
    if missing := [key for key in required if key not in value]:
        raise InputError(f"{listing(missing)} is missing.")
    return value


def _each(entries: Any, read: Callable[..., Any], names: dict[str, Hashable]) -> list[Any]:
    if not isinstance(entries, list):
        raise InputError("must be a list of tables; head each with [[double brackets]].")
    results = []
    for position, entry in enumerate(entries, 1):
        with _within(f"entry {position}"):
            results.append(read(entry, names))
    return results


def _by_name(
    value: Any, names: dict[str, Hashable], read: Callable[[Any], Any], *, complete: bool = False
) -> dict[Hashable, Any]:
    if not isinstance(value, dict):
        raise InputError(f"must be a table by asset name, not {value!r}.")
    for key, inner in value.items():
        if isinstance(inner, dict) and inner and (dotted := f"{key}.{next(iter(inner))}") in names:
            raise InputError(f'a name with a dot needs quotes; write "{dotted}".')
    require_names(pd.Index(list(value)), pd.Index(list(names)), "the table", complete=complete)
    return {names[key]: x for key, x in _read(value, **dict.fromkeys(value, read)).items()}


def _weights(
    value: Any, names: dict[str, Hashable], words: dict[str, Any], *, complete: bool = False
) -> dict[Hashable, float]:
    """Read a table by name, in which an asset left out has 0, or a word that stands for one."""
    words = {"equal": dict.fromkeys(names.values(), 1 / len(names))} | words
    if isinstance(value, dict):
        given = _by_name(value, names, _number, complete=complete)
        return dict.fromkeys(names.values(), 0.0) | given
    if not isinstance(value, str) or value not in words:
        raise InputError(
            f"must be a table by asset name or one of {listing(words)}, not {value!r}."
        )
    return words[value]


def _members(value: Any, names: dict[str, Hashable]) -> list[Hashable] | dict[Hashable, float]:
    if isinstance(value, dict):
        return _by_name(value, names, _number)
    listed = [
        str(x) if type(x) is int else _text(x)
        for x in (value if isinstance(value, list) else [value])
    ]
    require_names(pd.Index(listed), pd.Index(list(names)), "the list", complete=False)
    return [names[name] for name in listed]


def _holdings(value: Any) -> portfolio.MaxHoldings:
    require_count(value, "it")
    return portfolio.MaxHoldings(value)


def _pair(value: Any) -> tuple[float, float]:
    if not isinstance(value, list) or len(value) != 2:
        raise InputError(f"must be a pair [lower, upper], not {value!r}.")
    return _number(value[0]), _number(value[1])


def _number(value: Any) -> float:
    # TOML's integers have 64 bits, though tomllib reads longer ones.
    if (type(value) is int and abs(value) < 2**63) or (type(value) is float and not isnan(value)):
        return float(value)
    raise InputError(f"must be a number with no quotes, like 0.05 for 5%, not {value!r}.")


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise InputError(f'must be text in "quotes", not {value!r}.')
    return value
