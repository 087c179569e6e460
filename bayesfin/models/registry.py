"""What bayesfin knows about a model beyond its graph, and the mark that ties the two together."""

import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pymc as pm
from pytensor.graph.traversal import ancestors
from pytensor.tensor.shape import SpecifyShape

from bayesfin.data.lead_lag import LeadLag
from bayesfin.data.returns import Returns
from bayesfin.errors import InputError
from bayesfin.kernels.graphs import fingerprint, unviewed
from bayesfin.labels import listing

# An unused coordinate is the one mark that survives copying, pm.do and pm.observe.
_MARK = "bayesfin_spec"
_families: dict[str, "Family"] = {}
ABILITIES = (
    *("simulate", "exact", "log_likelihood", "joint_log_likelihood", "one_step", "onwards"),
    *("volatility", "regimes", "jumps", "correlations", "predict", "start"),
    *("impulse_responses", "factor_scores", "subsets", "views", "belief", "also_pricing"),
    "log_evidence",
)


@dataclass(frozen=True)
class Family:
    """A registered model: its name, and the functions that work on its fits."""

    name: str
    abilities: Mapping[str, Callable[..., Any]]
    filters: bool

    def ability(self, name: str) -> Callable[..., Any]:
        """Give one of the registered functions, or say which models have it."""
        if name not in self.abilities:
            able = [family.name for family in _families.values() if name in family.abilities]
            raise InputError(f"{self.name} has no {name!r}; models that do: {listing(able)}.")
        return self.abilities[name]

    def describe(
        self,
        model: pm.Model,
        returns: Returns | None,
        parameters: Iterable[str],
        *,
        response: str = "returns",
        sampler: Mapping[str, Any] | None = None,
        settings: Iterable[str] = (),
        unstored: Iterable[str] = (),
        interchangeable: Mapping[str, str] | None = None,
        inexact: str | None = "this variant has no closed-form posterior",
        chained: bool = False,
        method: str = "nuts",
        log_evidence: float | None = None,
        lead_lag: bool = True,
        **options: Any,
    ) -> pm.Model:
        """Mark a finished model as one of this family, and return it.

        Parameters
        ----------
        model : pymc.Model
        returns : Returns or None
            What `check_returns` gave; None for a model of something else.
        parameters : iterable of str
            The variables through which priors reach the likelihood. Users may change their priors
            or fix them; any other edit of the likelihood stops forecasts.
        response : str
            The observed variable that holds the returns.
        sampler : mapping, optional
            nutpie settings that suit the model.
        settings : iterable of str
            Those of `parameters` that stay out of the posterior group when they are constants.
        interchangeable : mapping, optional
            The `dim` of states that the prior treats alike, and the variable that they go `by`.
        unstored : iterable of str
            Variables too large to keep for every draw.
        inexact : str or None
            Why the family's `exact` does not hold for this model. Pass None where it does.
        chained : bool
            Whether `exact` runs a Markov chain. It is then called once for each chain, and its
            draws are judged by R-hat.
        method : {"nuts", "exact"}
            The default of `fit`, for as long as the model is unedited.
        log_evidence : float, optional
            The log marginal likelihood, where the prior is proper and it has a closed form. Give
            it with `returns.table` in the input's own unit; that table's Jacobian is added here.
        lead_lag : bool
            Whether forecasts allow for markets that close at different hours, where the returns
            show that. Pass False for a model in which one asset's return already follows another's.
        **options
            Whatever the family's functions need to know, as JSON values. `of_all_dates` lists
            data that grows with the sample yet has no date axis, which a refit takes from the fit.
        """
        if log_evidence is not None and returns is not None:
            jacobian = returns.convention.log_jacobian(returns.table.to_numpy())
            log_evidence += np.nansum(jacobian)
        if returns is not None:
            options["trading"] = returns.trading.stored()
            table, per_year = returns.table, returns.convention.periods_per_year
            if lead_lag and (lags := LeadLag.detect(table, per_year, returns.others.get("X"))):
                options["lead_lag"] = asdict(lags)
        spec = {
            "model": self.name,
            "name": model.prefix,
            "options": options,
            "convention": returns and asdict(returns.convention),
            "assets": returns and returns.table.columns.tolist(),
            "response": response,
            "parameters": list(parameters),
            "observed": [model.name_of(variable.name) for variable in model.observed_RVs],
            "derived": [model.name_of(variable.name) for variable in model.deterministics],
            "sampler": dict(sampler or {}),
            "settings": list(settings),
            "interchangeable": interchangeable,
            "unstored": list(unstored),
            "inexact": inexact,
            "chained": chained,
            "method": method,
            "log_evidence": log_evidence,
        }
        spec |= {"likelihood": _likelihood_digest(model.root, spec), "whole": _whole_digest(model)}
        model.add_coord(model.name_for(_MARK), [json.dumps(spec, default=lambda x: x.item())])
        return model


def register(name: str, *, filters: bool = False, **abilities: Callable[..., Any] | None) -> Family:
    """Add a model, so that `forecast` and all that builds on it work on its fits.

    The factory ends with ``return family.describe(model, ...)``. docs/extending.md has a whole
    example, and lists every ability.

    Parameters
    ----------
    name : str
        Stored with each fit. Registering it again replaces the functions, as rerunning a cell does.
    filters : bool
        Whether forecasts depend on the latest returns, so that `new_data=` has an effect.
    **abilities : callable
        Each takes a `Fitted` first. ``simulate(fit, ahead)`` gives a `Simulation` for `forecast`.
        ``volatility(fit, kind, rng)`` and ``log_likelihood(fit, rng)`` give draws by dates; the
        latter is needed where the model's own pointwise density is not one given the past alone.
        ``joint_log_likelihood(fit, rng)`` adds the other series that the model explains, and
        ``one_step(fit, rng)`` draws each observed date given the past: draws by dates by assets.
        ``exact(fit, size, rng)`` gets a `Fitted` with no draws, and gives `size` posterior draws of
        each free variable by name, for ``method="exact"``; it may give Deterministics too.
        ``predict(fit, X, rng)`` gives the `Outcomes` at what a user passed to `predict`.

    Returns
    -------
    Family

    Examples
    --------
    >>> bf.register("my_model", simulate=lambda fit, ahead: ...).name
    'my_model'
    """
    if unknown := [key for key in abilities if key not in ABILITIES]:
        raise InputError(f"register has no ability {listing(unknown)}; use {', '.join(ABILITIES)}.")
    given = {key: function for key, function in abilities.items() if function is not None}
    if name in _families and _is_built_in(_families[name].abilities) and not _is_built_in(given):
        raise InputError(f"{name!r} is one of bayesfin's own models; choose another name.")
    _families[name] = Family(name, given, filters)
    return _families[name]


def users_families() -> list[Family]:
    """Give the models that were registered from outside bayesfin."""
    return [family for family in _families.values() if not _is_built_in(family.abilities)]


def family_of(spec: Mapping[str, Any]) -> Family:
    """Look a spec's model up. Nothing is ever imported by a name in a file."""
    if spec["model"] not in _families:
        raise InputError(
            f"This is a fit of {spec['model']!r}, which is not registered; "
            "first run the code that calls bayesfin.register for it."
        )
    return _families[spec["model"]]


def specs_of(model: pm.Model) -> list[dict[str, Any]]:
    """Read the mark of each factory in a model, and note what was edited since.

    `likelihood_edited` means that the family's functions no longer describe the model;
    `edited` covers any change at all, to priors and data too.
    """
    specs = [json.loads(v[0]) for key, v in model.coords.items() if key.split("::")[-1] == _MARK]
    for spec in specs:
        spec["likelihood_edited"] = spec.pop("likelihood") != _likelihood_digest(model, spec)
        # Fixing what is only computed from the parameters would change nothing, without a word.
        derived = {full_name(spec, x) for x in spec.pop("derived") if x not in spec["parameters"]}
        spec["likelihood_edited"] |= any(v.name in derived for v in model.data_vars)
        spec["digest"] = _whole_digest(model)
        spec["edited"] = spec.pop("whole") != spec["digest"]
    return specs


def full_name(spec: Mapping[str, Any], name: str) -> str:
    """Give a variable's name in the whole model."""
    return f"{spec['name']}::{name}" if spec["name"] else name


def _is_built_in(abilities: Mapping[str, Callable[..., Any]]) -> bool:
    modules = [getattr(function, "__module__", None) or "" for function in abilities.values()]
    return any(module.startswith("bayesfin.") for module in modules)


def _likelihood_digest(model: pm.Model, spec: Mapping[str, Any]) -> str | None:
    found = {
        name: model.named_vars.get(full_name(spec, name))
        for name in (*spec["parameters"], *spec["observed"])
    }
    observed = [found[name] for name in spec["observed"]]
    if any(v is None for v in found.values()) or not set(observed) <= set(model.observed_RVs):
        return None
    names = {unviewed(found[name]): name for name in spec["parameters"]}
    for v in ancestors(observed, names):  # pm.do wraps a value whose variable had a fixed length
        if isinstance(v.owner_op, SpecifyShape) and unviewed(v.owner.inputs[0]) in names:
            names.setdefault(v, names[unviewed(v.owner.inputs[0])])
    return fingerprint(observed, names).digest


def _whole_digest(model: pm.Model) -> str:
    terms = sorted(model.basic_RVs + model.potentials, key=lambda variable: variable.name)
    observations = [model.rvs_to_values[v] for v in terms if v in model.observed_RVs]
    return fingerprint(terms + observations, {}, values=True).digest
