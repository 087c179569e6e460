"""`pytest -m slow tests/calibration`. REPLICATIONS=5 in the environment makes a quick trial."""

import gc
import importlib
import os
from pathlib import Path

import numpy as np
import pytest

from bayesfin.models.parts import errors
from tests.calibration.ranks import FALSE_ALARM, calibrate, share_below, uniformity

HERE = Path(__file__).parent
REPLICATIONS = int(os.environ.get("REPLICATIONS", 100))
CASES = {
    path.stem: importlib.import_module(f"tests.calibration.cases.{path.stem}").CASE
    for path in sorted((HERE / "cases").glob("*.py"))
}


@pytest.fixture(autouse=True)
def _spare_the_collector():
    """Thousands of small fits otherwise spend a sixth of their time rescanning the imports."""
    gc.freeze()
    yield
    gc.unfreeze()


def record(record_property, name, method, result):
    cells = [name, method, result.replications, result.entries, f"{result.p_value:.2g}"]
    cells += [result.failed_fits, "passes" if result.passes else f"fails, on `{result.worst}`"]
    print(row := f"| {' | '.join(map(str, cells))} |")
    record_property("calibration", row)


def test_every_factory_has_a_case():
    assert not {path.stem for path in (HERE.parent / "contract/cases").glob("*.py")} - set(CASES)


@pytest.mark.parametrize(("shift", "width"), [(0, 1), (0.6, 1), (0, 0.6), (0, 1.6)])
def test_ranks_tell_a_right_posterior_from_a_wrong_one(shift, width):
    rng = np.random.default_rng(0)
    shares = share_below(rng.normal(shift, width, (100, 100)), rng.normal(size=100), rng)
    assert (3 * uniformity(shares[:, None]).min() > FALSE_ALARM) == ((shift, width) == (0, 1))


@pytest.mark.slow
@pytest.mark.parametrize(("name", "method"), [(n, m) for n, c in CASES.items() for m in c.methods])
def test_is_calibrated(name, method, record_property):
    result = calibrate(CASES[name], method, REPLICATIONS)
    record(record_property, f"`{name}`", method, result)
    assert result.passes, result


@pytest.mark.slow
def test_a_t_with_the_wrong_variance_is_caught(monkeypatch, record_property):
    right = errors.StudentT.log_density

    def unstandardised(self, add, e, variance, nu):
        return right(self, add, e, variance * nu / (nu - 2), nu)

    monkeypatch.setattr(errors.StudentT, "log_density", unstandardised)
    result = calibrate(CASES["garch"], "nuts", REPLICATIONS)
    record(record_property, "broken: `garch`, variance read as scale", "nuts", result)
    assert result.p_value < FALSE_ALARM


@pytest.mark.slow
def test_squares_that_count_twice_are_caught(monkeypatch, record_property):
    right = errors.Normal.joint_log_density
    monkeypatch.setattr(errors.Normal, "joint_log_density", lambda *given: 2 * right(*given))
    result = calibrate(CASES["regression"], "nuts", REPLICATIONS)
    record(record_property, "broken: `regression`, squares counted twice", "nuts", result)
    assert result.p_value < FALSE_ALARM
