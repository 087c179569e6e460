"""Wall time from the start of a process to its answer, with the compile cache empty and full."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks import series
from benchmarks.measuring import show

READ = "import bayesfin as bf; y = bf.read_table('nyse.csv'); "
FIT = READ + "bf.fit(bf.models.garch(y[-{}:], 'garch', errors='t'), progress=False)"
SAMPLE = (
    READ
    + "import pymc as pm; pm.sample(model=bf.models.garch(y[-2000:], 'garch', 1, 1, 't'), chains=4)"
)
PYTHON, COMMAND = [sys.executable, "-c"], [str(Path(sys.executable).with_name("bayesfin"))]
JOBS = {
    "t-GARCH, cold": [*PYTHON, FIT.format(2000)],
    "t-GARCH, warm": [*PYTHON, FIT.format(2000)],
    "t-GARCH, warm, other dates": [*PYTHON, FIT.format(1900)],
    "t-GARCH by pm.sample, first": [*PYTHON, SAMPLE],
    "t-GARCH by pm.sample, warm": [*PYTHON, SAMPLE],
    "import pymc, nutpie": [*PYTHON, "import pymc, nutpie"],
    "bayesfin --help": [*COMMAND, "--help"],
    "bayesfin allocate, 30 assets": [*COMMAND, "allocate", "panel.csv", "--risk-free", "0"],
    "bayesfin risk, 4000 days, first": [*COMMAND, "risk", "nyse.csv"],
    "bayesfin risk, 4000 days, warm": [*COMMAND, "risk", "nyse.csv"],
    "bayesfin backtest, 20 years": [*COMMAND, "backtest", "panel.csv", "--risk-free", "0"],
}


def rows(names, folder):
    series.nyse().rename("NYSE").rename_axis("date").to_csv(folder / "nyse.csv")
    series.panel(360, 30)[0].rename_axis("date").to_csv(folder / "panel.csv")
    caches = {"PYTENSOR_FLAGS": f"base_compiledir={folder}/a", "NUMBA_CACHE_DIR": f"{folder}/b"}
    for name in names:
        started = time.perf_counter()
        subprocess.run(
            JOBS[name], cwd=folder, env=os.environ | caches, capture_output=True, check=True
        )
        yield {"job": name, "wall seconds": time.perf_counter() - started}


def main(options):
    with tempfile.TemporaryDirectory() as folder:
        show(rows(options.chosen(JOBS), Path(folder)))
