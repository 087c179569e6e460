"""Excel, Parquet, limits and several files."""

from datetime import date

import numpy as np
import openpyxl
import pandas as pd
import pytest

from bayesfin.data.prices import closing_prices
from bayesfin.data.reading import MAX_FILE_BYTES, read_table
from bayesfin.errors import InputError

pytestmark = pytest.mark.filterwarnings("error")
DAYS = pd.DatetimeIndex(["2024-01-02", "2024-01-03"], name="date").as_unit("us")
TABLE = pd.DataFrame({"A": [1.234, -1e-7], "B": [np.nan, 45000.0]}, DAYS)


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path / "book.xlsx")
    return path / "book.xlsx"


def files(path, **texts):
    for stem, text in texts.items():
        (path / f"{stem}.csv").write_text(text)
    return [path / f"{stem}.csv" for stem in texts]


def test_excel(tmp_path):
    TABLE.to_excel(tmp_path / "t.xlsx", startrow=2, startcol=1)
    pd.testing.assert_frame_equal(read_table(tmp_path / "t.xlsx"), TABLE, check_exact=True)


def test_sheets_are_sections(tmp_path):
    sheets = {name: [["Date", name], [date(2024, 1, 2), 1]] for name in ("Stocks", "Bonds")}
    path = workbook(tmp_path, Notes=[["Read me"]], **sheets)
    assert list(read_table(path, "bonds")) == ["Bonds"]


def test_typed_numbers_say_nothing_about_the_decimal_mark_of_text(tmp_path):
    path = workbook(tmp_path, S=[["Date", "A", "B"], [date(2024, 1, 2), 1.125, "1,234"]])
    with pytest.raises(InputError, match="--decimal"):
        read_table(path)
    assert read_table(path, decimal=",").iloc[0].tolist() == [1.125, 1.234]


@pytest.mark.parametrize("cell", ["#DIV/0!", "=B2*2"])
def test_failed_and_uncalculated_formulas(tmp_path, cell):
    path = workbook(tmp_path, S=[["Date", "A"], [date(2024, 1, 2), 1], [date(2024, 1, 3), cell]])
    with pytest.raises(InputError, match="line 3, column 'A'"):
        read_table(path)


@pytest.mark.parametrize(
    "saved",
    [
        TABLE,
        TABLE.rename_axis(None),
        TABLE.reset_index(),
        TABLE.tz_localize("Asia/Tokyo"),
        TABLE.to_period("D"),
        TABLE.rename_axis(columns="ticker").stack().to_frame("value"),
        TABLE.reset_index().melt("date").astype({"variable": "category"}),
    ],
)
def test_parquet(tmp_path, saved):
    saved.to_parquet(tmp_path / "t.parquet")
    pd.testing.assert_frame_equal(read_table(tmp_path / "t.parquet"), TABLE, check_exact=True)


@pytest.mark.parametrize(
    ("raw", "message"),
    [(b"PK\x03\x04cut", "workbook"), (b"PAR1cut", "Parquet"), (b"\xd0\xcf\x11\xe0", "xls")],
)
def test_damaged_and_foreign_files(read, raw, message):
    with pytest.raises(InputError, match=message):
        read(raw)


def test_missing_and_oversized_files(tmp_path):
    path = tmp_path / "big.csv"
    with pytest.raises(InputError, match=r"big\.csv: can't be opened"):
        read_table(path)
    with path.open("wb") as file:
        file.truncate(MAX_FILE_BYTES + 1)
    with pytest.raises(InputError, match="limit of 500 MB"):
        read_table(path)


def test_join_keeps_every_date(tmp_path):
    paths = files(tmp_path, x="Date,A\n2024-01-03,1%\n", y="Datum;B\n02. Jan 2024;2,5\n")
    table = read_table(paths)
    np.testing.assert_array_equal(table[["A", "B"]], [[np.nan, 2.5], [1, np.nan]])
    assert table.attrs["percent"] == ["A"]


def test_joined_quotes_give_one_close_per_file(tmp_path):
    paths = files(
        tmp_path,
        LOW="Date,Open,Close,Adj Close,Volume,Dividends\n2024-01-02,1,2,3,4,0\n",
        wig_d="Data,Otwarcie,Zamkniecie,Wolumen\n2024-01-02,5,6,7\n",
        download="Price,Close,Open\nTicker,7203.T,7203.T\nDate,,\n2024-01-02,8,9\n",
        gold="Date,Gold\n2024-01-02,10\n",
    )
    prices, _ = closing_prices(read_table(paths))
    assert prices.iloc[0].to_dict() == {"LOW": 3, "wig_d": 6, "7203.T": 8, "Gold": 10}


def test_same_file_twice(tmp_path):
    with pytest.raises(InputError, match="repeats the name"):
        read_table(files(tmp_path, x="Date,A\n2024-01-03,1\n") * 2)


def test_joined_months_meet_however_they_are_stamped_and_days_do_not_join_them(tmp_path):
    files = {
        "ends": pd.date_range("2024-01-01", periods=6, freq="ME"),
        "starts": pd.date_range("2024-02-01", periods=6, freq="MS"),
        "days": pd.bdate_range("2024-01-01", periods=6),
    }
    for name, dates in files.items():
        pd.Series(dates.month, dates, name=name).to_csv(tmp_path / name)
    joined = read_table([tmp_path / "ends", tmp_path / "starts"])
    assert len(joined) == 7
    assert joined.loc["2024-02-29"].tolist() == [2, 2]
    with pytest.raises(InputError, match=r"ends is monthly and .*days is daily"):
        read_table([tmp_path / "ends", tmp_path / "days"])
