"""Nodes and weights for the integral of exp(-s) g(s) over s > 0, where g may be singular at 0."""

import numpy as np


def decay_rule(first: float, step: float) -> tuple[np.ndarray, np.ndarray]:
    """Give the trapezoid rule in u from `first`, for s = exp(u - exp(-u)) up to about 40."""
    u = np.arange(first, 3.8, step)
    nodes = np.exp(u - np.exp(-u))
    return nodes, step * nodes * (1 + np.exp(-u)) * np.exp(-nodes)
