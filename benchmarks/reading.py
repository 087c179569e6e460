"""Time read_table beside pandas.read_csv on price files of 100 MB, in CPU seconds."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from bayesfin.data.reading import read_table
from benchmarks.measuring import show, timed


def prices(cells: int, assets: int, freq: str = "B") -> pd.DataFrame:
    """Random prices of about nine bytes each."""
    dates = pd.date_range("1950-01-02", periods=cells // assets, freq=freq, name="Date")
    values = np.random.default_rng(0).uniform(50, 900, (len(dates), assets)).round(4)
    return pd.DataFrame(values, dates, [f"S{number}" for number in range(assets)])


def cases(megabytes: float) -> Iterator[tuple[str, pd.DataFrame, dict[str, str]]]:
    """A name, a table, and the options with which pandas writes and reads it."""
    cells = int(megabytes * 1e6 / 8.8)
    wide = prices(cells, 500)
    yield "500 assets", wide, {}
    yield "5,000 assets", prices(cells, 5000), {}
    late = np.arange(len(wide))[:, None] < np.linspace(0, len(wide) / 5, 500)
    yield "500 assets, late starts", wide.mask(late), {}
    yield "Semicolons, decimal commas", wide, {"sep": ";", "decimal": ","}
    yield "Minute bars, 5 columns", prices(int(cells * 0.69), 5, "min"), {}
    long = prices(int(cells * 0.36), 500).rename_axis(columns="Ticker").stack()
    yield "Long table", long.to_frame("Close"), {}


def rows(path):
    for name, table, options in cases(100):
        table.to_csv(path, **options)
        ours, _ = timed(partial(read_table, path))
        peer, _ = timed(partial(pd.read_csv, path, **options))
        times = {"read_table": ours, "read_csv": peer, "times as long": ours / peer}
        yield {"file": name, "MB": path.stat().st_size / 1e6, **times}


def main(options):
    with tempfile.TemporaryDirectory() as folder:
        show(rows(Path(folder, "prices.csv")))
