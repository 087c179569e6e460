"""Dates, numbers and encodings."""

import numpy as np
import pandas as pd
import pytest

from bayesfin.errors import InputError

pytestmark = pytest.mark.filterwarnings("error")
DAYS = ["2024-03-01", "2024-10-31"]
ENDS = ["2024-03-31", "2024-12-31"]


def dated(*dates):
    return "Date;A\n" + "".join(f"{date};{value}\n" for value, date in enumerate(dates))


def valued(*values):
    return "Date;A\n" + "".join(f"2024-01-{day};{v}\n" for day, v in enumerate(values, 10))


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("2024/03/01", "2024/10/31", DAYS),
        ("20240301", "20241031", DAYS),
        ("3/1/2024", "10/31/2024", DAYS),
        ("01.03.2024", "31.10.2024", DAYS),
        ("3/1/24", "10/31/24", DAYS),
        ("01-Mar-24", "31-Oct-24", DAYS),
        ("01MAR2024", "31OCT2024", DAYS),
        ("March 1st, 2024", "October 31st, 2024", DAYS),
        ("Friday, March 1, 2024", "Thursday, October 31, 2024", DAYS),
        ("1. März 2024", "31. Oktober 2024", DAYS),
        ("1 mars 2024", "31 oct. 2024", DAYS),
        ("1 mar 2024", "31 paź 2024", DAYS),
        ("2024年3月1日", "2024年10月31日", DAYS),
        ("45352", "45596", DAYS),
        ("1709251200", "1730332800", DAYS),
        ("1709251200000", "1730332800000", DAYS),
        ("2024-03-01 00:00:00+09:00", "2024-10-31T00:00:00-0400", DAYS),
        ("3/1/2024 9:30 AM", "10/31/2024 4:00 PM", ["2024-03-01 09:30", "2024-10-31 16:00"]),
        ("202403", "202412", ENDS),
        ("2024-03", "2024-12", ENDS),
        ("2024M03", "2024M12", ENDS),
        ("Mar-24", "Dec-24", ENDS),
        ("2024Q1", "2024Q4", ENDS),
        ("Q1 2024", "Q4 2024", ENDS),
        ("2011", "2012", ["2011-12-31", "2012-12-31"]),
        ("201101", "201112", ["2011-01-31", "2011-12-31"]),
        ("12/31/59", "1/29/60", ["1959-12-31", "1960-01-29"]),
    ],
)
def test_dates(read, first, second, expected):
    assert list(read(dated(first, second)).index) == list(pd.to_datetime(expected))


def test_order_of_day_and_month_is_asked_for(read):
    text = dated("01/02/2024", "01/03/2024")
    with pytest.raises(InputError, match=r"line 2.*2024-02-01 or 2024-01-02.*--dayfirst"):
        read(text)
    assert read(text, dayfirst=True).index[1] == pd.Timestamp("2024-03-01")
    assert read(text, dayfirst=False).index[1] == pd.Timestamp("2024-01-03")


@pytest.mark.parametrize(
    ("dates", "message"),
    [
        (["13/01/2024", "14/01/2024", "01/15/2024"], "line 4, column 'Date': '01/15/2024'"),
        (["2024-02-28", "2024-02-30", "2024-03-01"], "line 3, column 'Date': '2024-02-30'"),
        (["2024-02-28", "2024-02-29 25:00"], "line 3.*time of day"),
        (["24-01-15", "24-01-16"], "begin or end with its year"),
        (["2024-01-02", "2024-01-03", "2024-01-02"], "2024-01-02 occurs twice, on lines 2 and 4"),
    ],
)
def test_bad_dates(read, dates, message):
    with pytest.raises(InputError, match=message):
        read(dated(*dates))


def test_time_in_its_own_column(read):
    table = read("Date,Time,A\n2024-01-02,09:30,1\n2024-01-02,09:31,2\n")
    assert table["A"].to_dict() == {
        pd.Timestamp("2024-01-02 09:30"): 1,
        pd.Timestamp("2024-01-02 09:31"): 2,
    }


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        ("1,234.5", 1234.5),
        ("1.234,5", 1234.5),
        ("1\u202f234,5", 1234.5),
        ("1'234.5", 1234.5),
        ("1,23,456.5", 123456.5),
        ("1.234.567", 1234567),
        ("0,125", 0.125),
        ("1,5E-03", 0.0015),
        ("-$1.5", -1.5),
        ("$-1.5", -1.5),
        ("$(1.5)", -1.5),
        ("(1,5 €)", -1.5),
        ("R$ 1,5", 1.5),
        ("1,5 Kč", 1.5),
        ("CHF 1.5", 1.5),
        ("1,5-", -1.5),
        ("\u22121.5", -1.5),
        ("32,88M", 32_880_000),
        ("$1.5k", 1500),
        ("0.00", 0),
        ("-99.99", -99.99),
    ],
)
def test_numbers(read, cell, value):
    assert read(valued(cell, 7))["A"].tolist() == [value, 7]


def test_percent_signs_are_recorded_and_not_applied(read):
    table = read("Date,A,B\n2024-01-02,-1.5%,1.5\n2024-01-03,2 %,2\n")
    assert table.to_numpy().tolist() == [[-1.5, 1.5], [2, 2]]
    assert table.attrs["percent"] == ["A"]


@pytest.mark.parametrize("mark", ["", " ", ".", "-", "NA", "n/a", "null", "NaN", "#N/A"])
@pytest.mark.parametrize("number", ["1.5", "1,5"])
def test_missing_marks(read, mark, number):
    table = read(f"Date;A;B\n2024-01-02;{mark};{number}\n2024-01-03;{mark};{mark}\n")
    np.testing.assert_array_equal(table, [[np.nan, 1.5]])


@pytest.mark.parametrize("cell", ["ca. 3", "1,5", "#DIV/0!", "inf", "1.2.3", "--3", "(3", "3 kg"])
@pytest.mark.parametrize("before", [2, 70])
def test_unreadable_cell_is_named(read, cell, before):
    days = pd.date_range("2024-01-01", periods=before + 1).strftime("%F")
    rows = [f"{day};{value}" for day, value in zip(days, [1.25] * before + [cell], strict=True)]
    with pytest.raises(InputError) as error:
        read("\n".join(["Date;A", *rows]))
    assert f"line {before + 2}, column 'A': {cell!r}" in str(error.value)


def test_percent_on_only_some_cells(read):
    with pytest.raises(InputError, match=r"line 3.*no percent sign"):
        read(valued("1.5%", "0.02"))


def test_decimal_mark_is_asked_for(read):
    text = valued("1.234", "2.500")
    with pytest.raises(InputError, match=r"1\.234 or 1234.*--decimal"):
        read(text)
    assert read(text, decimal=",")["A"].tolist() == [1234, 2500]
    assert read(text, decimal=".")["A"].tolist() == [1.234, 2.5]
    with pytest.raises(InputError, match="--decimal"):  # spreadsheets export both kinds
        read(text.replace(";", ","))
    assert read(valued("1.234", "2,5"))["A"].tolist() == [1234, 2.5]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
@pytest.mark.parametrize(
    ("name", "cell"), [("Último", "1,5"), ("Société Générale", "1,5 €"), ("Tesco", "£1.5")]
)
def test_encodings(read, encoding, name, cell):
    text = valued(*[cell] * 9).replace(";A", f";{name}")
    assert read(text.encode(encoding))[name].tolist() == [1.5] * 9


def test_stated_encoding(read):
    raw = valued(1).replace(";A", ";Żywiec").encode("iso8859-2")
    assert list(read(raw, encoding="iso8859-2")) == ["Żywiec"]
    with pytest.raises(InputError, match="--encoding"):
        read(raw, encoding="utf-8")


@pytest.mark.parametrize("name", ["Reë Räfö-Voçtürö", "Guni 👨‍🎨 ✅", "トヨタ"])
def test_valid_utf8_is_never_taken_for_a_code_page(read, name):
    assert list(read(f"Date,Ticker,V\n2024-01-02,{name},1\n2024-01-03,{name},2\n")) == [name]
