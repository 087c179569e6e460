import errno
import json
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import bayesfin as bf


@pytest.fixture(scope="module")
def idata():
    model = bf.models.mean_covariance(bf.datasets.industries().iloc[:, :3])
    return bf.fit(model, method="exact", random_seed=1, progress=False)


@pytest.fixture
def path(idata, tmp_path):
    bf.save(idata, tmp_path / "fit.nc")
    return tmp_path / "fit.nc"


def test_a_new_process_forecasts_the_same_and_dying_in_a_save_harms_nothing(idata, path):
    before = path.read_bytes()
    code = f"""
import os, signal, bayesfin as bf
idata = bf.load({str(path)!r})
print(bf.forecast(idata, 3, random_seed=1).draws.to_numpy().sum().hex(), flush=True)
os.fsync = lambda _: os.kill(os.getpid(), signal.SIGKILL)
bf.save(idata.isel(draw=slice(10), missing_dims="ignore"), {str(path)!r})
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    assert done.returncode == -signal.SIGKILL
    assert done.stdout.strip() == bf.forecast(idata, 3, random_seed=1).draws.to_numpy().sum().hex()
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    "fault", [OSError(errno.ENOSPC, "No space left on device"), KeyboardInterrupt()]
)
def test_a_full_disk_or_ctrl_c_leaves_the_old_file_and_no_other(idata, path, monkeypatch, fault):
    def fail(_):
        raise fault

    before = path.read_bytes()
    monkeypatch.setattr("os.fsync", fail)
    with pytest.raises(type(fault)):
        bf.save(idata.isel(draw=slice(10), missing_dims="ignore"), path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_a_loaded_fit_can_overwrite_its_own_file_and_keeps_its_permissions(idata, path):
    path.chmod(0o600)
    bf.save(bf.load(path), path)
    assert bf.load(path).equals(idata)
    assert path.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("kept", [0, 0.001, 0.5, 0.999])
def test_a_truncated_file_is_refused(path, kept):
    content = path.read_bytes()
    path.write_bytes(content[: int(kept * len(content))])
    with pytest.raises(bf.InputError, match="cut short"):
        bf.load(path)


def test_foreign_newer_and_unregistered_files_are_refused(idata, path):
    def rewritten(change):
        spec, copy = json.loads(idata.attrs["bayesfin"]), idata.copy()
        change(spec)
        copy.attrs["bayesfin"] = json.dumps(spec)
        copy.to_netcdf(path)
        return bf.load(path)

    with pytest.raises(bf.InputError, match=r"format version 99.*upgrade"):
        rewritten(lambda spec: spec.update(format=99))
    with pytest.raises(bf.InputError, match=r"'os\.system', which is not registered"):
        bf.forecast(rewritten(lambda spec: spec["parts"][0].update(model="os.system")))
    xr.Dataset({"rain": ("day", [1.0])}).to_netcdf(path)
    with pytest.raises(bf.InputError, match="not written by bayesfin"):
        bf.load(path)
    with pytest.raises(bf.InputError, match="no file"):
        bf.load(path.with_name("absent.nc"))
    with pytest.raises(bf.InputError, match="folder that exists"):
        bf.save(idata, path.parent / "absent" / "fit.nc")


@pytest.mark.parametrize("name", ["mean_covariance", "garch"])
def test_fits_stored_in_format_1_still_open_and_forecast(name):
    stored = bf.load(Path(__file__).parent / "stored" / f"{name}-format-1.nc")
    predictive, mu = bf.forecast(stored, draws=100), stored.posterior["mu"]
    assert bf.verdict(stored).status == "good"
    assert predictive.as_of == stored.observed_data.indexes["date"][-1]
    np.testing.assert_allclose(predictive.mean, mu.mean(("chain", "draw")))


@pytest.mark.parametrize(
    ("name", "first_mean", "first_variance"),
    [
        ("mean_covariance-late", 0.00884768983521, 0.000725287521664),
        ("capm-late", 0.00695045745976, 0.000910552720538),
        ("black_litterman-active", 0.00527726624958, 0.00861597871943),
    ],
)
def test_format_1_keeps_the_priors_that_have_since_changed(name, first_mean, first_variance):
    """The figures are those that version 0.1.0 forecast from the same files."""
    predictive = bf.forecast(bf.load(Path(__file__).parent / "stored" / f"{name}-format-1.nc"))
    assert predictive.mean.iloc[0] == pytest.approx(first_mean, rel=1e-9)
    assert predictive.cov.iloc[0, 0] == pytest.approx(first_variance, rel=1e-9)
