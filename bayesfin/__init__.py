"""Bayesian methods in finance as a PyMC model zoo."""

import lazy_loader

# Reading a file or solving a portfolio must not pay for importing PyMC.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
