"""Real series that ship inside the package, all in decimals. See bundled/NOTICE for credits."""

from importlib.resources import files

import pandas as pd

__all__ = ["factors", "industries", "nasdaq", "oil", "predictors", "size_portfolios", "sp500"]


def _load(stem: str) -> pd.DataFrame:
    with (files("bayesfin.data") / "bundled" / f"{stem}.csv").open("rb") as file:
        return pd.read_csv(file, index_col="date", parse_dates=True, date_format="%Y-%m-%d")


def industries() -> pd.DataFrame:
    """Monthly total returns of Kenneth French's 12 US industries, 1949-01 to 2017-03.

    Returns
    -------
    DataFrame
        Decimal simple returns on month ends, one column per industry.

    Examples
    --------
    >>> industries().shape
    (819, 12)
    """
    return _load("industries")


def factors() -> pd.DataFrame:
    """Monthly Fama-French factors, momentum and the bill return, 1949-01 to 2017-03.

    Returns
    -------
    DataFrame
        Decimal simple returns on month ends. "Mkt-RF", "SMB", "HML" and "Mom" are excess or
        long-short returns; "RF" is the one-month Treasury bill's return over the month.

    Examples
    --------
    >>> list(factors())
    ['Mkt-RF', 'SMB', 'HML', 'Mom', 'RF']
    """
    return _load("factors")


def size_portfolios() -> pd.DataFrame:
    """Monthly total returns of 9 size-value and 9 size-momentum portfolios, 1949-01 to 2017-03.

    Returns
    -------
    DataFrame
        Decimal simple returns on month ends. Names give quintiles: "S1V5" is the smallest firms
        with the highest book-to-market ratio, "S5M1" the largest with the worst past returns.

    Examples
    --------
    >>> size_portfolios().filter(like="V").shape
    (819, 9)
    """
    return _load("size_portfolios")


def predictors() -> pd.DataFrame:
    """Monthly predictors of US stock returns, 1949-01 to 1993-06, on the dates of `factors`.

    Each row comes from prices up to its date, so it may predict the next month's return.

    Returns
    -------
    DataFrame
        Annual decimals: "dividend_yield" (of the S&P 500, averaged over the month), "bill_rate"
        (12 times the month's bill return) and "default_spread" (Baa less Aaa bond yield).

    Examples
    --------
    >>> list(predictors())
    ['dividend_yield', 'bill_rate', 'default_spread']
    """
    return _load("predictors")


def sp500() -> pd.Series:
    """Daily returns of the S&P 500 price index (no dividends), 1999 to 2018.

    Returns
    -------
    Series
        Decimal simple returns, named "SP500".

    Examples
    --------
    >>> len(sp500())
    5030
    """
    return _load("sp500")["SP500"]


def nasdaq() -> pd.Series:
    """Daily returns of the NASDAQ Composite price index (no dividends), 1999 to 2018.

    Returns
    -------
    Series
        Decimal simple returns, named "NASDAQ".

    Examples
    --------
    >>> len(nasdaq())
    5030
    """
    return _load("nasdaq")["NASDAQ"]


def oil() -> pd.Series:
    """Daily returns of the West Texas Intermediate spot price, 1986-01-03 to 2019-01-03.

    Returns
    -------
    Series
        Decimal simple returns, named "WTI". The return after a holiday spans it.

    Examples
    --------
    >>> oil().name
    'WTI'
    """
    return _load("oil")["WTI"]
