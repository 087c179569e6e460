"""Files and tables in: reading, checking, returns, frequency and bundled data sets."""

from bayesfin.data import datasets

__all__ = ["datasets"]
