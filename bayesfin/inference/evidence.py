"""Marginal likelihoods."""

import xarray as xr

from bayesfin.errors import InputError
from bayesfin.inference.trace import as_fitted, identified, read_spec
from bayesfin.models.registry import family_of


def log_evidence(idata: xr.DataTree) -> float:
    """Give the log marginal likelihood of a fit's data, from its closed form.

    Returns count as decimal simple returns, whatever their unit and kind, so that any two models
    of the same observations can be compared.

    Parameters
    ----------
    idata : DataTree
        A fit, by any method, of an unedited conjugate model with a proper prior.

    Returns
    -------
    float

    Examples
    --------
    >>> model = bf.models.mean_covariance(bf.datasets.industries())
    >>> bf.log_evidence(bf.fit(model, method="exact")) > 0
    True
    """
    parts = (read_spec(identified(idata, None)) or {})["parts"]
    if len(parts) != 1:
        reason = "the model is not the work of one bayesfin factory"
    elif (spec := parts[0])["edited"]:
        reason = f"the model was edited or extended after {spec['model']} built it"
    elif spec["log_evidence"] is None:
        weighted = spec["options"].get("weighted") and "half_life= weights the likelihood"
        lacking = f"the prior is improper, or {spec['model']} does not work it out"
        if not (reason := spec["inexact"] or weighted):
            estimate = family_of(spec).abilities.get("log_evidence")
            if estimate and (found := estimate(as_fitted(idata))) is not None:
                return found
            reason = (
                "the histories have scattered gaps" if spec["options"].get("gibbs") else lacking
            )
    else:
        return spec["log_evidence"]
    raise InputError(
        f"This fit has no marginal likelihood: {reason}. Use a proper conjugate prior, or compare "
        "fits by their predictions, with log_likelihood=True."
    )
