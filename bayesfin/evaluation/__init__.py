"""Judging models, assets and portfolios."""

import lazy_loader

# A test of efficiency on a Predictive must not pay for importing PyMC.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
