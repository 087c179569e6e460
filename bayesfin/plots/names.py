"""Users' names, as labels that stay text, leave room for the picture and can be told apart."""

from collections.abc import Iterable

from bayesfin.display import printable

_LONGEST = 32
_END = 10  # characters


def text(label: object) -> str:
    """Keep a name as text: Matplotlib reads dollar signs as a formula."""
    return printable(label).replace("$", r"\$")


def shortened(name: object) -> str:
    """Take the middle out of a long name."""
    whole = str(name)
    return whole if len(whole) <= _LONGEST else f"{whole[: _LONGEST - _END - 1]}…{whole[-_END:]}"


def labels(names: Iterable[object]) -> list[str]:
    """Shorten names; where two would then read the same, keep the part in which they differ."""
    wholes = [*map(str, names)]
    cuts = [*map(shortened, wholes)]
    found = []
    for whole, cut in zip(wholes, cuts, strict=True):
        alike = [other for other, its in zip(wholes, cuts, strict=True) if its == cut]
        if shared := max((_agreeing(whole, x) for x in alike if x != whole), default=0):
            start = max(whole.rfind(" ", 0, shared) + 1, shared - _END)
            cut = f"{whole[:_END]}…{whole[start : start + _LONGEST - _END - 2]}…"
        found.append(text(cut))
    return found


def _agreeing(one: str, other: str) -> int:
    """Count the characters before the first difference."""
    return next(i for i in range(len(one) + 1) if one[i : i + 1] != other[i : i + 1])


def entries(names: Iterable[object]) -> list[str]:
    """Give labels for a legend, which would leave out one that starts with an underscore."""
    return [f" {label}" for label in labels(names)]


def titled(what: str, asset: object) -> str:
    """Name the asset in a title, unless it has only a default name."""
    return what if str(asset) in ("0", "returns") else f"{what} of {shortened(asset)}"
