"""Pick the closing prices out of open-high-low-close tables."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Hashable, Iterable

import pandas as pd

from bayesfin.errors import InputError
from bayesfin.labels import listing, require_unique

# Spelled as `plain` leaves them. Where a table has two names for a field, the earlier one wins.
_SPELLINGS = {
    "adjusted": "adjclose adjustedclose closeadj closeadjusted adjusted adjprice adjustedprice "
    "cierreajustado schlusskursbereinigt clotureajustee fechamentoajustado 調整後終値",
    "close": "close closelast closeprice closingprice pxlast last lastprice zamkniecie ultimo "
    "cierre schluss schlusskurs zuletzt cloture dernier chiusura fechamento slot laatste simdi "
    "закрытие цена 終値 收盘 收盘价 종가 price kurs",
    "open": "open openprice pxopen otwarcie apertura eroffnung eroffn erster ouverture ouv "
    "abertura opening ac\u0131l\u0131s открытие откр 始値 开盘 开盘价 시가",
    "high": "high highprice pxhigh najwyzszy max maximo maxima massimo hoch plushaut hoog yuksek "
    "макс 高値 高 最高 最高价 고가",
    "low": "low lowprice pxlow najnizszy min minimo minima tief plusbas laag dusuk мин "
    "安値 低 最低 最低价 저가",
    "volume": "volume volumen wolumen pxvolume объем 出来高 成交量 交易量 거래량 vol hac",
}
_FIELDS = {word: field for field, words in _SPELLINGS.items() for word in words.split()}
_RANK = {word: rank for rank, word in enumerate(_FIELDS)}
_CLOSES = {"adjusted", "close"}

# One ticker's columns, each with the word for its field.
type _Quotes = dict[Hashable, str]


def plain(name: Hashable) -> str:
    """A name's letters, without case or accents."""
    letters = "".join(filter(str.isalpha, unicodedata.normalize("NFKD", str(name).casefold())))
    return unicodedata.normalize("NFC", letters)


def is_close(name: Hashable) -> bool:
    """Whether a column name says "closing price", but not of what."""
    return _FIELDS.get(plain(name)) in _CLOSES


def _split(name: Hashable, field_first: bool) -> tuple[str, str] | None:
    """Part "Adj Close AAPL" or "AAPL.Close" into the field's word and the ticker."""
    text = " ".join(map(str, name)) if isinstance(name, tuple) else str(name)
    cuts = [(text[: gap.start()], text[gap.end() :]) for gap in re.finditer(r"[ ._]+", text)]
    pairs = cuts[::-1] if field_first else [(after, before) for before, after in cuts]
    for field, ticker in pairs:
        # A digit belongs to a ticker such as 7203.T, never to the field.
        if ticker and plain(field) in _FIELDS and not re.search(r"\d", field):
            return plain(field), ticker
    return None


def _fields(quotes: _Quotes) -> set[str]:
    return {_FIELDS[word] for word in quotes.values()}


def _is_quote_table(quotes: _Quotes) -> bool:
    """A close and another field; LOW and OPEN alone are tickers."""
    return bool(_fields(quotes) & _CLOSES) and len(_fields(quotes)) > 1


def _by_ticker(names: list[Hashable]) -> dict[str, _Quotes]:
    """The tickers that have several fields, or all of them if the table has only closes."""
    found: dict[str, _Quotes] = {}
    for field_first in (True, False):
        groups: dict[str, _Quotes] = defaultdict(dict)
        for name in names:
            if parts := _split(name, field_first):
                groups[parts[1]][name] = parts[0]
        words = [word for quotes in groups.values() for word in quotes.values()]
        only_closes = len(words) == len(names) > 1 and all(
            is_close(word) and "close" in word for word in words
        )
        found |= {
            ticker: quotes
            for ticker, quotes in groups.items()
            if (only_closes or _is_quote_table(quotes)) and ticker not in found
        }
    return found


def _best_close(table: pd.DataFrame, quotes: _Quotes) -> Hashable:
    closes = [name for name, word in quotes.items() if is_close(word)]
    return min(closes, key=lambda name: (table[name].isna().all(), _RANK[quotes[name]]))


def _is_volume(name: Hashable) -> bool:
    # The short forms are left alone: "Low Vol" is a portfolio.
    words = [plain(word) for word in re.split(r"[ ._]+", str(name))]
    return any(_FIELDS.get(word) == "volume" and word not in ("vol", "hac") for word in words)


def _belongs(name: Hashable, tickers: Iterable[str]) -> bool:
    """Whether a column such as "Dividends AAPL" is a further field of one of the tickers."""
    text = " ".join(map(str, name)) if isinstance(name, tuple) else str(name)
    return any(
        text.endswith(gap + ticker) or text.startswith(ticker + gap)
        for ticker in tickers
        for gap in " ._"
    )


def closing_prices(table: pd.DataFrame) -> tuple[pd.DataFrame, str | None]:
    """Reduce a table of quotes to one price per asset.

    Parameters
    ----------
    table : DataFrame
        Open, high, low, close and volume columns of one ticker or of several ("Close AAPL",
        "AAPL.Close", or two column levels), or a plain table of prices.

    Returns
    -------
    prices : DataFrame
        The adjusted close where there is one and the close otherwise, named by ticker where that
        is known. A plain table passes through, less any volume column.
    note : str or None
        Says what was picked; None if the table passed through unchanged.

    Examples
    --------
    >>> quotes = pd.DataFrame({"Close": [10.0], "Adj Close": [9.5], "Volume": [800.0]})
    >>> closing_prices(quotes)[1]
    "Using the adjusted close for 'Adj Close'."
    """
    require_unique(table.columns, "The price table")
    names = list(table.columns)
    bare = {name: plain(name) for name in names if plain(name) in _FIELDS}
    ticker = table.attrs.get("ticker")
    groups: dict[Hashable, _Quotes] = {}
    groups.update(_by_ticker([name for name in names if name not in bare]))
    claimed = {name for quotes in groups.values() for name in quotes}
    others = [name for name in names if name not in claimed]
    if not groups and (_is_quote_table(bare) or (ticker and _fields(bare) & _CLOSES)):
        groups, others = {ticker or _best_close(table, bare): bare}, []
    elif _fields(bare) >= {"open", "high", "low"} and len(bare) == len(names):
        raise InputError(
            f"The table has the quote columns {listing(names)} but no close; name one 'Close'."
        )
    tickers = [str(ticker) for ticker in groups]
    volumes = [name for name in others if _is_volume(name)]
    others = [name for name in others if name not in volumes and not _belongs(name, tickers)]
    if not groups and not volumes:
        return table, None
    if not groups and not others:
        raise InputError(f"The table has only volumes ({listing(volumes)}); give prices.")

    picked = {ticker: _best_close(table, quotes) for ticker, quotes in groups.items()}
    prices = table[[*picked.values(), *others]].set_axis([*picked, *others], axis=1)
    require_unique(prices.columns, "The price table")
    percent = table.attrs.get("percent", [])
    sources = zip(prices.columns, [*picked.values(), *others], strict=True)
    prices.attrs = {"percent": [name for name, source in sources if source in percent]}

    adjusted = [t for t, name in picked.items() if _FIELDS[groups[t][name]] == "adjusted"]
    sentences = {
        "Using the adjusted close for {}.": adjusted,
        "Using the close for {}, as there is no adjusted close.": [
            ticker for ticker in picked if ticker not in adjusted
        ],
        "Left out the volume in {}.": volumes,
    }
    return prices, " ".join(text.format(listing(who)) for text, who in sentences.items() if who)
