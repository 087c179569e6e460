"""The accounts of one strategy: trades, their costs, and weights that drift in between."""

from dataclasses import dataclass, field

import numpy as np

from bayesfin.portfolio.arguments import DUST


@dataclass
class Ledger:
    """Holdings as fractions of wealth, and what each period brought. The rest is in cash.

    A trade's cost comes out of wealth first, so a period returns (1 - cost)(1 + w'r) - 1.
    """

    held: np.ndarray
    cost_rates: np.ndarray
    returns: list[float] = field(default_factory=list)
    costs: list[float] = field(default_factory=list)
    weights: list[np.ndarray] = field(default_factory=list)
    turnover: list[float] = field(default_factory=list)
    ruined: bool = False
    # The rows in which an asset was held and had no return.
    gaps: list[tuple[int, int]] = field(default_factory=list)
    # What was sold while it had no price, and so is settled at the next.
    unsettled: np.ndarray | float = 0.0

    def hold(
        self, target: np.ndarray, returns: np.ndarray, rates: np.ndarray, halted: np.ndarray
    ) -> None:
        """Trade to `target`, then let it drift through `returns`, where NaN keeps a price."""
        if self.ruined:
            return
        traded = np.abs(target - self.held)
        self.unsettled = self.unsettled + halted * (self.held - target)
        self.held, cost = target, float(self.cost_rates @ traded)
        self.weights.append(target)
        self.turnover.append(float(traded.sum()))
        for row, rate in zip(returns, rates, strict=True):
            if (missing := np.isnan(row) & (np.abs(self.held) > DUST)).any():
                self.gaps += [(len(self.returns), asset) for asset in missing.nonzero()[0].tolist()]
            moves = np.nan_to_num(row)
            values, settled = self.held * (1 + moves), np.sum(self.unsettled * moves)
            growth = values.sum() + (1 - self.held.sum()) * (1 + rate) + settled
            self.ruined = bool(growth <= 0 or cost >= 1)
            self.returns.append(-1.0 if self.ruined else (1 - cost) * growth - 1)
            self.costs.append(cost)
            if self.ruined:
                return
            self.held, cost = values / growth, 0.0
            self.unsettled = self.unsettled * (moves == 0) / growth
