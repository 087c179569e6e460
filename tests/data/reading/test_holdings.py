import warnings

import pandas as pd
import pytest

from bayesfin.data.reading.holdings import read_holdings
from bayesfin.errors import DataWarning, InputError

pytestmark = pytest.mark.filterwarnings("ignore::bayesfin.errors.DataWarning")
KNOWN = {"AAPL", "Öl", "7203"}
MONEY, FRACTIONS = {"AAPL": 50_000, "Öl": -20_000}, {"AAPL": 0.6, "Öl": 0.4}
BROKER = """\
"Positions for account 1234 as of 09:41 AM ET, 2024/01/31"
Account,1234

Symbol,Description,Qty (Quantity),Price,Mkt Val (Market Value),Cost Basis,% of Acct,
Equities
AAPL,"APPLE, INC.",250,$200.00,"$50,000.00","$41,000.00",142.9%,
Öl,OIL FUND,-400,$50.00,"($20,000.00)",N/A,-57.1%,
Total equities,,,,"$30,000.00",,,
Cash & Cash Investments,--,--,--,"$5,000.00",--,14.3%,
Account Total,--,--,--,"$35,000.00",--,--,

"Prices are delayed, and may be wrong."
Exported,2024-01-31
"""


@pytest.fixture
def held(tmp_path):
    def held(text, decimal=None):
        (tmp_path / "book.csv").write_bytes(text.encode())
        return read_holdings(tmp_path / "book.csv", KNOWN, decimal, None).to_dict()

    return held


def test_a_brokers_export_gives_its_values_and_says_what_was_used(held):
    with pytest.warns(DataWarning) as notes:
        assert held(BROKER) == MONEY
    used, left_out = (str(note.message) for note in notes)
    assert "'Mkt Val (Market Value)'" in used
    assert "'Total equities', 'Cash & Cash Investments', 'Account Total'" in left_out


def test_a_funds_cash_is_left_out_whatever_its_ticker(held):
    text = (
        "Ticker,Name,Asset Class,Type,Market Value\nAAPL,APPLE,Equity,Cash,50000\n"
        "Öl,OIL,Equity,Cash,-20000\nXLIQ,TREASURY FUND,Money Market,Cash,70\n"
        "MRG,MARGIN,Cash Collateral,Cash,8\n-,US DOLLAR,,Cash,9\n"
    )
    with pytest.warns(DataWarning, match="totals or cash: 'XLIQ', 'MRG', '-'"):
        assert held(text) == MONEY
    with pytest.raises(InputError, match="unknown name 'CSH'"):  # "Type" is the account's
        held(text + "CSH,CASH AMERICA,Equity,Cash,5\n")


def test_a_clean_file_needs_no_note(held):
    with warnings.catch_warnings(action="error"):
        assert held("7203,1\nO\u0308l,2") == {"7203": 1, "Öl": 2}


@pytest.mark.parametrize(
    "text",
    [
        'AAPL,"$50,000"\nÖl,"-$20,000"',
        "AAPL;50.000 €\nÖl;-20.000 €\nSumme;30.000 €",
        "Titel;Stück;Kurs;Wert in EUR\nAAPL;250;200,00;50.000\nÖl;-400;50,00;-20.000",
        "Name,Ticker,Value\nApple,AAPL,50000\nOil,Öl,-20000\nTotal,,30000",
        "Total,30000\nAAPL,50000\nÖl,-20000\nSold,0",
        "AAPL,50000\nÖl,-20000\n,30000",
        ",ticker,amount\n0,AAPL,50000\n1,Öl,-20000",
        ",0\nAAPL,50000\nÖl,-20000",
        "Ticker,Currency,Value (USD)\nAAPL,USD,50000\nÖl,EUR,-20000",
        "Ticker,Shares,Price,Total\nAAPL,250,200,50000\nÖl,-400,50,-20000",
    ],
)
def test_money(held, text):
    assert held(text) == MONEY


@pytest.mark.parametrize(
    "text",
    [
        "Ticker,Sector,Price,Weight\nAAPL,Tech,200,0.6\nÖl,Energy,50,0.4\nTotal,,,1",
        "Ticker,Weight (%)\nAAPL,60\nÖl,40\nTotal,100",
        "Ticker,Shares,% of portfolio\nAAPL,7,0.6\nÖl,9,0.4\nTotal,,1",
        "AAPL,60.000%\nÖl,40.000%",
        "Ticker,Currency,Weight\nAAPL,USD,0.6\nÖl,EUR,0.4",
    ],
)
def test_fractions(held, text):
    assert held(text) == FRACTIONS


def test_the_decimal_option_only_settles_what_the_file_leaves_open(held):
    assert held("AAPL;50.000\nÖl;-20.000", ",") == MONEY
    assert held("AAPL;0,6\nÖl;0,4", ".") == FRACTIONS


def test_holdings_come_from_their_sheet(tmp_path):
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        pd.DataFrame({"AAPL": [1.0], "Öl": [2.0]}).to_excel(book, sheet_name="Prices")
        pd.Series(MONEY, name="Value").to_excel(book, sheet_name="Book", startrow=2, startcol=1)
    assert read_holdings(tmp_path / "book.xlsx", KNOWN, None, None).to_dict() == MONEY


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Ticker,Shares\nAAPL,250", "'Shares'.*numbers of shares"),
        ("Ticker,Amount,Price\nAAPL,250,200", "can't tell the amounts"),
        ("Ticker,Value (USD),Value (EUR)\nAAPL,11,10", "can't tell the amounts"),
        ("AAPL,250,200", "can't tell the amounts"),
        ("Ticker,Value\nAAPL,$50,000", "line 2 has more cells than the header"),
        ("Ticker,Side,Value\nAAPL,Long,5\nÖl,Short,2", "line 3 says 'short'"),
        ("Ticker,Ccy,Value\nAAPL,USD,5\nÖl,JPY,200", "several currencies, 'JPY', 'USD'"),
        ("AAPL,$5\nÖl,€2", "several currencies"),
        ("Ticker,Weight %\nAAPL,2\nÖl,1", "percentage or a fraction"),
        ("AAPL,5\nÖl,2\nTotal SA,3", "line 3 has the unknown name 'Total SA'"),
        ("AAPL,5\nGold,5", "line 2 has the unknown name 'Gold'"),
        ("Name,Ticker,Value\nApple,AAPL,5\nA bond,,3", "line 3 has the unknown name 'A bond'"),
        ("AAPL,5\nÖl,2\n,3", "line 3 has the unknown name"),
        ("Ticker,Value\nGold,#N/A\nAAPL,5", "line 2, column 'Value': '#N/A'"),
        ("AAPL,Öl\n0.6,0.4", "each holding needs a row"),
        ("Gold,5", "no row has an amount and one of the data's names"),
    ],
)
def test_what_is_unclear_is_named(held, text, message):
    with pytest.raises(InputError, match=message):
        held(text)
