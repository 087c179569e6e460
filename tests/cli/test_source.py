"""Which columns of a file become assets, and the screen on the command line."""

import io

import numpy as np
import pandas as pd
import pytest

import bayesfin as bf

RETURNS, FACTORS = bf.datasets.industries().iloc[-120:, :3], bf.datasets.factors()[-120:]
PRICES = 50 * (1 + RETURNS).cumprod()


def allocated(run, table, options=""):
    table.to_csv("table.csv")
    out, err = run(f"allocate table.csv {options} --seed 1 --format csv")
    return pd.read_csv(io.StringIO(out), index_col=0), err


def test_the_size_and_volume_of_a_coin_are_not_assets(run):
    price = PRICES.iloc[:, 0]
    table = pd.DataFrame(
        {"price": price, "market_cap": price**2, "total_volume": price[::-1].array}
    )
    result, notes = allocated(run, table, "--prices")
    assert list(result.index) == ["price"]
    assert "Using the close for 'price'" in notes


@pytest.mark.parametrize("options", ["", "--risk-free 0"])
def test_the_rate_is_named_and_left_out(run, options):
    result, notes = allocated(run, FACTORS, options)
    assert list(result.index) == list(FACTORS.columns.drop("RF"))
    assert "'RF' looks like the risk-free rate" in notes


def test_the_rate_may_be_chosen_and_a_stock_may_be_called_rf(run):
    assert "RF" in allocated(run, FACTORS, "--column SMB --column RF")[0].index
    for table, options in ((RETURNS, ""), (PRICES, "--prices")):
        assert "RF" in allocated(run, table.set_axis(["A", "B", "RF"], axis=1), options)[0].index
    assert "'Mkt-RF' looks like an excess return" in allocated(run, FACTORS, "--risk-free RF")[1]


def test_a_long_table_gives_one_field(run):
    expected, _ = allocated(run, RETURNS[1:])
    long = pd.DataFrame({"PRC": PRICES.stack(), "RET": RETURNS.stack()})
    long = long.rename_axis(["date", "ticker"])
    long.iloc[:3, 1] = np.nan
    renamed = long.set_axis(["Level", "Gain"], axis=1)
    for table, options in (long, ""), (long, "--prices"), (renamed, "--prices --column Level"):
        pd.testing.assert_frame_equal(allocated(run, table, options)[0], expected, atol=1e-5)
    for options in ("", "--prices"):
        assert "fields 'Level', 'Gain'" in run(f"allocate table.csv {options}", code=2)[1]


def test_dirty_prices_name_the_option_that_lets_them_through(run):
    prices = PRICES.copy()
    prices.iloc[60:, 0] /= 10
    assert allocated(run, prices, "--prices")[1].count("10-for-1 split") == 1
    prices.iloc[30, 0] *= 100
    prices.to_csv("table.csv")
    assert "--trust 'NoDur'" in run("allocate table.csv --prices", code=2)[1]
    assert "split" not in allocated(run, prices, "--prices --trust NoDur")[1]
    assert "unknown name 'Nodur'" in run("allocate table.csv --prices --trust Nodur", code=2)[1]
    assert "leave out --prices" in run("allocate returns.csv --prices", code=2)[1]


@pytest.mark.parametrize(("table", "options"), [(RETURNS, ""), (PRICES, "--prices")])
def test_a_high_rate_needs_confirming(run, table, options):
    table.assign(Yield=0.015).to_csv("table.csv")
    line = f"allocate table.csv --risk-free Yield --objective min_variance {options}"
    assert "--trust 'risk_free'" in run(line, code=2)[1]
    run(f"{line} --trust risk_free")


def test_frequency_compounds_returns_and_the_rate(run):
    table = RETURNS.join(FACTORS["RF"])["2008":"2016"]
    expected, _ = allocated(run, (1 + table).resample("QE").prod() - 1, "--risk-free RF")
    options = "--risk-free RF --frequency quarterly --unit percent"
    np.testing.assert_allclose(allocated(run, 100 * table, options)[0], expected, atol=1e-5)
