"""One run of nutpie's NUTS on a model."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import nutpie
import pymc as pm
import xarray as xr
from nutpie.compile_pymc import CompiledPyMCModel
from pytensor.graph import Variable
from threadpoolctl import threadpool_limits

from bayesfin import limits
from bayesfin.errors import InputError
from bayesfin.inference.native import load_native
from bayesfin.inference.program import reduce_model
from bayesfin.kernels.graphs import untraced
from bayesfin.progress import Progress

_POLL_SECONDS = 0.1
_COPIES_OF_TRACE = 2.5  # nutpie's own, its conversion, and warm-up


class Sampler:
    """A model compiled for NUTS, which stores the variables `stored`."""

    def __init__(self, model: pm.Model, stored: Sequence[Variable], total_draws: int) -> None:
        with untraced():
            program = reduce_model(model, stored)
        self.shapes = program.shapes
        self.sizes = [int(np.prod(shape)) for shape in program.shapes.values()]
        self.start = np.concatenate([value.ravel() for value in program.start])
        width = sum(self.sizes)
        limits.require_memory(
            _COPIES_OF_TRACE * total_draws * width,
            f"A trace of {total_draws:,} draws of {width:,} values",
            "ask for fewer draws or use fewer assets",
        )
        self.native = load_native(program.density, program.record, [x.shape for x in program.start])

    def run(
        self, *, seed: int, progress: Progress, **settings: Any
    ) -> tuple[dict[str, np.ndarray], xr.Dataset]:
        """Sample; give each stored variable by chain and draw, and the sampler's statistics."""
        chains: list[Any] = []
        with threadpool_limits(1):  # chains already fill the cores
            try:
                running = nutpie.sample(
                    self._for_nutpie(),
                    seed=seed,
                    blocking=False,
                    save_warmup=False,
                    progress_bar=False,
                    progress_callback=lambda latest: chains.__setitem__(slice(None), latest),
                    **settings,
                )
            except (AttributeError, TypeError, ValueError) as error:
                raise InputError(f"nutpie refused the settings {settings}: {error}") from None
            trace = _wait(running, lambda: _show(chains, progress))
        parts = np.split(trace.posterior["values"].to_numpy(), np.cumsum(self.sizes)[:-1], axis=-1)
        draws = {
            name: part.reshape(*part.shape[:2], *shape)
            for (name, shape), part in zip(self.shapes.items(), parts, strict=True)
        }
        stats = trace.sample_stats.to_dataset()
        # The details of divergences are mostly None, which netCDF can't store.
        return draws, stats.drop_vars([name for name in stats if name.startswith("divergence_")])

    def _jittered_start(self, seed: int | None) -> np.ndarray:
        return self.start + np.random.default_rng(seed).uniform(-1, 1, self.start.size)

    def _for_nutpie(self) -> CompiledPyMCModel:
        width = sum(self.sizes)
        return CompiledPyMCModel(
            compiled_logp_func=self.native.density,
            compiled_expand_func=self.native.record,
            user_data=self.native.table,
            shared_data=dict(enumerate(self.native.data)),
            initial_point_func=self._jittered_start,
            n_expanded=width,
            shape_info=(["values"], [slice(0, width)], [(width,)]),
            _shapes={"values": (width,)},
            _n_dim=self.start.size,
            _coords={},
            dims={},
            shared_var_keys={},
            logp_func=None,
            expand_func=None,
        )


def _wait(running: Any, tick: Callable[[], None]) -> xr.DataTree:
    """Wait for the end. nutpie's own blocking call would answer Ctrl-C with a short trace."""
    try:
        while True:
            try:
                return running.wait(timeout=_POLL_SECONDS)
            except TimeoutError:
                tick()
    except KeyboardInterrupt:
        running.cancel()
        raise
    except RuntimeError as error:
        if "initialization" not in str(error).lower():
            raise
        raise InputError(
            "The model has no finite density near its starting point. Check that fixed values "
            "and priors leave the other parameters room; model.debug() shows which term fails."
        ) from error


def _show(chains: list[Any], progress: Progress) -> None:
    if chains := list(chains):
        progress.advance_to(
            sum(chain.finished_draws for chain in chains),
            sum(chain.total_draws for chain in chains),
        )
