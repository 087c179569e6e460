"""However a table is saved, it reads back as written or is refused."""

import csv
import io

import numpy as np
import pandas as pd
import pytest

from bayesfin.errors import InputError

FORMATS = ["%Y-%m-%d", "%Y%m%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%d-%b-%y", "%b %d, %Y"]
NAMES = ["AAPL", "BRK.B", "Low", "7203", "Smith, Jones", "S&P 500", "Lo 10", "NA", "Stock", "a;b"]


def saved_table(rng):
    """A table, the bytes of a file that holds it, and the options that describe the file."""

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    start = pd.Timestamp("1985-01-01") + pd.Timedelta(days=int(rng.integers(9000)))
    dates = pd.date_range(start, periods=rng.integers(1, 70), freq=pick("B", "W", "MS", "ME"))
    names = rng.choice(NAMES, rng.integers(1, 5), replace=False).tolist()
    places = pick(0, 2, 3, 3, 6)
    values = rng.normal(pick(0, 2), 1, (len(dates), len(names))) * pick(1, 100, 1000, 1e6)
    values = values.round(places)
    values[1:, 1:][rng.random(values[1:, 1:].shape) < 0.1] = np.nan
    group, decimal = pick(("", "."), (",", "."), ("", ","), (".", ","), ("\xa0", ","), ("'", "."))
    affix, missing, form = pick("{}", "{}", "${}", "{}%"), pick("", "NA", "-"), pick(*FORMATS)

    def spell(value):
        digits = f"{value:,.{places}f}".translate({44: group, 46: decimal})
        return missing if np.isnan(value) else affix.format(digits)

    rows = [[f"{day:{form}}", *map(spell, row)] for day, row in zip(dates, values, strict=True)]
    rows = rows[:: pick(1, -1)]
    rows.insert(rng.integers(len(rows) + 1), [])
    title = pick([], [["Closing prices, daily"], []], [["Exported", "2024-05-01"], []])
    rows = [*title, [pick("Date", "", "Fecha"), *names], *rows, *pick([], [[], ["Source: us"]])]
    text = io.StringIO()
    dialect = {"delimiter": pick(*",;\t"), "lineterminator": pick("\n", "\r\n")}
    csv.writer(text, quoting=pick(csv.QUOTE_MINIMAL, csv.QUOTE_ALL), **dialect).writerows(rows)
    raw = text.getvalue().encode(pick("utf-8", "utf-8-sig", "utf-16", "cp1252"))
    options = {"decimal": decimal, "dayfirst": form.startswith("%d")}
    return pd.DataFrame(values, dates, names), raw, options


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "seeds", [range(150), pytest.param(range(150, 2000), marks=pytest.mark.slow)]
)
def test_table_reads_back_or_the_error_names_the_option_that_settles_it(read, seeds):
    for seed in seeds:
        written, raw, options = saved_table(np.random.default_rng(seed))
        try:
            table = read(raw)
        except InputError as error:
            assert "--dayfirst" in str(error) or "--decimal" in str(error), (seed, raw[:200])
            table = read(raw, **options)
        assert list(table) == list(written), (seed, raw[:200])
        assert list(table.index) == list(written.index), (seed, raw[:200])
        np.testing.assert_array_equal(table, written, err_msg=f"{seed} {raw[:200]}")
