import io
import json
from pathlib import Path

import pandas as pd
import pytest

import bayesfin as bf
from bayesfin.cli import risk_report, volatility
from bayesfin.cli.book_file import read_weights
from bayesfin.data.returns import check_returns
from tests.contract.cases.dcc_garch import RETURNS

ASSETS = pd.Index(["Öl", "B, Inc.", "C"])


@pytest.fixture
def risk(run):
    RETURNS.assign(unused=0.0).to_csv("pair.csv")
    return lambda options, code=0: run(f"risk pair.csv {options}", code)


@pytest.mark.xdist_group("dcc_garch")
def test_a_book_equals_the_four_steps_and_its_parts_sum_to_it(risk):
    out, _ = risk(
        "--weights NASDAQ=-4e5,SP500=1e6 --model garch --seed 1 --format csv --plot parts.png"
    )
    table = pd.read_csv(io.StringIO(out), index_col=["holding", "horizon", "level"])
    parts = table.drop("book", level=0).groupby(["horizon", "level"]).sum()
    pd.testing.assert_frame_equal(parts, table.loc["book"])
    assert parts.index.tolist() == [(1, 0.95), (1, 0.99), (10, 0.95), (10, 0.99)]
    assert (table.xs("NASDAQ")["expected shortfall"] < 0).all()
    assert Path("parts.png").read_bytes().startswith(b"\x89PNG")

    idata = bf.fit(bf.models.dcc_garch(RETURNS), random_seed=2, progress=False)
    expected = bf.forecast(idata, 10, draws=100_000, random_seed=2)
    # Each 99% VaR is good to about 1%.
    assert parts.loc[(10, 0.99), "value at risk"] == pytest.approx(
        expected.value_at_risk(0.99, {"SP500": 1e6, "NASDAQ": -4e5}), rel=0.06
    )


@pytest.mark.parametrize(
    ("options", "description"),
    [
        ("--column SP500", "gjr with skew_t errors"),
        ("--weights SP500=5", "gjr with skew_t errors"),
        ("--column SP500 --model switching_garch", "switching_garch with t errors"),
        ("--weights SP500=5,NASDAQ=1", "gjr with t errors, joined by DCC"),
    ],
)
def test_backtest_takes_the_book_and_the_default_model_of_risk(
    risk, run, monkeypatch, options, description
):
    seen = []

    def stop(plan):
        seen.append(plan)
        raise bf.InputError("seen")

    plan = volatility.plan
    monkeypatch.setattr(volatility, "plan", lambda *given: stop(plan(*given)))
    risk(options, code=2)
    run(f"backtest pair.csv {options}", code=2)
    assert [each.description for each in seen] == [description] * 2
    assert seen[0].factory.keywords == seen[1].factory.keywords


def test_other_columns_add_no_dates_and_no_faults(run, monkeypatch):
    prices = (1 + RETURNS).cumprod().asfreq("D").assign(coin=1.0, delisted=None, spread=-1.0)
    prices.to_csv("prices.csv")
    seen = []

    def stop(plan, seed):
        seen.append(plan.returns)
        raise bf.InputError("seen")

    monkeypatch.setattr(risk_report, "fit", stop)
    run("risk prices.csv --prices --weights SP500=1,NASDAQ=1", code=2)
    read = check_returns(seen[0]).table
    pd.testing.assert_frame_equal(read, RETURNS[1:], check_index_type=False)


@pytest.mark.slow
def test_the_backtest_of_a_book_equals_the_library(risk, run):
    Path("book.csv").write_text('Ticker,Value\nNASDAQ,"-$400,000"\nSP500,"$900,000"\n')
    options = "--weights book.csv --model garch --window 490 --seed 1 --format json --plot b.png"
    (found,) = json.loads(run(f"backtest pair.csv {options}")[0])["rows"]
    book = {"SP500": 9e5, "NASDAQ": -4e5}
    expected = bf.backtest_risk(
        RETURNS, bf.models.dcc_garch, window=490, weights=book, random_seed=1
    )
    assert found["forecasts"] == 10
    assert found["mean_value_at_risk"] == pytest.approx(expected.value_at_risk.mean())


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        "SP500=60%,NASDAQ=40% --dependence copula",
        "SP500=1",
        "SP500=1,NASDAQ=1 --dependence constant",
    ],
)
def test_other_books(risk, options):
    book, *parts = json.loads(
        risk(f"--weights {options} --horizon 1 --level 0.99 --format json --seed 1")[0]
    )["rows"]
    assert book["value_at_risk"] == pytest.approx(sum(part["value_at_risk"] for part in parts))
    assert 0.02 < book["value_at_risk"] / book["weight"] < 0.1


@pytest.mark.parametrize(
    "content",
    [
        'Öl,1500.5\n"B, Inc.",-250\n'.encode(),
        '\ufeffasset,amount\r\n"B, Inc.", "($250.00)"\r\nC,0\r\n\r\nÖl,"$1,500.50"\r\n'.encode(),
        "Titel;Betrag;\nÖl;1.500,5;\nB, Inc.;-250;\n".encode("cp1252"),
        "Öl\t150050%\nB, Inc.\t-25000%".encode("utf-16"),
    ],
)
def test_a_file_as_users_save_it_gives_the_same_book(content, tmp_path):
    (tmp_path / "book.csv").write_bytes(content)
    held = read_weights([str(tmp_path / "book.csv")], ASSETS, None, None)
    assert held.to_dict() == {"Öl": 1500.5, "B, Inc.": -250}


@pytest.mark.parametrize(
    "text",
    [
        "Holdings; fund 1\n\nName,Amount\nÖl,15.5\nC,-2",
        "sep=;\nName;Amount\n;EUR\nÖl;15,5\nC;-2",
        "Amount,Name\n15.5,Öl\n-2,C",
    ],
)
def test_titles_and_the_order_of_columns_change_nothing(text, tmp_path):
    (tmp_path / "book.csv").write_bytes(text.encode())
    held = read_weights([str(tmp_path / "book.csv")], ASSETS, None, None)
    assert held.to_dict() == {"Öl": 15.5, "C": -2}


def test_workbooks_words_and_pairs(tmp_path):
    pd.Series({"C": 0.25, "Öl": 0.75}, name="weight").to_excel(tmp_path / "book.xlsx")
    for given in ([str(tmp_path / "book.xlsx")], ["C=25%, Öl=75%"], ["C=.25", "Öl=0.75"]):
        assert read_weights(given, ASSETS, None, None).to_dict() == {"Öl": 0.75, "C": 0.25}
    assert read_weights(["B, Inc.=2"], ASSETS, None, None).to_dict() == {"B, Inc.": 2}
    assert read_weights(["equal"], ASSETS, None, None).tolist() == [1 / 3] * 3


@pytest.mark.parametrize(
    ("options", "book", "message"),
    [
        ("--weights Gold=1", "", "unknown name 'Gold'"),
        ("--weights SP500=1,SP500=2", "", "repeats the name"),
        ("--weights SP500=0,5,NASDAQ=0,5", "", "not NAME=AMOUNT"),
        ("--weights SP500=1,000", "", "has a comma"),
        ("--weights SP500=lots", "", "'lots' is not a number"),
        ("--weights SP500=", "", "is no amount"),
        ("--weights SP500=0", "", "holds nothing"),
        ("--weights 0.5,0.5", "", "as in A=0.6,B=0.4"),
        ("--weights book.csv", "SP500;1.000\nNASDAQ;2.000", "--decimal"),
        ("--weights book.csv", "SP500,x\nNASDAQ,2", "line 1, column 'amount': 'x'"),
        ("--weights book.csv", "SP500,1\nNASDAQ,\n", "line 2, column 'amount': '' is no amount"),
        ("--weights book.csv", "SP500,60%\nNASDAQ,40", "no percent sign"),
        ("--weights book.csv", "Title\nGold,5\nSP500,1", "unknown name 'Gold'"),
        ("--dependence copula", "", "pass --weights"),
        ("--weights SP500=1 --dependence dcc", "", "no effect"),
        ("--weights SP500=1,NASDAQ=1 --model egarch", "", "pass --dependence copula"),
    ],
)
def test_bad_books_exit_2_with_one_line(risk, options, book, message):
    Path("book.csv").write_text(book)
    out, err = risk(options, code=2)
    assert not out
    assert message in err.splitlines()[-1]


def test_a_copula_joins_a_seven_day_asset_to_a_five_day_one(run):
    prices = (1 + RETURNS).cumprod()
    coin = prices["NASDAQ"].asfreq("D").interpolate().rename("coin")
    prices[["SP500"]].join(coin, how="outer").to_csv("mixed.csv")
    prices.rename(columns={"NASDAQ": "coin"}).to_csv("plain.csv")
    options = "--prices --weights SP500=1,coin=1 --dependence copula --horizon 1 --format json"
    (mixed, notes), (plain, _) = (
        run(f"risk {x}.csv {options} --seed 1") for x in ("mixed", "plain")
    )
    assert "compounded into the next trading day" in notes
    found, expected = (json.loads(x)["rows"][0]["value_at_risk"] for x in (mixed, plain))
    assert found == pytest.approx(expected, rel=0.06)  # each is good to about 1%
