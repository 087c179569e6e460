"""What --weights gives: a word, pairs such as A=0.6,B=0.4, or a file of names and amounts."""

import os
from pathlib import Path

import pandas as pd

from bayesfin.data.reading.holdings import read_amounts, read_holdings
from bayesfin.errors import InputError
from bayesfin.labels import listing, require_names


def read_weights(
    given: list[str], assets: pd.Index, decimal: str | None, encoding: str | None
) -> pd.Series:
    """Give the amount of each asset that is held, in the order of `assets`."""
    if given == ["equal"]:
        return pd.Series(1 / len(assets), assets)
    is_file = names_a_file(given)
    if not is_file and len(given) == 1 and "=" not in given[0]:
        raise InputError(
            f"--weights {given[0]!r} is no file; give one, or 'equal', or names and amounts as in "
            "A=0.6,B=0.4."
        )
    what = f"--weights {given[0]}" if is_file else "--weights"
    try:
        held = (
            read_holdings(Path(given[0]), set(assets), decimal, encoding)
            if is_file
            else _typed(given)
        )
    except InputError as error:
        raise InputError(f"{what}: {error}") from None
    if len(repeated := held.index[held.index.duplicated()].unique()):
        raise InputError(f"{what} repeats the name {listing(repeated)}; add up its amounts.")
    require_names(held.index, assets, what, complete=False)
    held = held.reindex(assets, fill_value=0.0)
    if not held.any():
        raise InputError(f"{what} holds nothing; give an amount that is not zero.")
    return held[held != 0]


def names_a_file(given: list[str]) -> bool:
    """Tell whether --weights gives a file."""
    # Unlike `Path.exists`, this takes a list of pairs that is too long for a file's name.
    exists = len(given) == 1 and os.access(os.path.expanduser(given[0]), os.F_OK)  # noqa: PTH111
    return exists and given != ["equal"]


def _typed(given: list[str]) -> pd.Series:
    """A single pair is taken whole, so that a name may hold a comma."""
    pairs = [x for text in given for x in (text.split(",") if text.count("=") > 1 else [text])]
    if wrong := [pair for pair in pairs if "=" not in pair]:
        raise InputError(
            f"{listing(wrong)} is not NAME=AMOUNT; write them as in A=0.6,B=0.4, with a decimal "
            "point and no thousands marks."
        )
    if wrong := [pair for pair in pairs if "," in pair.rpartition("=")[2]]:
        raise InputError(f"{listing(wrong)} has a comma in its amount; write it as 1000.5.")
    names, cells = zip(*(map(str.strip, pair.rsplit("=", 1)) for pair in pairs), strict=True)
    return read_amounts(pd.Series(cells, [1] * len(cells)), "", ".").set_axis(names)
