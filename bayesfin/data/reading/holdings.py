"""A file of holdings: a name and an amount on each row, among whatever else a broker adds."""

import re
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bayesfin.data.prices import plain
from bayesfin.data.reading.cells import Column, Grid, matches, tidy_name, whole
from bayesfin.data.reading.dates import ANY_DATE
from bayesfin.data.reading.files import contents, read_grids
from bayesfin.data.reading.numbers import CURRENCY, are_numbers, decimal_marks, read_numbers
from bayesfin.errors import InputError, report
from bayesfin.labels import listing

MOST_CELLS = 2_000_000
# Headings, as `_word` spells them. Of several columns of numbers, the earliest kind here is used.
_AMOUNTS = [
    r"(current|market|mkt|position|total|net)*(value|val|exposure)|mv|(markt|kurs)?wert|valeur",
    r"(current|portfolio)*(weights?|weighting|allocation|gewicht(ung)?|poids|peso)"
    r"|(percent|pct)?of(total|net)?(portfolio|account|acct|assets|nav|total)",
    r"amount|total|notional|betrag|montant|importe",
]
_QUANTITY, _PRICE = r"\w*(quantity|qty|shares|units|stuck|anzahl)\w*", r"\w*(price|cost)\w*|kurs"
_NO_AMOUNT = f"{_QUANTITY}|{_PRICE}"
_NO_HOLDING = (
    r"(?i)\W*((grand|account|portfolio|sub)\W?)?(total[se]?|sum(me)?|gesamt(summe)?|cash( .*)?)\W*"
)
# Funds give cash a ticker of its own, and say what it is under such a heading or in its name.
_CLASS = (
    r"(asset|security|instrument|investment|holding)(class|type|category)|class|sector|category"
)
_CASH_CLASS = r"(?i)\W*(cash|money market|liquidit|geldmarkt|currency\W*$)"
_CASH_NAME = rf"(?i)({CURRENCY})[ _-]cash|cash[ _-]({CURRENCY})|u\.?s\.? dollars?|.*money market.*"
_MAYBE_TOTAL = r"(?i)^$|^(sub)?total\b|total\W*$"
_MOST_FRACTIONS = 10


def read_holdings(
    path: Path, known: set[str], decimal: str | None, encoding: str | None
) -> pd.Series:
    """Give each holding's amount. Of the rows with one, only totals and cash may be unknown."""
    grids = read_grids(contents(path), encoding, partial(_are_known, known))
    # A sheet of prices has each name once, so a sheet with two in a column comes before it.
    grid = max(grids, key=lambda grid: min(2, _known_counts(grid, known).max(initial=0)))
    if not (counts := _known_counts(grid, known)).any():
        raise InputError(
            f"no row has an amount and one of the data's names: {listing(sorted(known))}."
        )
    cells = grid.cells.to_pandas().fillna("").map(tidy_name).set_axis(grid.lines)
    names = cells.pop(str(counts.argmax()))
    numeric = cells.apply(lambda column: are_numbers(pa.array(column, pa.string())))
    held = names.isin(known)
    header, line = _header(cells[~held.cummax() & ~numeric.any(axis=1)])
    # A row may be a holding if it has a number, or a name and an amount that is not a date.
    place = _amount_column(header, numeric[held].any(), names[held])
    dated = matches(pa.array(cells[place], pa.string()), ANY_DATE)
    spelled = (names != "") & (cells[place] != "") & (cells[place] != header[place]) & ~dated
    rows = (cells.index > line) & (held | numeric.any(axis=1) | spelled)
    cells, numeric, names = cells[rows], numeric[rows], names[rows]
    _require_aligned(cells[held[rows]], header)

    # A total or cash may have its word in another column than the names.
    labels = names.where(
        names != "", cells.where(~numeric & (cells != "")).bfill(axis=1).iloc[:, 0]
    )
    labels = labels.fillna("")
    idle = ~names.isin(known) & labels.map(lambda x: bool(re.fullmatch(_NO_HOLDING, x)))
    cash = _cash_rows(cells.assign(name=names), header)
    names = names.mask(cash & names.str.fullmatch(CURRENCY), "")  # USD is also a fund's ticker
    idle |= cash & ~names.isin(known)
    kept = ~idle | numeric[place]
    mark = _decimal_mark(cells.where(numeric).stack().dropna(), cells[place], decimal)
    amounts = read_amounts(cells[place][kept], header[place], mark)
    idle = idle[kept] | _sums(amounts, labels[kept], known)
    if (unknown := ~idle & ~names[kept].isin(known) & (amounts != 0)).any():
        raise InputError(
            f"line {unknown.idxmax()} has the unknown name {listing(labels[kept][unknown])}; add "
            f"its data, or delete the line. Known are {listing(sorted(known))}."
        )
    amounts = amounts[names[kept].isin(known)]
    _require_plain(cells.loc[amounts.index], header, place, amounts)
    if numeric.any().sum() > 1 or len(grids) > 1:
        sheet = f" of the sheet {grid.title!r}" * (len(grids) > 1)
        report(f"Using the amounts under {header[place]!r}{sheet}.")
    if idle.any():
        report(f"Left out as totals or cash: {listing(labels[kept][idle].replace('', 'a sum'))}.")
    return amounts.set_axis(names[amounts.index].tolist())


def read_amounts(cells: pd.Series, heading: str, decimal: str | None) -> pd.Series:
    """Read cells, labelled by their lines, as fractions or money."""
    column = Column(
        heading or "amount", pa.array(cells.tolist(), pa.string()), cells.index.to_numpy()
    )
    (values,), (percent,) = read_numbers([column], decimal)
    if np.isnan(values).any():
        raise column.fault(np.isnan(values).argmax(), "is no amount; write 0 for none.")
    if not percent and re.search(r"(?i)%|percent|pct", heading):
        # A spreadsheet stores 60% as 0.6, whatever the heading says. The last may be a total.
        percent = abs(values).sum() > _MOST_FRACTIONS
        if not percent and not np.isclose(1, [values.sum(), values[:-1].sum()], atol=0.01).any():
            raise column.fault(0, "may be a percentage or a fraction; add percent signs.")
    return pd.Series(values / (100 if percent else 1), cells.index)


def _are_known(known: set[str], cells: pa.Array) -> np.ndarray:
    coded = pc.dictionary_encode(cells.fill_null(""))
    found = [tidy_name(cell) in known for cell in coded.dictionary.to_pylist()]
    return np.array(found, bool)[coded.indices]


def _known_counts(grid: Grid, known: set[str]) -> np.ndarray:
    """Count the known names in each column, of a grid that has room for amounts too."""
    if np.prod(grid.cells.shape) > MOST_CELLS:
        raise InputError(f"is past the limit of {MOST_CELLS:,} cells; is it a file of holdings?")
    if grid.cells.num_columns < 2:
        return np.zeros(0, int)
    return np.array([_are_known(known, whole(column)).sum() for column in grid.cells.columns])


def _word(heading: str) -> str:
    """Spell "Value (EUR)" and "Value in EUR" as "value"."""
    return plain(re.sub(rf"\(.*\)|( in)? ({CURRENCY})$", "", heading))


def _header(above: pd.DataFrame) -> tuple[pd.Series, int]:
    """Give the headings and their line: the row that knows most of them, or else the widest."""
    pattern = "|".join([*_AMOUNTS, _NO_AMOUNT])
    scores = {
        line: (sum(bool(re.fullmatch(pattern, _word(x))) for x in row), (row != "").sum())
        for line, row in above[(above != "").any(axis=1)].iterrows()
    }
    if not scores:
        return pd.Series("", above.columns), 0
    line = max(scores, key=scores.__getitem__)
    return above.loc[line], line


def _amount_column(header: pd.Series, numeric: pd.Series, names: pd.Series) -> str:
    words = header[numeric].map(_word).astype(str)
    if words.empty:
        raise InputError(
            f"line {names.index[0]} has no number beside {names.iloc[0]!r}; each holding needs a "
            "row, with its name and its value or weight."
        )
    kinds = [words.index[words.str.fullmatch(pattern)] for pattern in _AMOUNTS]
    if words.str.fullmatch(_PRICE).any() and not words.str.fullmatch(_QUANTITY).any():
        kinds.pop()  # beside only a price, an "amount" may be a number of shares
    found = next((places for places in kinds if len(places)), words.index)
    if len(found) > 1 or re.fullmatch(_NO_AMOUNT, words[found[0]]):
        raise InputError(
            f"can't tell the amounts among the columns of numbers, {listing(header[found])}. Head "
            "just one 'Value' or 'Weight' (numbers of shares don't serve), and quote numbers that "
            "hold the separator."
        )
    return found[0]


def _cash_rows(cells: pd.DataFrame, header: pd.Series) -> pd.Series:
    classes = cells[header.index[header.map(_word).astype(str).str.fullmatch(_CLASS)]]
    by_class = classes.map(lambda text: bool(re.match(_CASH_CLASS, text))).any(axis=1)
    return by_class | cells.map(lambda text: bool(re.fullmatch(_CASH_NAME, text))).any(axis=1)


def _require_aligned(cells: pd.DataFrame, header: pd.Series) -> None:
    beyond = (header != "").any() & ~(header != "")[::-1].cummax()[::-1]
    if (spills := (cells.loc[:, beyond] != "").any(axis=1)).any():
        raise InputError(
            f"line {spills.idxmax()} has more cells than the header; quote text and numbers that "
            "hold the separator."
        )


def _decimal_mark(numbers: pd.Series, amounts: pd.Series, stated: str | None) -> str | None:
    """Ask all the numbers, then the option, which may be meant for the prices, then the signs."""
    if len(marks := decimal_marks(pa.array(numbers.tolist(), pa.string()))) == 1:
        return marks[0]
    if stated or not (found := re.search(r"\d([.,])\d", " ".join(amounts))):
        return stated
    if amounts.str.contains("%").any():
        return found[1]
    # Money has no three decimals, so the mark in $50,000 parts thousands.
    return ".,".replace(found[1], "") if re.search(CURRENCY, " ".join(amounts)) else None


def _sums(amounts: pd.Series, labels: pd.Series, known: set[str]) -> pd.Series:
    """Mark rows such as "Total equities" if they are the sum of rows above, unlike "Total SA"."""
    sums = pd.Series(False, amounts.index)
    for line, label in labels[~labels.isin(known)].items():
        if re.search(_MAYBE_TOTAL, label):
            above = amounts[~sums & (amounts.index < line)][::-1]
            sums[line] = (abs(above.cumsum() - amounts[line]) <= 0.002 * above.abs().cumsum()).any()
    return sums


def _require_plain(cells: pd.DataFrame, header: pd.Series, place: str, amounts: pd.Series) -> None:
    """Refuse amounts whose sign or currency stands elsewhere."""
    short = cells.map(str.casefold).eq("short").any(axis=1) & (amounts > 0)
    if short.any():
        raise InputError(f"line {short.idxmax()} says 'short'; give its amount a minus sign.")
    signs = set(re.findall(CURRENCY, " ".join(cells[place])))
    is_weight = re.fullmatch(_AMOUNTS[1], _word(header[place])) or "%" in cells[place].iloc[0]
    if not signs and not is_weight and not re.search(CURRENCY, header[place]):
        stated = header.map(plain).isin(["currency", "ccy", "wahrung", "devise"])
        signs = set(cells.loc[:, stated].to_numpy().ravel()) - {""}
    if len(signs) > 1:
        raise InputError(
            f"the holdings are in several currencies, {listing(sorted(signs))}; give all amounts "
            "in one, under a heading such as 'Value (USD)'."
        )
