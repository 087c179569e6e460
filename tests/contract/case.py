from collections.abc import Callable
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Case:
    """How the contract test calls one factory. Each is the `CASE` of a file in `cases/`.

    build(scale, **options): the factory on small real data in decimals times `scale`, passing on
        `unit`, `priors` and `name`. A model of something other than returns ignores `scale`.
    parameter: a free variable to fix at `fixed`, and to give the prior `prior()`.
    forecast: arguments that `forecast` needs; None for a model of something other than returns.
    exempt: checks that can't apply, each with its reason.
    method: "exact" where NUTS takes long to compile; the model's slow tests then cover that.
    """

    build: Callable
    parameter: str
    fixed: object
    prior: Callable
    forecast: dict | None = field(default_factory=dict)
    exempt: dict = field(default_factory=dict)
    method: str | None = None
