"""Time read_table beside pandas.read_csv on price files: `python benchmarks/reading.py [MB]`."""

import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from bayesfin.data.reading import read_table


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


def cpu_seconds(read: Callable[[], object]) -> float:
    """The best of three runs."""
    runs = []
    for _ in range(3):
        start = time.process_time()
        read()
        runs.append(time.process_time() - start)
    return min(runs)


if __name__ == "__main__":
    print("| File | MB | `read_table` (s) | `read_csv` (s) | Ratio |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "prices.csv")
        for name, table, options in cases(float(sys.argv[1]) if sys.argv[1:] else 100):
            table.to_csv(path, **options)
            ours = cpu_seconds(partial(read_table, path))
            peer = cpu_seconds(partial(pd.read_csv, path, **options))
            size = path.stat().st_size / 1e6
            print(f"| {name} | {size:.0f} | {ours:.2f} | {peer:.2f} | {ours / peer:.1f} |")
