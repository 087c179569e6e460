"""Factor risk models: statistical, macroeconomic and fundamental."""

from bayesfin.models.factor_risk.factory import factor_evidence, factor_model
from bayesfin.models.factor_risk.fundamental import cross_section

__all__ = ["cross_section", "factor_evidence", "factor_model"]
