"""Parquet files, whose cells are typed and whose layout is stated."""

import numpy as np
import pandas as pd
import pyarrow as pa

from bayesfin.data.reading.cells import Column, Section
from bayesfin.data.reading.dates import NO_DATES, find_date_column
from bayesfin.data.reading.header import join_levels
from bayesfin.errors import InputError

_SAMPLE_ROWS = 100


def _column(name: str, values: pd.Series | pd.Index) -> Column:
    cells = pa.chunked_array(pa.array(values)).combine_chunks()
    if not pa.types.is_floating(cells.type):
        cells = cells.cast(pa.string())  # a time zone's dates become local ones
    return Column(name, cells, np.arange(1, len(cells) + 1))


def read_parquet(raw: bytes) -> Section:
    """The one table of a Parquet file."""
    try:
        frame = pd.read_parquet(pa.BufferReader(raw))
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
