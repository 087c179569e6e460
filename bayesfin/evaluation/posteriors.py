"""Posterior draws of labelled quantities, and their table."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import pandas as pd

from bayesfin.display import PERCENT, Displayed, Summary


@dataclass(frozen=True, eq=False, repr=False)
class Posterior(Displayed):
    """Draws of some quantities.

    Attributes
    ----------
    draws : DataFrame
        A row for each posterior draw; the columns are quantities, then what they are of.
    prob : float
        The probability inside the equal-tailed intervals of `table`.
    """

    title: str
    draws: pd.DataFrame
    prob: float
    facts: Mapping[str, object] = field(default_factory=dict)

    @property
    def table(self) -> pd.DataFrame:
        """By quantity: the `mean`, and the `lower`, `median` and `upper` of the posterior."""
        ends = self.draws.quantile([(1 - self.prob) / 2, 0.5, (1 + self.prob) / 2]).T
        ends.columns = ["lower", "median", "upper"]
        return pd.concat([self.draws.mean().rename("mean"), ends], axis=1)

    def _summary(self) -> Summary:
        facts = {"posterior draws": len(self.draws), "intervals": f"{self.prob:.0%}", **self.facts}
        return Summary(self.title, facts, self.table, dict.fromkeys(self.facts, PERCENT), ".4f")
