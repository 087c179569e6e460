"""Every factory and variant with default settings, small and large: fit, forecast, save and load.

Times are CPU seconds. The fit counts building, warm-up, the verdict and any retry, and not
compiling. ESS/s is the least bulk ESS among the parameters over that time, and "slower" compares it
with the family's first row. Plain `pm.sample` counts the sampler alone, on the small size.
"""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import nutpie
import pandas as pd

import bayesfin as bf
from benchmarks import series
from benchmarks.measuring import Run, apart, once, peak_gigabytes, show

models = bf.models
DAYS, PANELS = (500, 4000), ((120, 5), (360, 30))


def of_days(factory, **options):
    return DAYS, lambda days: factory(series.nyse()[-days:], **options)


def of_panel(build, sizes=PANELS):
    return sizes, lambda size: build(*series.panel(*size))


def of_regressors(factory, response=lambda y: y, **options):
    def build(size):
        returns, factors = series.panel(size[0], 1, size[1])
        return factory(response(returns.iloc[:, 0]), factors, **options)

    return ((120, 3), (2000, 20)), build


def of_counts(factory):
    def build(days):
        falls = (series.nyse()[-days:] < -0.01).resample("ME")
        return factory(falls.sum(), falls.count())

    return DAYS, build


def of_book(**options):
    return ((500, 3), (2000, 10)), lambda s: models.dcc_garch(series.daily_panel(*s), **options)


def mean_covariance(**options):
    return of_panel(lambda returns, _: models.mean_covariance(returns, **options))


def black_litterman(returns, _):
    view = bf.View({"asset 0": 1, "asset 1": -1}, 0.03, sd=0.02)
    weights = pd.Series(1.0, returns.columns)
    return models.black_litterman(returns, market_weights=weights, views=[view])


def cross_section(returns, factors):
    exposures = np.linalg.lstsq(factors, returns)[0].T
    return models.cross_section(returns, pd.DataFrame(exposures, returns.columns, factors.columns))


WIDE = (120, 20), (360, 200)
garch = partial(of_days, models.garch, variance="garch", errors="t")
switching = partial(of_days, models.switching_garch)
volatility = partial(of_days, models.stochastic_volatility)
ZOO = {
    "binomial": of_counts(models.binomial),
    "poisson": of_counts(models.poisson),
    "logistic": of_regressors(models.logistic, lambda y: y > 0),
    "regression": of_regressors(models.regression),
    "regression:t": of_regressors(models.regression, errors="t"),
    "bma": of_regressors(models.bma),
    "hierarchical_betas": of_panel(models.hierarchical_betas),
    "mean_covariance": mean_covariance(),
    "mean_covariance:half_life": mean_covariance(half_life=60),
    **{f"mean_covariance:{e}": mean_covariance(errors=e) for e in ("t", "skew_normal", "skew_t")},
    "capm": of_panel(lambda r, f: models.capm(r, f.iloc[:, 0], risk_free=0)),
    "apt": of_panel(partial(models.apt, risk_free=0)),
    "apt:untraded": of_panel(partial(models.apt, risk_free=0, traded=False)),
    "predictive_var": of_panel(models.predictive_var, ((120, 1), (360, 10))),
    "black_litterman": of_panel(black_litterman),
    "garch": garch(),
    **{f"garch:{e}": garch(errors=e) for e in ("normal", "skew_t", "ged")},
    **{f"garch:{v}": garch(variance=v) for v in ("gjr", "egarch", "absolute")},
    "garch:arma": garch(ar=1, ma=1),
    "garch:in_mean": garch(in_mean=True),
    "switching_garch": switching(),
    "switching_garch:gjr": switching(variance="gjr"),
    "switching_garch:path": switching(form="path"),
    "stochastic_volatility": volatility(),
    "stochastic_volatility:t": volatility(errors="t"),
    "stochastic_volatility:leverage": volatility(leverage=True),
    "stochastic_volatility:jumps": volatility(jumps=True),
    "dcc_garch": of_book(),
    "dcc_garch:normal": of_book(errors="normal"),
    "factor_model": of_panel(lambda r, _: models.factor_model(r, 3), WIDE),
    "factor_model:observed": of_panel(lambda r, f: models.factor_model(r, factors=f), WIDE),
    "cross_section": of_panel(cross_section, WIDE),
    "mixture": of_days(models.mixture),
    "stable": of_days(models.stable),
    "extreme_value": of_days(models.extreme_value),
    "extreme_value:garch": of_days(models.extreme_value, variance="garch"),
}


def compile_only(name):
    sizes, build = ZOO[name]
    bf.fit(build(sizes[0]), draws=8, chains=1, retry=False, progress=False)


def measure(name, size, plain):
    building, model = once(lambda: ZOO[name][1](size))
    fitting, idata = once(lambda: bf.fit(model, random_seed=1, progress=False))
    names = [
        variable.name
        for variable in model.free_RVs
        if variable.name in idata.posterior
        and not {"date", "calendar"} & set(idata.posterior[variable.name].dims)
    ]
    run = Run.of(idata, names, building + fitting)
    row = {"model": name, "size": size, **run.figures(), "verdict": bf.verdict(idata).status}
    row["verdict"] += ", retried" * bf.verdict(idata).retried
    row["forecast"] = np.nan
    if name.split(":")[0] not in ("binomial", "poisson", "logistic"):
        exog = dict.fromkeys(model.coords["regressor"], 0.0) if "y" in model else None
        row["forecast"], _ = once(lambda: bf.forecast(idata, exog=exog, force=True))
    with tempfile.TemporaryDirectory() as folder:
        row["save"], _ = once(lambda: bf.save(idata, Path(folder, "fit.nc")))
        row["load"], _ = once(lambda: bf.load(Path(folder, "fit.nc")))
    row |= {"GB": peak_gigabytes(), "pm.sample ESS/s": np.nan, "gap": np.nan}
    if plain and not model.discrete_value_vars:
        compiled = nutpie.compile_pymc_model(model)
        seconds, trace = once(lambda: nutpie.sample(compiled, chains=4, seed=1, progress_bar=False))
        theirs = Run.of(trace, names, seconds)
        row |= {"pm.sample ESS/s": theirs.figures()["ESS/s"], "gap": run.gap(theirs)}
    return row


def rows(names, plain):
    first = {}
    for name in names:
        apart(compile_only, name)
        for size in ZOO[name][0]:
            row = apart(measure, name, size, plain and size == ZOO[name][0][0])
            sibling = first.setdefault((name.split(":")[0], size), row["ESS/s"])
            yield row | {"slower": sibling / row["ESS/s"]}


def main(options):
    show(rows(options.chosen(ZOO), options.plain))
