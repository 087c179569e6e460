"""The panels in a folder, and a model's forecast of one."""

from pathlib import Path

import pandas as pd
import pymc as pm

import bayesfin as bf
from bayesfin.inference.exact import obstacle
from bayesfin.models.registry import specs_of

RATE = "RF"
# Daily panels of single stocks or coins hold survivors, whose means are too high to allocate on.
FUNDS = ("multiasset", "etf")


def read(folder):
    files = sorted(Path(folder).glob("*.csv*"))
    return {
        file.name.split(".")[0]: pd.read_csv(file, index_col=0, parse_dates=True)
        for file in files
        if not file.name.startswith("levels_")
    }


def assets(table):
    return table.drop(columns=RATE, errors="ignore")


def is_daily(table):
    return table.index.to_series().diff().median() < pd.Timedelta(days=5)


def monthly_rates(tables):
    return next((x[RATE] for x in tables.values() if RATE in x and not is_daily(x)), None)


def for_allocation(tables):
    """Give the monthly panels of total returns, and those of funds by month."""
    chosen = {}
    for name, table in tables.items():
        if not is_daily(table) and RATE not in table:
            chosen[name] = table
        elif any(word in name for word in FUNDS):
            chosen[f"{name} by month"] = ((1 + table).resample("ME").prod() - 1).iloc[1:]
    return chosen


def forecast(model, past, **reading):
    """Give the one-period forecast, by exact draws where the model has them."""
    made = model(past, **reading)
    if isinstance(made, pm.Model):
        quick = {} if obstacle(specs_of(made)) else {"method": "exact", "draws": 8}
        made = bf.fit(made, random_seed=1, progress=False, **quick)
    return made if isinstance(made, bf.Predictive) else bf.forecast(made, draws=1000, random_seed=1)
