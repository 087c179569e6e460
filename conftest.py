"""Settings for all tests, and what every docstring example may use without importing it."""

import os
import sys

# Workers and chains already fill the cores.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("MPLBACKEND", "Agg")

import numpy as np
import pandas as pd
import pytest

import bayesfin as bf


@pytest.fixture(autouse=True)
def _doctest_setting(request, doctest_namespace):
    doctest_namespace.update(bf=bf, np=np, pd=pd)
    if isinstance(request.node, pytest.DoctestItem):
        request.getfixturevalue("monkeypatch").chdir(request.getfixturevalue("tmp_path"))


@pytest.fixture(autouse=True)
def _closed_figures():
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")
