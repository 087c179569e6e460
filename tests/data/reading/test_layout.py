"""Titles, headers, sections, footers and long tables."""

import numpy as np
import pytest

from bayesfin.errors import DataWarning, InputError

pytestmark = pytest.mark.filterwarnings("error")
HEAD, ONE, TWO = "Date,A,B\n", "2024-01-02,1.5,2.5\n", "2024-01-03,3.5,4.5\n"
CLEAN = HEAD + ONE + TWO
SECTIONS = """Made from the 202401 database, in the month, by us.
Missing data are indicated by -99.99 or -999.

  Returns -- Monthly
,A  ,B
202301,   1.50, -99.99
202302,   3.50,   4.50

  Returns -- Annual
,A  ,B
  2022,   7.00,   -999

Copyright 2024
"""


def assert_clean(table):
    assert list(table) == ["A", "B"]
    assert list(table.index.strftime("%F")) == ["2024-01-02", "2024-01-03"]
    assert table.to_numpy().tolist() == [[1.5, 2.5], [3.5, 4.5]]


@pytest.mark.parametrize(
    "text",
    [
        HEAD + TWO + ONE,
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "|"),
        CLEAN.replace(",", ", "),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",1.5", ', "1.5"'),
        "2024-01-01 - 2024-12-31\n" + CLEAN,
        CLEAN.replace("\n", ",\r\n"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        "Prices 2024, daily\nExport date,2024-02-01\nRows,2\n" + CLEAN + "\nSource: us, them\n",
        "in the month, it compounds\n\n" + CLEAN.removeprefix("Date"),
        HEAD + ",USD,EUR\n" + ONE + TWO,
        ",Stocks,\n" + CLEAN,
        HEAD + ONE + "\n,,\n  \n# checked, twice\n" + TWO + "2024-01-04,,\n",
        HEAD + ONE + HEAD + TWO,
        "A,B,When\n1.5,2.5,2024-01-02\n3.5,4.5,2024-01-03",
        "," + HEAD + "0," + ONE + "1," + TWO,
        "Date,Ticker,Value\n2024-01-03,A,3.5\n2024-01-02,A,1.5\n2024-01-02,B,2.5\n2024-01-03,B,4.5",
        "Firm,Date,Value\nA,2024-01-03,3.5\nA,2024-01-02,1.5\nB,2024-01-02,2.5\nB,2024-01-03,4.5",
    ],
)
def test_same_table(read, text):
    assert_clean(read(text))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + "Total,5,7\n", "line 4"),
        ("Date,A,B,Note\n2024-01-02,1.5,2.5,ok\n2024-01-03,3.5,4.5,see 2\n", "'Note'"),
        (CLEAN + "\nVolumes\n" + HEAD + "2024-01-02,7,8\n", "first of 2.*Volumes"),
    ],
)
def test_what_is_left_out_is_said(read, text, message):
    with pytest.warns(DataWarning, match=message):
        assert_clean(read(text))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        (HEAD, "no rows with a date"),
        ("A,B\n0.01,0.02\n0.03,0.04\n", "no rows with a date"),
        ("A,B\n2001,45000\n2002,45001\n", "no rows with a date"),
        (ONE + TWO, "no names above"),
        (CLEAN.replace("B", "A"), "repeats the name 'A'"),
        (HEAD + "2024-01-0x,1,2\n" + TWO, "line 2.*'2024-01-0x'"),
        (",A,B\n,1,2\n" + TWO, "line 2"),
        (HEAD + ONE + "soon,1,2\n" + TWO, "line 3.*'soon'"),
        (HEAD + ONE + "\n,1,2\n" + TWO, "line 4"),
        (HEAD + ONE + "holiday,shut,shut\n" + TWO, "line 3"),
        (CLEAN + "2024-01-0x,1,2\n", "line 4"),
        (CLEAN + ",1,2\n", "line 4"),
        (CLEAN + "2024-01-04;1;2\n", "line 4.*one separator"),
        (HEAD + "2024-01-01 1.5 2\n" + ONE + TWO, "line 2.*one separator"),
        ("Ticker,2024-01-02,2024-01-03\nA,1.5,2.5\nB,3.5,x\n", "line 3, column 'B'"),
        (CLEAN + "2024-01-04,5", "line 4 has 2 cells"),
        (CLEAN + "2024-01-04,1,234.5,6\n", "line 4.*under no name"),
        ('Date,"A\na",B\n' + ONE + "2024-01-03,x,1\n", "line 4, column 'A a'"),
        ('Date,A,Note\n2024-01-02,1,"open\n2024-01-03,2,x\n', "line 2.*quote"),
        ("Date,A,B\n2024-01-02,1,#REF!\n", "line 2, column 'B'"),
        ("Date,A,B\n2024-01-02,1,2 kg\n", "line 2, column 'B'"),
        ("Date,A\n2024-01-02,null\n", "every value"),
        ("Date,Ticker,V\n2024-01-02,A,1\n2024-01-02,A,2\n", "twice for 'A', on lines 2 and 3"),
        ("Date,Ticker,V\n2024-01-02,A,1\n2024-01-02,,2\n", "line 3.*names no asset"),
    ],
)
def test_refused(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_date_in_a_title_does_not_outvote_the_dates(read):
    assert read("Exported;2024-05-01\n\n;A\n01-Oct-99;2,5\n")["A"].tolist() == [2.5]


def test_sections(read):
    np.testing.assert_array_equal(read(SECTIONS, 0), [[1.5, np.nan], [3.5, 4.5]])
    for section in (1, "1", "annual", "Returns -- Annual"):
        np.testing.assert_array_equal(read(SECTIONS, section), [[7, np.nan]])
    for section in (2, "returns"):
        with pytest.raises(InputError, match="0 'Returns -- Monthly'; 1 'Returns -- Annual'"):
            read(SECTIONS, section)


@pytest.mark.parametrize(
    ("head", "names", "ticker"),
    [
        ("Date,7203,0.25\n", ["7203", "0.25"], None),
        (",0,1\n", ["0", "1"], None),
        ("Date,Stock,NA\n", ["Stock", "NA"], None),
        ("Price,Close,Open\nTicker,X,X\nDate,,\n", ["Close", "Open"], "X"),
        ("Ticker,X,X\nPrice,Close,Open\nDate,,\n", ["Close", "Open"], "X"),
        ("Price,Close,Close\nTicker,X,Y\nDate,,\n", ["Close X", "Close Y"], None),
        (",X,Y\nDate,Close,Close\n", ["X Close", "Y Close"], None),
    ],
)
def test_names(read, head, names, ticker):
    table = read(head + ONE + TWO)
    assert (list(table), table.attrs.get("ticker")) == (names, ticker)


def test_long_table_with_fields_and_gaps(read):
    table = read(
        "permno,date,Close,Change\n101,20240102,1,5%\n101,20240103,2,6%\n"
        "102,20240103,3,7%\n102,20240104,4,8%\n"
    )
    assert list(table) == ["Close 101", "Close 102", "Change 101", "Change 102"]
    assert table.attrs["percent"] == ["Change 101", "Change 102"]
    np.testing.assert_array_equal(table["Close 102"], [np.nan, 3, 4])


def test_ticker_that_looks_like_a_missing_mark(read):
    assert list(read("Date,Symbol,V\n2024-01-02,NA,1\n2024-01-02,RY,2\n")) == ["NA", "RY"]
