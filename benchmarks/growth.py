"""How the CPU time and peak memory of a default fit and forecast grow with dates and assets.

The data are simulated. This redraws docs/images/growth.png when all of it runs.
"""

from functools import partial
from pathlib import Path

import matplotlib.pyplot as plt

import bayesfin as bf
from benchmarks import series
from benchmarks.measuring import apart, once, peak_gigabytes, show

PICTURE = Path(__file__).parents[1] / "docs/images/growth.png"
VOLATILITY = {"mu": 3e-4, "level": -9.4, "phi": 0.98, "sigma": 0.17}
models = bf.models


def stochastic_volatility(dates):
    simulated = bf.simulate(models.stochastic_volatility, VOLATILITY, dates, random_seed=1)
    return models.stochastic_volatility(simulated["returns"])


def of_days(factory):
    return lambda dates: factory(series.daily_panel(dates, 1))


def of_assets(factory, *arguments):
    return lambda assets: factory(series.panel(360, assets, 5)[0], *arguments)


JOBS = {
    "garch": (
        "dates",
        of_days(partial(models.garch, variance="garch", errors="t")),
        (500, 5000, 50_000),
    ),
    "stochastic_volatility": ("dates", stochastic_volatility, (500, 2000, 8000)),
    "stable": ("dates", of_days(models.stable), (500, 2000, 8000)),
    "mean_covariance": ("assets", of_assets(models.mean_covariance), (5, 15, 50)),
    "mean_covariance, exact": ("assets", of_assets(models.mean_covariance), (15, 100, 500)),
    "factor_model": ("assets", of_assets(models.factor_model, 5), (20, 200, 500)),
    "dcc_garch": ("assets", lambda n: models.dcc_garch(series.daily_panel(2000, n)), (2, 5, 12)),
}


def measure(name, size):
    axis, build, _ = JOBS[name]
    model, method = build(size), "exact" if name.endswith("exact") else None
    options = {"method": method, "progress": False, "random_seed": 1}
    seconds, _ = once(lambda: bf.forecast(bf.fit(model, **options)))
    return {"model": name, "axis": axis, "size": size, "seconds": seconds, "GB": peak_gigabytes()}


def rows(names):
    for name in names:
        apart(measure, name, JOBS[name][2][0])  # compiles
        yield from (apart(measure, name, size) for size in JOBS[name][2])


def draw(table):
    figure, axes = plt.subplots(2, 2, figsize=(8, 5.5), sharex="col", layout="constrained")
    for (top, bottom), axis in zip(axes.T, ("dates", "assets"), strict=True):
        for name, part in table[table["axis"] == axis].groupby("model", sort=False):
            top.loglog(part["size"], part["seconds"], "o-", label=name)
            bottom.semilogx(part["size"], part["GB"], "o-")
        top.set(ylabel="CPU seconds", ylim=(0.8, 120))
        top.legend(
            frameon=False, ncols=2, fontsize="small", loc="lower left", bbox_to_anchor=(0, 1)
        )
        for scale in (top.xaxis, top.yaxis):
            scale.set_major_formatter("{x:,.0f}")
        bottom.set(xlabel=axis.capitalize(), ylabel="Peak memory (GB)", ylim=(0, 1.3))
    PICTURE.parent.mkdir(exist_ok=True)
    figure.savefig(PICTURE, dpi=100)


def main(options):
    table = show(rows(options.chosen(JOBS)))
    if not options.only:
        draw(table)
