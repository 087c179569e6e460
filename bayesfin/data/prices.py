"""Telling an asset's closing price, or its return, from its other fields."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Hashable, Iterable
from itertools import pairwise

import pandas as pd

from bayesfin.errors import InputError
from bayesfin.labels import listing, require_unique

# Spelled as `plain` leaves them. Where a table has two names for a field, the earlier one wins.
_SPELLINGS = {
    "adjusted": "adjclose adjustedclose closeadj closeadjusted adjusted adjprice adjustedprice "
    "cierreajustado schlusskursbereinigt clotureajustee fechamentoajustado 調整後終値 "
    "adjprcwd adjnav",
    "close": "close closelast closeprice priceclose closingprice pxlast last lastprice "
    "zamkniecie ultimo "
    "cierre schluss schlusskurs zuletzt cloture dernier chiusura fechamento slot laatste simdi "
    "закрытие цена 終値 收盘 收盘价 종가 price prices kurs "
    "clsprc prccd prccm dlyprc mthprc prc settle nav",
    "open": "open openprice priceopen pxopen otwarcie apertura eroffnung eroffn erster "
    "ouverture ouv abertura opening ac\u0131l\u0131s открытие откр 始値 开盘 开盘价 시가 "
    "opnprc openprc",
    "high": "high highprice pricehigh pxhigh najwyzszy max maximo maxima massimo hoch plushaut "
    "hoog yuksek макс 高値 高 最高 最高价 고가 hiprc askhi",
    "low": "low lowprice pricelow pxlow najnizszy min minimo minima tief plusbas laag dusuk мин "
    "安値 低 最低 最低价 저가 loprc bidlo",
    "volume": "volume volumen wolumen pxvolume объем 出来高 成交量 交易量 거래량 vol hac "
    "totalvolume volumes totalvolumes",
    "size": "marketcap mktcap marketcapitalization marketcapitalisation sharesoutstanding shrout "
    "marketcaps mcap openinterest turnover aum netassets totalnetassets 成交额 总市值",
}
# These are tickers too, so they mean a close only among other fields.
_UNSURE_CLOSES = {"prc", "nav", "settle"}
_RETURNS = [
    "ret",
    "return",
    "returns",
    "totalreturn",
    "dlyret",
    "mthret",
    "dretwd",
    "mretwd",
    "retx",
]
_GAPS = " ._-:/|"
_IN_CURRENCY = r"(in)?(usdt?|eur|gbp|jpy|chf|cad|aud|cny|inr)$"
_FIELDS = {word: field for field, words in _SPELLINGS.items() for word in words.split()}
_RANK = {word: rank for rank, word in enumerate(_FIELDS)}
_CLOSES = {"adjusted", "close"}

# One ticker's columns, each with the word for its field.
type _Quotes = dict[Hashable, str]


def plain(name: Hashable) -> str:
    """A name's letters, without case or accents."""
    letters = "".join(filter(str.isalpha, unicodedata.normalize("NFKD", str(name).casefold())))
    return unicodedata.normalize("NFC", letters)


def _word(name: Hashable) -> str:
    """Spell a field as `plain` does. Digits belong to a ticker, except as in "4. close"."""
    return "" if re.search(r"\d", re.sub(r"^\d\. ", "", str(name))) else plain(name)


def is_close(name: Hashable) -> bool:
    """Whether a column name says "closing price", but not of what."""
    return _FIELDS.get(_word(name)) in _CLOSES and _word(name) not in _UNSURE_CLOSES


def is_return(name: Hashable) -> bool:
    """Whether a column name says "return", but not of what."""
    return _word(name) in _RETURNS


def return_field(fields: Iterable[str]) -> str | None:
    """The field that holds total returns, or else any returns."""
    return min(filter(is_return, fields), key=lambda x: _RETURNS.index(plain(x)), default=None)


def one_field(table: pd.DataFrame, field: str) -> pd.DataFrame:
    """One field of a long table from `read_table`, with a column for each asset."""
    if ticker := table.attrs.get("ticker"):
        return table[[field]].set_axis([ticker], axis=1)
    # "Close A" belongs to the field "Close", and "Close bid A" to "Close bid".
    longer = tuple(f"{x} " for x in table.attrs["fields"] if x.startswith(f"{field} "))
    names = [x for x in table.columns if x.startswith(f"{field} ") and not x.startswith(longer)]
    return table[names].rename(columns=lambda name: name.removeprefix(f"{field} "))


def _split(name: Hashable, field_first: bool) -> tuple[str, str] | None:
    """Part "Adj Close AAPL" or "AAPL.Close" into the field's word and the ticker."""
    text = " ".join(map(str, name)) if isinstance(name, tuple) else str(name)
    cuts = [
        (text[: gap.start()], text[gap.end() :])
        for gap in re.finditer(f"[{re.escape(_GAPS)}]+", text)
    ]
    pairs = cuts[::-1] if field_first else [(after, before) for before, after in cuts]
    for field, ticker in pairs:
        if ticker and _word(field) in _FIELDS:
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


def _by_field(table: pd.DataFrame) -> dict[str, _Quotes]:
    """The closes of a long table whose other fields have unknown names."""
    fields = table.attrs.get("fields", [])
    if (
        not (closes := [field for field in fields if _FIELDS.get(_word(field)) in _CLOSES])
        and fields
    ):
        raise InputError(
            f"Each asset has the fields {listing(fields)}, and none is plainly its price; name "
            "that one 'Close', or pick it with --column."
        )
    groups: dict[str, _Quotes] = defaultdict(dict)
    for field in [] if "ticker" in table.attrs else closes:
        for ticker in one_field(table, field):
            groups[ticker][f"{field} {ticker}"] = _word(field)
    return groups


def _best_close(table: pd.DataFrame, quotes: _Quotes) -> Hashable:
    closes = [name for name, word in quotes.items() if _FIELDS[word] in _CLOSES]
    return min(closes, key=lambda name: (table[name].isna().all(), _RANK[quotes[name]]))


def _is_no_price(name: Hashable) -> bool:
    """Whether a name says volume or size. Short forms are left alone: "Low Vol" is a portfolio."""
    parts = re.split(f"[{re.escape(_GAPS)}]+|(?<=[a-z])(?=[A-Z])", str(name))
    words = [plain(x) for x in parts] + [plain(a + b) for a, b in pairwise(parts)]
    words = [word for word in words if word not in ("vol", "hac", "aum", "turnover")]
    return any(_FIELDS.get(word) in ("volume", "size") for word in words)


def _of_one_asset(names: list[Hashable], named: bool) -> _Quotes:
    """The known fields, if the columns are those of one asset; `named` if its ticker is known."""
    words = {name: re.sub(_IN_CURRENCY, "", _word(name)) for name in names}
    quotes = {name: word for name, word in words.items() if word in _FIELDS}
    # A column called just "Price" can't stand beside other assets' prices.
    sure = any(map(is_close, quotes.values())) and len(names) > 1
    likely = _is_quote_table(quotes) and 2 * len(quotes) > len(names)
    return quotes if sure or likely or (named and _fields(quotes) & _CLOSES) else {}


def _belongs(name: Hashable, tickers: set[str]) -> bool:
    """Whether a column such as "Dividends AAPL" is a further field of one of the tickers."""
    text = " ".join(map(str, name)) if isinstance(name, tuple) else str(name)
    cuts = [place for place, letter in enumerate(text) if letter in _GAPS]
    return any(
        x in tickers for x in (text, *(text[:n] for n in cuts), *(text[n + 1 :] for n in cuts))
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
        is known. A plain table passes through, less any column of volumes or market values.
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
    bare = {name: plain(name) for name in names if _word(name) in _FIELDS}
    ticker = table.attrs.get("ticker")
    groups: dict[Hashable, _Quotes] = {}
    groups.update(_by_ticker([name for name in names if name not in bare]) or _by_field(table))
    claimed = {name for quotes in groups.values() for name in quotes}
    others = [name for name in names if name not in claimed]
    unused = []
    if not groups and (own := _of_one_asset(names, bool(ticker))):
        unused = [name for name in names if name not in own]
        groups, others = {ticker or _best_close(table, own): own}, []
    elif _fields(bare) >= {"open", "high", "low"} and len(bare) == len(names):
        raise InputError(
            f"The table has the quote columns {listing(names)} but no close; name one 'Close'."
        )
    tickers = {str(ticker) for ticker in groups}
    volumes = [name for name in others if _is_no_price(name) and not _belongs(name, tickers)]
    others = [name for name in others if name not in volumes and not _belongs(name, tickers)]
    if not groups and not volumes:
        return table, None
    if not groups and not others:
        raise InputError(f"The table has only volumes and sizes ({listing(volumes)}); give prices.")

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
        "Left out the volume or size in {}.": volumes,
        "Left out {}, as further fields of that asset.": unused,
    }
    return prices, " ".join(text.format(listing(who)) for text, who in sentences.items() if who)
