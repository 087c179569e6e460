"""Value at risk and expected shortfall, of equally likely losses and of a normal loss."""

from statistics import NormalDist

import numpy as np

from bayesfin.errors import InputError


def tail_size(draws: int, level: float) -> float:
    """Count the draws past `level`, which may be a fraction but not less than one."""
    size = round(draws * (1 - level), 8)
    if size < 1:
        raise InputError(
            f"level={level:g} needs at least {np.ceil(round(1 / (1 - level), 4)):,.0f} draws, "
            f"and there are {draws:,}; use more draws or a lower level."
        )
    return size


def loss_quantile(losses: np.ndarray, level: float) -> float:
    """Give the loss that a share `level` of the draws stays under."""
    tail_size(len(losses), level)
    return float(np.quantile(losses, level))


def tail_mean(losses: np.ndarray, level: float) -> float:
    """Average the worst share 1 - `level` of the losses; the draw on the edge counts in part."""
    size = tail_size(len(losses), level)
    edge = np.partition(losses, -int(np.ceil(size)))[-int(np.ceil(size))]
    return float(edge + np.maximum(losses - edge, 0).sum() / size)


def normal_quantile(level: float) -> float:
    """Give the value at risk of a standard normal."""
    return NormalDist().inv_cdf(level)


def normal_tail_mean(level: float) -> float:
    """Give the expected shortfall of a standard normal."""
    return NormalDist().pdf(normal_quantile(level)) / (1 - level)
