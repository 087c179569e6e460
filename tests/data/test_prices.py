import numpy as np
import pandas as pd
import pytest

from bayesfin.data.prices import closing_prices
from bayesfin.errors import InputError


def table(names):
    """Each column holds its own place."""
    return pd.DataFrame([np.arange(len(names), dtype=float)], columns=names)


@pytest.mark.parametrize(
    ("names", "picked", "said"),
    [
        (["Open", "Close", "Adj Close", "Volume"], {"Adj Close": 2}, "the adjusted close"),
        (["Close/Last", "Volume", "Open"], {"Close/Last": 0}, "no adjusted close"),
        (["Último", "Apertura", "Vol.", "% var."], {"Último": 0}, "no adjusted close"),
        (["open", "close", "adjOpen", "adjClose"], {"adjClose": 3}, "the adjusted close"),
        (["Open", "Close", "Adj Open", "Adj Close"], {"Adj Close": 3}, "the adjusted close"),
        (["Close LOW", "Close A", "Low LOW", "Low A"], {"LOW": 0, "A": 1}, "'LOW', 'A'"),
        (["LOW Open", "LOW Close", "LOW Adj Close"], {"LOW": 2}, "the adjusted close"),
        (["BRK.B.Close", "BRK.B.Volume", "BRK.B.Adjusted"], {"BRK.B": 2}, "the adjusted close"),
        (["Close A", "Close B"], {"A": 0, "B": 1}, "no adjusted close"),
        (pd.MultiIndex.from_product([["Open", "Close"], ["A", "B"]]), {"A": 2, "B": 3}, "'A'"),
        (["price", "market_cap", "total_volume"], {"price": 0}, "the close for 'price'"),
        (["priceUsd", "marketCapUsd", "supply"], {"priceUsd": 0}, "'supply'"),
        (["Price", "Dividend", "Earnings"], {"Price": 0}, "Left out 'Dividend', 'Earnings'"),
        (["NAV", "Net Assets"], {"NAV": 0}, "the close for 'NAV'"),
        (["1. open", "4. close", "5. volume"], {"4. close": 1}, "no adjusted close"),
        (["X", "X-open", "X-close", "X-volume"], {"X": 2}, "the close for 'X'"),
        (["BTC-USD:Open", "BTC-USD:Close"], {"BTC-USD": 1}, "'BTC-USD'"),
        (["a_price", "a_market_cap", "b_price", "b_market_cap"], {"a": 0, "b": 2}, "'a', 'b'"),
        (["Close 101", "Close 102", "Open 101", "Open 102"], {"101": 0, "102": 1}, "'102'"),
        (["BTC", "Market Cap (USD)"], {"BTC": 0}, "Left out the volume or size"),
        (["AAPL", "Volume"], {"AAPL": 0}, "Left out the volume"),
    ],
)
def test_picks_one_price_per_asset(names, picked, said):
    prices, note = closing_prices(table(names))
    assert prices.iloc[0].to_dict() == picked
    assert said in note


@pytest.mark.parametrize(
    "names",
    [
        ["LOW", "OPEN", "AAPL"],
        ["LOW", "OPEN"],
        ["LOW", "OPEN", "HIGH", "AAPL"],
        ["Low Vol", "High Yield", "Close Brothers", "T Rowe Price"],
        ["Price"],
        ["Price1", "Price2"],
        ["NAV", "LOW", "AAPL", "MSFT"],
        ["BRK-A", "BRK-B", "Low-Vol", "Large Cap"],
        [0, 1],
    ],
)
def test_plain_prices_pass_through(names):
    prices, note = closing_prices(table(names))
    pd.testing.assert_frame_equal(prices, table(names))
    assert note is None


def test_known_ticker_and_empty_adjusted_close():
    quotes = table(["Open", "Close"]).assign(**{"Adj Close": np.nan})
    quotes.attrs["ticker"] = "TSLA"
    prices, note = closing_prices(quotes)
    assert prices.iloc[0].to_dict() == {"TSLA": 1}
    assert "no adjusted close" in note


@pytest.mark.parametrize("names", [["Open", "High", "Low", "Volume"], ["Volume A", "Volume B"]])
def test_no_close(names):
    with pytest.raises(InputError, match=r"no close|only volumes"):
        closing_prices(table(names))


@pytest.mark.parametrize(
    "names", [["prices", "market_caps", "total_volumes"], ["ABC", "ABC_volume", "ABC_mcap"]]
)
def test_plural_and_short_names_of_sizes_are_no_assets(names):
    prices, note = closing_prices(pd.DataFrame([[10.0, 5e9, 3e7]], columns=names))
    assert list(prices) == names[:1]
    assert note
