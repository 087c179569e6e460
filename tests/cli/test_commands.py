import io
import json
import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bayesfin as bf
from bayesfin.cli import output
from bayesfin.display import Summary

RETURNS, FACTORS = bf.datasets.industries().iloc[-120:, :4], bf.datasets.factors()[-120:]


def weights(run, options):
    out, _ = run(f"allocate {options} --seed 1 --format csv")
    return pd.read_csv(io.StringIO(out), index_col=0)["weight"]


def test_allocate_equals_the_four_steps(run):
    model = bf.models.mean_covariance(
        bf.datasets.industries(), risk_free=bf.datasets.factors()["RF"]
    )
    idata = bf.fit(model, method="exact", random_seed=1, progress=False)
    expected = bf.portfolio.max_sharpe(bf.forecast(idata, random_seed=1)).weights
    np.testing.assert_allclose(weights(run, ""), expected, atol=1e-12)
    out, err = run("allocate --plot weights.png")
    assert out.startswith("Maximum Sharpe ratio")
    assert err.startswith("Reading the data...")
    assert Path("weights.png").read_bytes().startswith(b"\x89PNG")


def test_prices_percent_and_percent_signs_give_the_same_weights(run):
    prices = (1 + bf.datasets.industries().iloc[-121:, :4]).cumprod()
    prices[::-1].to_csv("prices.csv", sep=";", decimal=",")
    (RETURNS * 100).to_csv("percent.csv")
    RETURNS.map("{:.2%}".format).to_csv("signs.csv")
    expected = weights(run, "returns.csv")
    for options in ("prices.csv --prices", "percent.csv --unit percent", "signs.csv"):
        np.testing.assert_allclose(weights(run, options), expected, atol=1e-5)


def test_exact_pricing_holds_only_the_market(run):
    FACTORS[["Mkt-RF", "RF"]].to_csv("factors.csv")
    found = weights(
        run, "returns.csv factors.csv --risk-free RF --model capm --factor Mkt-RF --mispricing-sd 0"
    )
    assert found["Mkt-RF"] == pytest.approx(1, abs=1e-4)


def test_a_mandate_brings_views_and_limits(run, tmp_path):
    views = 'market_weights = "equal"\n[[views]]\nassets = "Durbl"\nvalue = 0.4\nconfidence = 0.9\n'
    (tmp_path / "mandate.toml").write_text(views + "[limits]\nbounds = [0, 0.4]\n")
    out, _ = run(
        "allocate returns.csv --risk-free 0.01 --mandate mandate.toml --format json --seed 1"
    )
    result = json.loads(out)
    assert result["model"] == "black_litterman"
    assert result["rows"][1]["asset"] == "Durbl"
    assert result["rows"][1]["weight"] == pytest.approx(0.4)


def test_current_weights_bring_trades(run, tmp_path):
    (tmp_path / "mandate.toml").write_text("[limits]\nbounds = [0, 0.4]\ncurrent = {Durbl = 1}\n")
    out, _ = run("allocate returns.csv --mandate mandate.toml --format json --seed 1")
    for row in json.loads(out)["rows"]:
        assert row["trade"] == pytest.approx(row["weight"] - (row["asset"] == "Durbl"))


def test_names_stay_text(run):
    names = ["=SUM(A1)", "@x", "[red]$a^{$", "\x1b[2Jz"]
    RETURNS.set_axis(names, axis=1).to_csv("names.csv")
    assert weights(run, "names.csv").index[:3].tolist() == ["'=SUM(A1)", "'@x", "[red]$a^{$"]
    out, _ = run("allocate names.csv --plot names.png")
    assert "[red]$a^{$" in out
    assert "\x1b" not in out


@pytest.mark.xdist_group("garch")
def test_risk_uses_the_adjusted_close(run):
    returns = bf.datasets.sp500()[-401:]
    adjusted = 100 * (1 + returns).cumprod()
    quotes = dict.fromkeys(["Open", "High", "Low", "Close"], adjusted[::-1].to_numpy())
    pd.DataFrame(quotes | {"Adj Close": adjusted, "Volume": 1e6}).to_csv("quotes.csv")
    out, err = run(
        "risk quotes.csv --prices --horizon 1 --level 0.99 --format json --seed 1 --plot v.png"
    )
    assert "adjusted close" in err
    expected = bf.forecast(bf.fit(bf.models.garch(returns[1:]), random_seed=2), random_seed=2)
    # Each 99% VaR is good to about 1%.
    assert json.loads(out)["rows"][0]["value_at_risk"] == pytest.approx(
        expected.value_at_risk(0.99), rel=0.06
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    "model", ["garch", "switching_garch", "stochastic_volatility --errors normal --leverage"]
)
def test_risk_takes_each_model(run, model):
    bf.datasets.nasdaq()[-400:].to_csv("nasdaq.csv")
    table = pd.read_csv(
        io.StringIO(run(f"risk nasdaq.csv --model {model} --format csv --seed 1")[0])
    )
    assert (table["expected shortfall"] > table["value at risk"]).all()
    assert table["value at risk"].is_monotonic_increasing


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("allocate absent.csv", "absent.csv"),
        ("allocate returns.csv --prices", "looks like returns, not prices; leave out --prices"),
        ("allocate returns.csv --prices --unit percent", "no effect with --prices"),
        ("allocate --prices", "describes a FILE"),
        ("allocate returns.csv --risk-free 4", "--risk-free 4 is not an annual decimal"),
        ("allocate returns.csv --risk-free Bills", "nor one of the columns"),
        ("allocate returns.csv --objective max_sharpe", "needs --risk-free"),
        ("allocate returns.csv --model capm", "need --factor"),
        ("allocate returns.csv --column Gold", "unknown name 'Gold'"),
        ("allocate --objective target_return --target 0.9", "0.9"),
        ("allocate --target 0.1", "--target goes with"),
        ("allocate --plot absent/a.png", "folder that exists"),
        ("backtest returns.csv", "--window 120 leaves none"),
        ("backtest --model capm --level 0.95", "--level has no effect"),
        ("backtest --weights equal --cost 0", "--cost has no effect with --weights"),
        ("backtest --model gjr --leverage", "--model gjr"),
        ("allocate --horizon 0", "--horizon must be"),
        ("allocate --seed -1", "'--seed'"),
        ("allocate --format xml", "'xml' is not one of"),
        ("risk --weigths equal", "--weights"),
        ("risk --horizon", "requires an argument"),
        ("allocate --risk-aversion -1", "--risk-aversion must be"),
        ("rusk", "No such command"),
        ("allocate returns.csv --column risk_free", "unknown name 'risk_free'"),
        ("backtest --model gjr --cost 0.001", "--cost has no effect"),
        ("backtest --start 1950-01-01", "--start needs 120 dates before it"),
        ("backtest returns.csv --model garch", "with --column"),
        ("risk returns.csv", "with --column"),
        ("risk --level 99", "such as 0.99"),
        ("risk --leverage", "--model gjr"),
        ("risk --model switching_garch --errors ged", "choose from"),
    ],
)
def test_bad_input_exits_2_with_one_line(run, line, message):
    out, err = run(line, code=2)
    (error,) = (text for text in err.splitlines() if not text.endswith("..."))
    assert not out
    assert error.startswith("Error: ")
    assert message in error.replace("90.00%", "0.9")


def test_reading_and_optimising_do_not_import_pymc_and_help_imports_nothing_heavy():
    code = """
import sys, bayesfin.cli, bayesfin as bf
try:
    bayesfin.cli.main(["backtest", "--help"])
except SystemExit as exit_:
    assert exit_.code == 0
assert "numpy" not in sys.modules
bf.read_table, bf.to_returns
bf.portfolio.min_variance(bf.Predictive.from_draws(bf.datasets.industries()))
assert not {"pymc", "pytensor", "numba"} & set(sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_prices_leave_the_rate_as_it_is_and_make_factors_excess(run):
    market = (FACTORS["Mkt-RF"] + FACTORS["RF"]).rename("Mkt-RF")
    prices = (1 + RETURNS.join(market)).cumprod()
    prices.join(FACTORS["RF"]).to_csv("prices.csv")
    prices.assign(RF=np.linspace(3, 4, 120)).to_csv("yields.csv")
    RETURNS.join(FACTORS[["Mkt-RF", "RF"]])[1:].to_csv("returns.csv")
    options = "--risk-free RF --model capm --factor Mkt-RF"
    np.testing.assert_allclose(
        weights(run, f"prices.csv --prices {options}"),
        weights(run, f"returns.csv {options}"),
        atol=1e-5,
    )
    assert "not an annual yield" in run(f"allocate yields.csv --prices {options}", code=2)[1]
    prices.join(100 * FACTORS["RF"]).to_csv("percent.csv")
    np.testing.assert_allclose(
        weights(run, f"percent.csv --prices --unit percent {options}"),
        weights(run, f"returns.csv {options}"),
        atol=1e-5,
    )
    prices.assign(RF=0.04).to_csv("decimals.csv")
    assert "48% a year" in run(f"allocate decimals.csv --prices {options}", code=2)[1]


def test_a_column_of_quotes_can_be_named(run):
    prices = (1 + RETURNS).cumprod()
    prices.set_axis(["Open", "High", "Low", "Close"], axis=1).to_csv("quotes.csv")
    found = weights(run, "quotes.csv --prices --column Open --column Close")
    assert found.index.tolist() == ["Open", "Close"]


def test_json_has_no_nan_or_infinity(capsys):
    table = pd.DataFrame({"Sharpe ratio": [np.inf, np.nan, 0.5]})
    output.show(Summary("Title", {"a fact": np.nan}, table), "json")
    result = json.loads(capsys.readouterr().out)
    assert result["a_fact"] is None
    assert [row["sharpe_ratio"] for row in result["rows"]] == [None, None, 0.5]


def test_a_read_only_picture_is_refused_at_once(run, monkeypatch):
    Path("kept.png").write_text("kept")
    monkeypatch.setattr(os, "access", lambda path, mode: mode != os.W_OK or Path(path).is_dir())
    assert "read-only" in run("allocate --plot kept.png", code=2)[1]


def test_a_mandate_holds_in_a_backtest_before_an_asset_starts(run):
    RETURNS.assign(Durbl=RETURNS["Durbl"][-2:]).to_csv("late.csv")
    groups = '[{assets = ["Durbl", "NoDur"], upper = 0}, {assets = "Durbl", upper = 0.1}]'
    limits = f"benchmark = {{Manuf = 1}}\ntracking_error = 0.5\ngroups = {groups}"
    Path("mandate.toml").write_text(f'market_weights = "equal"\n[limits]\n{limits}')
    options = "--window 60 --start 2017-01-01 --risk-free 0 --objective min_variance"
    out, _ = run(f"backtest late.csv {options} --mandate mandate.toml --seed 1 --format json")
    same = f"--column Manuf --column Enrgy {options} --seed 1 --format json"
    expected, _ = run(f"backtest returns.csv {same}")
    markowitz = [json.loads(text)["rows"][2]["return"] for text in (out, expected)]
    assert markowitz[0] == pytest.approx(markowitz[1], abs=1e-5)


def test_backtest_equals_the_library(run):
    mandate = "[limits]\nbounds = [0, 0.5]\nasset_bounds = {Durbl = [0.1, 0.2]}\n"
    Path("mandate.toml").write_text(mandate)
    options = "--window 60 --start 2017-01-01 --cost 0.002 --mandate mandate.toml --plot w.png"
    rows = json.loads(run(f"backtest returns.csv {options} --format json")[0])["rows"]
    bounds = dict.fromkeys(RETURNS, (0, 0.5)) | {"Durbl": (0.1, 0.2)}
    utility = partial(bf.portfolio.max_utility, risk_aversion=3, bounds=bounds, cost=0.002)
    expected = bf.backtest(RETURNS[-63:], portfolio=utility, window=60, cost=0.002).summary()
    np.testing.assert_allclose([row["return"] for row in rows], expected["return"], atol=1e-7)
    assert Path("w.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.slow
def test_backtest_tests_risk_on_workers_and_resumes(run):
    line = "backtest --level 0.99 --window 500 --start 2018-01-01 --seed 1 --format csv --folder f"
    out, _ = run(f"{line} --workers 1 --plot b.png")
    saved = {path: path.stat().st_mtime_ns for path in Path("f").iterdir()}
    assert pd.read_csv(io.StringIO(out))["forecasts"].tolist() == [251]
    assert run(line)[0] == out
    assert {path: path.stat().st_mtime_ns for path in Path("f").iterdir()} == saved
