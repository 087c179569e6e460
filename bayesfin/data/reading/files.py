"""Opening files, choosing a section, and joining several files on their dates."""

import io
import os
import warnings
from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from bayesfin.data.dates import frequency
from bayesfin.data.prices import is_close
from bayesfin.data.reading.cells import CellTest, Grid, Section, matches
from bayesfin.data.reading.dates import ANY_DATE, NO_DATES
from bayesfin.data.reading.delimited import split_cells, to_utf8
from bayesfin.data.reading.frames import build_frame
from bayesfin.data.reading.layout import find_blocks
from bayesfin.data.reading.parquet import read_parquet
from bayesfin.data.reading.sideways import find_date_row, sideways_section
from bayesfin.data.reading.workbooks import BINARY, ZIPPED, read_sheets
from bayesfin.errors import DataWarning, InputError
from bayesfin.labels import require_choice, require_unique

MAX_FILE_BYTES = 500_000_000
_WORKBOOKS, _PARQUET = (ZIPPED, BINARY), b"PAR1"
_UNREAD = {
    b"\x1f\x8b": "a gzip archive; unpack it first",
    b"%PDF": "a PDF; export the table as CSV",
}


def contents(path: Path) -> bytes:
    """Read a file that is within the limit, and of a kind that can be read."""
    try:
        with path.expanduser().open("rb") as file:
            # A pipe has no size to ask for, so the read has a limit too.
            size = os.fstat(file.fileno()).st_size
            raw = file.read((size or MAX_FILE_BYTES) + 1) if size <= MAX_FILE_BYTES else b""
    except OSError as error:
        raise InputError(f"can't be opened ({error.strerror}); check the path.") from None
    if max(size, len(raw)) > MAX_FILE_BYTES:
        raise InputError(
            f"the file is past the limit of {MAX_FILE_BYTES / 1e6:,.0f} MB; split it, or read it "
            "with pandas and pass the DataFrame on."
        )
    if not raw:
        raise InputError("the file is empty; export it again.")
    for start, what in _UNREAD.items():
        if raw.startswith(start):
            raise InputError(f"this is {what}.")
    return raw


def read_grids(raw: bytes, encoding: str | None, are_keys: CellTest) -> list[Grid]:
    """Split a text file or each sheet of a workbook into cells."""
    if raw.startswith(_PARQUET):
        raise InputError("only dated tables are read from Parquet; save this as CSV or .xlsx.")
    if raw.startswith(_WORKBOOKS):
        return read_sheets(raw, MAX_FILE_BYTES)
    return [split_cells(to_utf8(raw, encoding), are_keys)]


def _choose(titles: list[str], section: int | str | None) -> int:
    """The place of a section, given as a number from 0, a title, or a part of one title."""
    menu = "; ".join(f"{place} {title[:60]!r}" for place, title in enumerate(titles))
    if section is None:
        if len(titles) > 1:
            message = f"Read the first of {len(titles)} tables; section= (--section) picks one of"
            warnings.warn(f"{message}: {menu}.", DataWarning, stacklevel=2)
        return 0
    wanted = " ".join(str(section).casefold().split())
    by_title = dict(enumerate(map(str.casefold, titles))) if isinstance(section, str) else {}
    found = (
        [place for place, title in by_title.items() if title == wanted]
        or [place for place in range(len(titles)) if str(place) == wanted]
        or [place for place, title in by_title.items() if wanted in title and not wanted.isdigit()]
    )
    if len(found) != 1:
        raise InputError(
            f"section={section!r} (--section) fits {len(found) or 'none'} of the tables; give "
            f"the number or the title of one of: {menu}."
        )
    return found[0]


def _tables(grid: Grid) -> list[tuple[str, Callable[[], Section]]]:
    """Each table's title, and the function that cuts it out."""
    if (row := find_date_row(grid)) is not None:
        return [(grid.title, partial(sideways_section, grid, row))]
    return [(block.title, block.section) for block in find_blocks(grid)]


def _read_file(
    path: Path,
    section: int | str | None,
    dayfirst: bool | None,
    decimal: str | None,
    encoding: str | None,
) -> pd.DataFrame:
    raw = contents(path)
    if encoding and raw.startswith((*_WORKBOOKS, _PARQUET)):
        raise InputError("encoding= (--encoding) applies only to text files; leave it out.")
    if raw.startswith(_PARQUET):
        _choose([""], section)
        return build_frame(read_parquet(raw), dayfirst, decimal)
    grids = read_grids(raw, encoding, lambda cells: matches(cells, ANY_DATE))
    del raw
    if not (tables := [table for grid in grids for table in _tables(grid)]):
        raise InputError(NO_DATES)
    chosen = tables[_choose([title for title, _ in tables], section)][1]()
    del grids, tables
    return build_frame(chosen, dayfirst, decimal)


def _on_shared_dates(paths: list[Path], frames: list[pd.DataFrame]) -> list[pd.DataFrame]:
    """Give each week or month one date, that of the first file with it, however it is stamped."""
    found = {path: frequency(frame.index) for path, frame in zip(paths, frames, strict=True)}
    known = {each.name: (path, each.period) for path, each in found.items() if each}
    if len(known) > 1:
        clash = " and ".join(f"{path} is {name}" for name, (path, _) in known.items())
        raise InputError(f"{clash}; give files of one frequency.")
    if not (period := next((period for _, period in known.values()), None)):
        return frames
    keys = [frame.index.to_period(period) for frame in frames]
    dates = pd.concat(map(pd.Series, (frame.index for frame in frames), keys))
    dates = dates[~dates.index.duplicated()]
    return [
        frame.set_axis(pd.Index(dates[key])) if key.is_unique else frame
        for frame, key in zip(frames, keys, strict=True)
    ]


def _join(paths: list[Path], frames: list[pd.DataFrame]) -> pd.DataFrame:
    """Join on dates. Names that don't say whose they are get the ticker or the file's name."""
    uses = Counter(name for frame in frames for name in frame.columns)
    parts, percent = [], []
    for path, frame in zip(paths, frames, strict=True):
        owner, names = frame.attrs.get("ticker", path.stem), list(frame.columns)
        if any(uses[name] > 1 or is_close(name) for name in names):
            names = [f"{name} {owner}" for name in names] if len(names) > 1 else [owner]
        parts.append(frame.set_axis(names, axis=1))
        percent += list(parts[-1].columns[frame.columns.isin(frame.attrs["percent"])])
    joined = pd.concat(_on_shared_dates(paths, parts), axis=1, sort=True)
    require_unique(joined.columns, "Joining the files")
    joined.attrs = {"percent": percent}
    return joined


def read_table(
    path: str | os.PathLike[str] | Iterable[str | os.PathLike[str]],
    section: int | str | None = None,
    *,
    dayfirst: bool | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    r"""Read a dated table from a CSV, Excel or Parquet file, as downloaded or saved.

    Parameters
    ----------
    path : path or list of paths
        A file of up to 500 MB. Several are joined on their dates, keeping every date.
    section : int or str, optional
        Which of a file's tables or sheets to read: its number from 0, or its title or a part of
        that. The default is the first.
    dayfirst : bool, optional
        Whether 01/02/2024 is in February. Needed only where every date fits both orders.
    decimal : {".", ","}, optional
        The decimal mark. Needed only where every number fits both, as 1,234 does.
    encoding : str, optional
        A text file's encoding, in place of the detected one.

    Returns
    -------
    DataFrame
        Floats as in the file, on ascending dates, with NaN for missing values and without empty
        rows. ``attrs["percent"]`` lists the columns whose cells had a percent sign.
        ``attrs["ticker"]`` is there if the file names its one asset, and ``attrs["fields"]`` if
        it is a long table with several columns of values.

    Raises
    ------
    InputError
        If a cell can't be read, a date or name repeats, or the file is ambiguous.

    Examples
    --------
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     file = Path(folder, "prices.csv")
    ...     _ = file.write_text("Datum;DAX\n31.01.2024;16.903,76")
    ...     read_table(file)["DAX"].tolist()
    [16903.76]
    """
    given = (
        [path] if isinstance(path, str | io.IOBase) or not isinstance(path, Iterable) else [*path]
    )
    if not given or not all(isinstance(one, str | os.PathLike) for one in given):
        raise InputError("read_table needs the path of a file, or a list of paths.")
    if decimal is not None:
        require_choice(decimal, [".", ","], "decimal")
    if not isinstance(dayfirst, bool | np.bool_ | None):
        raise InputError(f"dayfirst must be True or False, not {dayfirst!r}.")
    paths, frames = [Path(one) for one in given], []
    for one in paths:
        try:
            frames.append(_read_file(one, section, dayfirst, decimal, encoding))
        except InputError as error:
            raise InputError(f"{one}: {error}") from None
    return frames[0] if len(frames) == 1 else _join(paths, frames)
