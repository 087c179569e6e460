"""Delimited text to a grid of cells."""

import csv
import io
from itertools import islice
from typing import Any

import chardet
import numpy as np
import pyarrow as pa
import pyarrow.csv

from bayesfin.data.reading.cells import CellTest, Grid, text_table
from bayesfin.errors import InputError

# The comma comes last and loses ties, since it also occurs inside dates and numbers.
_SEPARATORS = "\t;|,"
_SAMPLE_BYTES = 300_000
_SAMPLE_ROWS = 300
_BLOCK_BYTES = 1 << 29  # one block, so that each column arrives in one piece
# A few accents among numbers can't tell one code page from another, so only one is on offer.
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]


def to_utf8(raw: bytes, encoding: str | None) -> bytes:
    """Text in the one encoding that Arrow reads."""
    try:
        name = (
            encoding
            or chardet.detect(raw, max_bytes=10**7, include_encodings=_ENCODINGS)["encoding"]
        )
        return raw.decode(str(name)).removeprefix("\ufeff").encode()
    except (LookupError, UnicodeError) as error:
        raise InputError(
            f"can't be read as text ({error}); give its encoding= (--encoding), such as 'cp1250'."
        ) from None


def _reader(text: str, separator: str, strict: bool = False) -> Any:
    lines = io.StringIO(text, newline="")
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _keyed_rows(sample: str, separator: str, are_keys: CellTest) -> tuple[int, int]:
    """How many keys this separator sets apart, down or across, and their rows' usual width."""
    try:
        rows = [row for row in islice(_reader(sample, separator), _SAMPLE_ROWS) if len(row) > 1]
    except csv.Error:  # a whole line is too long for one field, so this separator is not in it
        return 0, 1
    cells = pa.array([cell for row in rows for cell in row], pa.string())
    owners = np.repeat(np.arange(len(rows)), [len(row) for row in rows])
    keyed, keys = np.unique(owners[are_keys(cells)], return_counts=True)
    widths = [len(rows[row]) for row in keyed]
    return max(len(keyed), int(keys.max(initial=0))), int(np.bincount(widths or [1]).argmax())


def _first_lines(text: str, separator: str) -> np.ndarray:
    """The line on which each row starts, where quoted cells hold line ends."""
    reader, starts = _reader(text, separator, strict=True), [1]
    try:
        starts.extend(reader.line_num + 1 for _ in reader)
    except csv.Error:
        raise InputError(f"line {starts[-1]} has a quote that is not closed; remove it.") from None
    return np.array(starts[:-1])


def split_cells(text: bytes, are_keys: CellTest) -> Grid:
    """Split UTF-8 text at the separator that sets its keys apart: its dates, or its names."""
    sample = text[:_SAMPLE_BYTES].decode(errors="ignore")
    shapes = {separator: _keyed_rows(sample, separator, are_keys) for separator in _SEPARATORS}
    separator = max(shapes, key=lambda separator: shapes[separator][0])
    width = shapes[separator][1]
    if f'{separator} "' in sample:  # Arrow sees a quote only at the very start of a field
        text = text.replace(f'{separator} "'.encode(), f'{separator}"'.encode())
    odd: dict[int, str] = {}

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        odd[row.number - 1] = row.text
        return "skip"

    names = [str(j) for j in range(width)]
    cells = pyarrow.csv.read_csv(
        pa.BufferReader(text or b"\n"),
        # One thread, since only then does Arrow number the rows that it sets aside.
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=_BLOCK_BYTES),
        pyarrow.csv.ParseOptions(
            delimiter=separator,
            newlines_in_values=(quoted := b'"' in text),
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
            check_utf8=False,
        ),
    )
    count = len(cells) + len(odd)
    lines, widths = np.arange(1, count + 1), np.full(count, width)
    if quoted and text.count(b"\n") + (not text.endswith(b"\n")) > count:
        starts = _first_lines(text.decode(), separator)
        lines = starts if len(starts) == count else lines
    if odd:
        rows: list[list[str]] = [next(_reader(line, separator), []) for line in odd.values()]
        widths[list(odd)] = [len(row) for row in rows]
        padded = text_table(rows, max(width, widths.max()))
        places = np.concatenate([np.delete(np.arange(count), list(odd)), list(odd)])
        cells = pa.concat_tables([cells, padded], promote_options="default")
        cells = cells.take(np.argsort(places, kind="stable"))
    return Grid(cells, lines, widths, separator=separator)
