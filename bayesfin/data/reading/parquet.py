"""Parquet files, whose cells are typed and whose layout is stated."""

import numpy as np
import pandas as pd
import pyarrow as pa

from bayesfin.data.reading.cells import Column, Section, matches
from bayesfin.data.reading.dates import NO_DATES, PLAIN_DATE, find_date_column
from bayesfin.data.reading.header import join_levels
from bayesfin.errors import InputError

_SAMPLE_ROWS = 100


def _column(name: str, values: pd.Series | pd.Index) -> Column:
    cells = pa.chunked_array(pa.array(values)).combine_chunks()
    if pa.types.is_decimal(cells.type) and cells.type.scale > 0:
        cells = cells.cast(pa.string()).cast(pa.float64())  # a direct cast may miss the last digit
    elif not pa.types.is_floating(cells.type):
        cells = cells.cast(pa.string())  # a time zone's dates become local ones
    return Column(name, cells, np.arange(1, len(cells) + 1))


def _dates_down(frame: pd.DataFrame) -> pd.DataFrame:
    """Turn a table that has a column for each date, and its names in the index or first column."""
    dated = matches(pa.array([*map(str, frame.columns)], pa.string()), PLAIN_DATE)
    if len(dated) < 2 or not dated[1:].all():
        return frame
    turned = frame if dated[0] else frame.set_index(frame.columns[0])
    names = pa.array([*map(str, turned.index[:_SAMPLE_ROWS])], pa.string())
    return frame if matches(names, PLAIN_DATE).all() else turned.T.rename_axis("date")


def read_parquet(raw: bytes) -> Section:
    """The one table of a Parquet file."""
    try:
        frame = pd.read_parquet(pa.BufferReader(raw))
        frame = _dates_down(frame)
        if isinstance(frame.index, pd.PeriodIndex):
            frame.index = frame.index.to_timestamp(how="end").normalize()
        levels = [frame.columns.get_level_values(j) for j in range(frame.columns.nlevels)]
        names, ticker = join_levels([[str(name) for name in level] for level in levels])
        index = [frame.index.get_level_values(j) for j in range(frame.index.nlevels)]
        columns = [
            _column(str(level.name or ""), level)
            for level in index
            if level.name or level.dtype.kind != "i"  # row numbers are not data
        ]
        columns += [_column(name, frame.iloc[:, j]) for j, name in enumerate(names)]
    except (pa.ArrowException, OSError, ValueError) as error:
        raise InputError(
            f"this is not a readable Parquet table ({error}); save it again."
        ) from None
    heads = [
        pa.concat_arrays([pa.array([column.name]), column.cells[:_SAMPLE_ROWS].cast(pa.string())])
        for column in columns
    ]
    if (place := find_date_column(heads)) is None:
        raise InputError(NO_DATES)
    dates = columns.pop(place)
    return Section(Column(dates.name, dates.cells.cast(pa.string()), dates.lines), columns, ticker)
