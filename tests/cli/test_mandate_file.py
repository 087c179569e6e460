import re
from pathlib import Path

import pytest

import bayesfin as bf
from bayesfin import portfolio as pf
from bayesfin.cli.mandate_file import read_mandate

ASSETS = ["gold", "crude oil", "BRK.B"]
VIEW = 'market_weights = "equal"\n[[views]]\n'


@pytest.fixture
def read(tmp_path):
    def read(text, assets=ASSETS, encoding="utf-8"):
        (tmp_path / "m.toml").write_bytes(text.encode(encoding))
        return read_mandate(tmp_path / "m.toml", assets)

    return read


def test_the_documented_file_gives_the_same_weights_as_python(read):
    page = (Path(__file__).parents[2] / "docs" / "mandate-file.md").read_text()
    returns = bf.datasets.industries()
    mandate = read(re.search(r"```toml\n(.*?)```", page, re.S)[1], returns.columns)
    even = dict.fromkeys(returns, 1 / 12)
    model = {
        "market_weights": even,
        "tau": 0.05,
        "risk_aversion": 3,
        "views": [
            bf.View({"Hlth": 1, "Money": -1}, 0.03, confidence=0.6),
            bf.View(["Enrgy", "Utils"], 0.08, interval=(0.06, 0.10)),
        ],
    }
    terms = {
        "bounds": dict.fromkeys(returns, (0, 0.25)) | {"Money": (0.05, 0.1)},
        "current": even,
        "benchmark": even,
        "cost": 0.0005,
        "constraints": [
            pf.GroupLimit(["Enrgy", "Utils"], upper=0.2),
            pf.Turnover(0.4),
            pf.TrackingError(0.02),
        ],
    }

    def weights(model, terms):
        idata = bf.fit(bf.models.black_litterman(cov=12 * returns.cov(), **model), method="exact")
        return pf.max_utility(bf.forecast(idata, draws=100), 3, **terms).weights

    found = weights(*mandate)
    assert found.to_dict() == pytest.approx(weights(model, terms).to_dict(), abs=1e-5)
    assert found["Money"] == pytest.approx(0.05)
    assert found[["Enrgy", "Utils"]].sum() == pytest.approx(0.2)


def test_limits_alone(read):
    model, terms = read('[limits]\nleverage = 1.6\nholdings = 2\ncurrent = {"BRK.B" = 1}')
    assert model == {}
    assert terms == {
        "current": {"gold": 0, "crude oil": 0, "BRK.B": 1},
        "constraints": [pf.Leverage(1.6), pf.MaxHoldings(2)],
    }
    assert read("") == ({}, {})


def test_market_values_become_the_benchmarks_shares(read):
    text = """
        market_premium = 0.05
        market_weights = {7203 = 30, 6758 = 10}
        limits.benchmark = "market"
    """
    model, terms = read(text, [6758, 7203])
    assert model["risk_aversion"] == "implied"
    assert terms == {"benchmark": {6758: 0.25, 7203: 0.75}}


def test_a_file_from_notepad(read):
    text = VIEW + 'assets = "Öl"\nvalue = 0.04\n'
    saved = read(text.replace("\n", "\r\n"), ["Öl"], "utf-8-sig")
    assert saved.model["views"] == [bf.View("Öl", 0.04)]
    with pytest.raises(bf.InputError, match="save it as UTF-8"):
        read(text, ["Öl"], "utf-16")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\ntau = 5%", "not valid TOML.*line 2"),
        ("tau = " + "[" * 5000, "not valid TOML"),
        ("taux = 1", "unknown key 'taux'; known here are 'market_weights'"),
        ("[limits]\ntau = 1", "limits: unknown key 'tau'.*last \\[section\\]"),
        ("tau = 0.05", "'tau' needs market_weights"),
        ('market_weights = "equal"\ntau = "0.05"', "tau: must be a number"),
        ('market_weights = "equal"\ntau = true', "tau: must be a number"),
        ('market_weights = "equal"\ntau = ' + "9" * 400, "tau: must be a number"),
        ('market_weights = "equal"\nrisk_aversion = 2\nmarket_premium = 0.1', "leave out one"),
        ("market_weights = {gold = 1}", "market_weights: .*no value for 'crude oil'"),
        ("market_weights = {BRK.B = 1}", 'write "BRK.B"'),
        ("market_weights = [1, 2, 3]", "table by asset name or one of 'equal'"),
        ('market_weights = "equal"\n[views]\nvalue = 1', "double brackets"),
        (VIEW + 'assets = "gold"', "views: entry 1: 'value' is missing"),
        (VIEW + 'assets = "tin"\nvalue = 0.1', "entry 1: assets: .*unknown name 'tin'"),
        (VIEW + "assets = []\nvalue = 0.1", "at least one asset"),
        (VIEW + 'assets = "gold"\nvalue = 5', "write 5% as 0.05"),
        (VIEW + 'assets = "gold"\nvalue = nan', "value: must be a number"),
        (VIEW + 'assets = "gold"\nvalue = 0.1\nsd = 0.1\nconfidence = 0.5', "only one of"),
        ("limits = 3", "limits: must be a table"),
        ("limits.bounds = 0.25", "bounds: must be a pair"),
        ("limits.asset_bounds.gold = [0]", "asset_bounds: gold: must be a pair"),
        ("limits.holdings = 2.5", "holdings: it must be a whole number"),
        ("limits.turnover = 0.2", "turnover needs current"),
        ("limits.tracking_error = 0.02", "tracking_error needs benchmark"),
        ('limits.benchmark = "market"', "one of 'equal', not 'market'"),
        ('limits = {current = "cash", cost = {gold = 0.001}}', "cost: .*no value for"),
        ('[[limits.groups]]\nassets = ["gold"]', "groups: entry 1: .*lower=, upper= or both"),
    ],
)
def test_a_fault_is_named_with_its_place(read, text, message):
    with pytest.raises(bf.InputError, match=f"m.toml: .*{message}"):
        read(text)


def test_a_missing_file(tmp_path):
    with pytest.raises(bf.InputError, match="can't be read: No such file"):
        read_mandate(tmp_path / "none.toml", ASSETS)
