"""The layouts of databases, funds and spreadsheets, with made-up values."""

import io
import zipfile
from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
import xlwt

from bayesfin.data.prices import closing_prices, one_field
from bayesfin.errors import DataWarning, InputError

pytestmark = pytest.mark.filterwarnings("error")
DAYS = pd.DatetimeIndex(["2024-01-02", "2024-01-03"], name="date").as_unit("us")
TABLE = pd.DataFrame({"A": [1.5, 3.5], "B": [2.5, 4.5]}, DAYS)
AUTUMN = ["1871-09-30", "1871-10-31", "1871-11-30"]


def days(table):
    return list(table.index.strftime("%F"))


def saved(write):
    write(file := io.BytesIO())
    return file.getvalue()


def xls(rows):
    book, style = xlwt.Workbook(), xlwt.easyxf(num_format_str="yyyy-mm-dd")
    sheet = book.add_sheet("Data")
    for i, row in enumerate(rows):
        for j, cell in enumerate(row):
            sheet.write(i, j, cell, *[style] * isinstance(cell, date))
    return saved(book.save)


@pytest.mark.parametrize("heading", ["Ticker", "ts_code", "Stkcd", "CUSIP", "Papier"])
@pytest.mark.parametrize(
    "codes",
    [
        ["7203.T", "6758.T"],
        ["0700.HK", "0005.HK"],
        ["000001", "600000"],
        ["012345E10", "98765G104"],
        ["3M", "AAPL"],
    ],
)
def test_identifiers_stay_text(read, heading, codes):
    if heading == "Papier" and codes[0] == "3M":
        codes = ["3M CO", "AAPL"]
    long = TABLE.set_axis(codes, axis=1).rename_axis(columns=heading).stack().rename("Close")
    pd.testing.assert_frame_equal(read(long.to_csv()), TABLE.set_axis(codes, axis=1))


@pytest.mark.parametrize("code", ["7203.T", "000001.SZ", "000001", "AAPL"])
def test_one_assets_identifier_is_its_ticker(read, code):
    table = read(f"Date,Ticker,Close\n2024-01-02,{code},1.5\n2024-01-03,{code},3.5\n")
    assert (list(table), table.attrs["ticker"]) == (["Close"], code)
    assert closing_prices(table)[0].to_dict("list") == {code: [1.5, 3.5]}


def test_tickers_that_sound_like_headings_still_hold_prices(read):
    names = ["ID", "CODE", "M", "D"]
    table = read(f"Date,{','.join(names)}\n2024-01-02,1.5,2.5,1,2\n2024-01-03,1.5,2.5,1,4\n")
    assert list(table) == names


def test_a_research_database_gives_each_field_by_ticker(read):
    text = (
        "PERMNO,date,NCUSIP,TICKER,COMNAM,DLRET,PRC,RET\n"
        "1,2024-01-02,01234510,AA,A CORP,,10.5,C\n1,2024-01-03,01234510,AA,A CORP,,11.55,0.1\n"
        "2,2024-01-02,98765G10,BB,B INC,,20.5,0.2\n2,2024-01-03,98765G10,BB,B INC,,16.4,-0.2\n"
    )
    with pytest.warns(DataWarning, match="'PERMNO', 'NCUSIP', 'COMNAM'"):
        table = read(text)
    np.testing.assert_array_equal(
        one_field(table, "RET")[["AA", "BB"]], [[np.nan, 0.2], [0.1, -0.2]]
    )
    assert closing_prices(table)[0].iloc[0].to_dict() == {"AA": 10.5, "BB": 20.5}
    with pytest.warns(DataWarning, match="'TICKER'"):  # it has a gap, so the numbers serve
        assert list(one_field(read(text.replace("AA", "", 1)), "RET")) == ["1", "2"]


def test_padded_decimals_under_numeric_codes(read):
    rows = [
        f'"{c}","2024-01-{d}","{c[-1]}.{d}0","{c[-1]}.{d + 1}0"'
        for c in ("000001", "600002")
        for d in range(10, 20)
    ]
    prices, _ = closing_prices(read("\n".join(['"Stkcd","Trddt","Opnprc","Clsprc"', *rows])))
    assert prices.iloc[0].to_dict() == {"000001": 1.11, "600002": 2.11}


@pytest.mark.parametrize(
    "content",
    [
        "Date,P\n1871.09,1.5\n1871.1,2.5\n1871.11,3.5\n",
        "Date;P\n1871,09;1,5\n1871,10;2,5\n1871,11;3,5\n",
        "Year,Month,P\n1871,9,1.5\n1871,10,2.5\n1871,11,3.5\n",
        "Year,Month,P\n1871.0,9.0,1.5\n1871.0,10.0,2.5\n1871.0,11.0,3.5\n",
        "Month,Year,P\nSep,1871,1.5\nOct,1871,2.5\nNov,1871,3.5\n",
        "Year,Month,Day,P\n1871,9,30,1.5\n1871,10,31,2.5\n1871,11,30,3.5\n",
        "Year,Month,Date,P\n1871,9,1871-09-30,1.5\n1871,10,1871-10-31,2.5\n1871,11,1871-11-30,3.5\n",
        xls([["Stock data"], ["Date", "P"], [1871.09, 1.5], [1871.1, 2.5], [1871.11, 3.5]]),
    ],
    ids=range(8),
)
def test_year_and_month(read, content):
    table = read(content)
    assert (days(table), table.to_dict("list")) == (AUTUMN, {"P": [1.5, 2.5, 3.5]})


def test_year_and_quarter(read):
    assert days(read("year,quarter,P\n1990,1,1.5\n1990,2,2.5\n")) == ["1990-03-31", "1990-06-30"]
    with pytest.raises(InputError, match=r"line 3.*'1990\.2'"):  # no month is written so
        read("Date,P\n1990.1,1.5\n1990.2,2.5\n")
    with pytest.raises(InputError, match=r"line 3, column 'Year and Month': '1990 13'"):
        read("Year,Month,P\n1990,12,1.5\n1990,13,2.5\n")


@pytest.mark.parametrize(
    "content",
    [
        TABLE.T.to_csv(),
        "Funds\nExported,2024-02-01\n\nTicker,2024-01-03,2024-01-02\nA,3.5,1.5\nB,4.5,2.5\nEnd\n",
        "Titel;2. Jan 2024;3. Jan 2024\nA;1,50000;3,50000\nB;2,50000;4,50000\n",
        saved(TABLE.T.to_excel),
        saved(TABLE.set_axis(DAYS.strftime("%F")).T.to_parquet),
        saved(TABLE.map(lambda x: Decimal(f"{x:.3f}")).to_parquet),
        xls([["Date", "A", "B"], [date(2024, 1, 2), 1.5, 2.5], [date(2024, 1, 3), 3.5, 4.5]]),
    ],
    ids=["across", "titled", "commas", "sheet across", "parquet across", "decimals", "xls"],
)
def test_same_table(read, content):
    pd.testing.assert_frame_equal(read(content), TABLE)


def test_years_across_the_top_under_codes(read):
    with pytest.warns(DataWarning, match="'Name', 'Mean'"):
        table = read("Name,Ticker,2020,2021,2022,Mean\nOne,0700.HK,1,2,3,2\nTwo,0005.HK,4,,6,5\n")
    assert days(table) == ["2020-12-31", "2021-12-31", "2022-12-31"]
    np.testing.assert_array_equal(table[["0700.HK", "0005.HK"]], [[1, 4], [2, np.nan], [3, 6]])


@pytest.mark.parametrize(
    "head", ["Date,2024-03-15,2024-06-21\n", "Period,2024-01-01,2024-12-31\nDate,A,B\n"]
)
def test_dates_that_run_down_come_first(read, head):
    table = read(head + TABLE.to_csv(header=False))
    np.testing.assert_array_equal(table, TABLE)


def test_a_strict_workbook(read):
    strict = {
        b"schemas.openxmlformats.org/spreadsheetml/2006": b"purl.oclc.org/ooxml/spreadsheetml",
        b"schemas.openxmlformats.org/officeDocument/2006": b"purl.oclc.org/ooxml/officeDocument",
    }
    usual, file = zipfile.ZipFile(io.BytesIO(saved(TABLE.to_excel))), io.BytesIO()
    with zipfile.ZipFile(file, "w") as book:
        for name in usual.namelist():
            part = usual.read(name)
            for old, new in strict.items():
                part = part.replace(old, new)
            book.writestr(name, part)
    pd.testing.assert_frame_equal(read(file.getvalue()), TABLE)
