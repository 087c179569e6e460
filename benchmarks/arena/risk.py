"""How well a covariance forecast, made from a rolling window, describes the returns that follow."""

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.covariance import ledoit_wolf

import bayesfin as bf
from benchmarks.arena import panels

# The window, the periods for which a forecast is held, and the periods in a year.
DAILY, MONTHLY = (1000, 21, 252), (120, 1, 12)
MANY_ASSETS, FORECASTS_OF_MANY = 100, 24
LEAST_SHARE_OF_DATES = 0.9
REFERENCE = "Ledoit-Wolf"


def ewma(past):
    half_life = 125 if panels.is_daily(past) else 36
    weights = 0.5 ** (np.arange(len(past))[::-1] / half_life)
    return (past.T * weights) @ past / weights.sum()


PEERS = {
    REFERENCE: lambda past: ledoit_wolf(past)[0],
    "Ledoit-Wolf, one factor": lambda past: bf.baselines.ledoit_wolf(past).cov,
    "EWMA": ewma,
}


def windows(table):
    """Give each past and future, cut to what the peers need: the same assets, and no gaps."""
    window, held, _ = DAILY if panels.is_daily(table) else MONTHLY
    origins = range(window, len(table) - held + 1, held)
    if table.shape[1] > MANY_ASSETS:
        origins = origins[:: -(-len(origins) // FORECASTS_OF_MANY)]
    for row in origins:
        past, future = table.iloc[row - window : row], table.iloc[row : row + held]
        kept = past[:held].notna().any() & past[-held:].notna().any() & future.notna().any()
        kept &= past.notna().mean() >= LEAST_SHARE_OF_DATES
        if len(future := future.loc[:, kept].dropna()):
            yield past.loc[:, kept], future.to_numpy()


def scores(cov, future):
    """Give the Gaussian score, and the squared returns of two books, raw and standardised."""
    assets = len(cov := np.asarray(cov))
    law = stats.multivariate_normal(cov=stats.Covariance.from_cholesky(np.linalg.cholesky(cov)))
    least = np.linalg.solve(cov, np.ones(assets))
    found = {"score": np.mean(law.logpdf(future)) / assets}
    for book, weights in (("least", least / least.sum()), ("equal", np.full(assets, 1 / assets))):
        found[book] = np.mean((future @ weights) ** 2)
        found[f"{book} bias"] = found[book] / (weights @ cov @ weights)
    return found


def rows(panel, table, models):
    found = {name: [] for name in (*models, *PEERS)}
    for past, future in windows(table):
        # The peers see the dates with no gap, renumbered so that they stay one period apart.
        whole = past.dropna().set_axis(past.index[: len(past.dropna())])
        for name, model in models.items():
            found[name].append(scores(panels.forecast(model, past).cov, future))
        for name, peer in PEERS.items():
            found[name].append(scores(peer(whole), future))
    per_year = (DAILY if panels.is_daily(table) else MONTHLY)[2]
    reference = pd.DataFrame(found[REFERENCE])["score"]
    for name, each in found.items():
        each = pd.DataFrame(each)
        gain = each["score"] - reference
        yield {
            "panel": panel,
            "forecast": name,
            f"Gaussian score over {REFERENCE}": f"{gain.mean():z.4f}",
            "its error": f"{gain.sem():.4f}",
            "minimum-variance volatility": f"{np.sqrt(per_year * each['least'].mean()):.2%}",
            "its bias": f"{np.sqrt(each['least bias'].mean()):.2f}",
            "bias of equal weights": f"{np.sqrt(each['equal bias'].mean()):.2f}",
        }
