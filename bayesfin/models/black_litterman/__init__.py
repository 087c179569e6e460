"""The Black-Litterman model, and views for it from a strategy or a ranking."""

from bayesfin.models.black_litterman.factory import black_litterman

__all__ = ["black_litterman"]
