"""Running named jobs, here or on an executor, so that a failure loses none of the others."""

import gc
import pickle
import re
import traceback
from collections import defaultdict, deque
from collections.abc import Callable, Generator, Hashable, Iterable, Iterator, Mapping
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

import cloudpickle
from threadpoolctl import ThreadpoolController

from bayesfin.errors import ConvergenceError, FailureWarning, InputError, Note, held_reports, report
from bayesfin.labels import listing
from bayesfin.models import registry
from bayesfin.progress import Progress

MOST_AHEAD = 1000


class Misuse(InputError):
    """A fault of the whole call that shows only inside a job. It ends the run at once."""


@dataclass(frozen=True)
class Failure:
    """An exception as text, as not every exception survives the way back from a worker."""

    message: str
    kind: type[Exception]
    trace: str

    @classmethod
    def of(cls, error: BaseException) -> "Failure":
        """Describe an exception."""
        kinds = Misuse, InputError, ConvergenceError, OSError, BrokenExecutor
        kind = next((kind for kind in kinds if isinstance(error, kind)), RuntimeError)
        ours = isinstance(error, InputError | ConvergenceError)
        message = str(error) if ours else f"{type(error).__name__}: {error}"
        return cls(message, kind, "" if ours else "".join(traceback.format_exception(error)))

    def exception(self, place: str) -> Exception:
        """Give an exception to raise, whose message starts with `place`."""
        error = (InputError if self.kind is Misuse else self.kind)(f"{place}: {self.message}")
        if self.trace:
            error.add_note(self.trace)
        return error


@dataclass(frozen=True)
class Outcome:
    """What a job gave, or why it failed, and what it reported on the way."""

    value: Any = None
    failure: Failure | None = None
    notes: list[Note] = field(default_factory=list)


def check_executor(executor: Any) -> Executor | None:
    """Give the executor that an argument stands for; a Dask client has one."""
    if hasattr(executor, "get_executor"):
        return executor.get_executor()
    if executor is not None and not isinstance(executor, Executor):
        raise InputError(
            "executor must be a concurrent.futures.Executor, such as ProcessPoolExecutor(2), or a "
            f"Dask client; got {executor!r}."
        )
    return executor


def run_jobs(
    function: Callable[..., Any],
    jobs: Iterable[tuple[Hashable, tuple]],
    total: int,
    executor: Executor | None,
    shown: Progress,
    ahead: int = MOST_AHEAD,
) -> Generator[tuple[Any, Outcome]]:
    """Call `function` on the arguments of each named job, and give the outcomes in order.

    At most `ahead` jobs are submitted and not yet taken, which bounds the memory. Closing the
    iterator cancels those that have not started.
    """
    submit = _submitter(function, executor)
    pending: deque[tuple[Hashable, Future]] = deque()
    waiting, ahead = iter(jobs), ahead if executor else 1
    try:
        # Threads that each set and restore this limit would undo it for one another.
        with _one_thread(), _old_objects_frozen():
            for done in range(1, total + 1):
                while len(pending) < ahead and (job := next(waiting, None)):
                    pending.append((job[0], submit(job[1])))
                name, outcome = pending[0][0], _outcome(pending[0][1])
                pending.popleft()
                if outcome.failure and outcome.failure.kind is Misuse:
                    raise InputError(outcome.failure.message)
                shown.count(done, total)
                yield name, outcome
    finally:
        for _, future in pending:
            future.cancel()


@dataclass
class Log:
    """The failures and notes of a run, by the name of the job."""

    jobs: str
    failures: dict[Any, Failure] = field(default_factory=dict)
    notes: dict[Any, list[Note]] = field(default_factory=dict)
    spell: Callable[[Any], Hashable] = lambda name: name

    def add(self, name: Hashable, outcome: Outcome) -> None:
        """Keep what there is to say about one job."""
        self.notes[name] = outcome.notes
        if outcome.failure:
            self.failures[name] = outcome.failure

    def close(self, consequence: str) -> Mapping[Any, str]:
        """Raise if every job failed; otherwise warn once of each kind of note, and of failures."""
        total = len(self.notes)
        if len(self.failures) == total:
            name, failure = next(iter(self.failures.items()))
            raise failure.exception(f"None of the {self.jobs} worked. {self._names([name])}")
        alike: dict[Note, dict[Any, str]] = defaultdict(dict)
        for name, notes in self.notes.items():
            for message, category in notes:
                # A kind of note has the same opening words, whatever its figures.
                opening = re.sub(r"[\d.,%-]+", "", message)[:16]
                alike[opening, category].setdefault(name, message)
        messages = {name: failure.message for name, failure in self.failures.items()}
        for (_, category), by_name in alike.items():
            report(self._gist(by_name, total, "had a note"), category)
        if messages:
            gist = self._gist(messages, total, f"failed, {consequence}")
            report(f"{gist} `failures` has every cause.", FailureWarning)
        return messages

    def _gist(self, messages: Mapping[Any, str], total: int, verb: str) -> str:
        first, message = next(iter(messages.items()))
        which = f" ({self._names(messages)})" if len(messages) > 1 else ""
        counted = f"{len(messages):,} of {total:,} {self.jobs}"
        return f"{counted}{which} {verb}. {self._names([first])}: {message}"

    def _names(self, names: Iterable[Any]) -> str:
        return listing(map(self.spell, names))


def _submitter(
    function: Callable[..., Any], executor: Executor | None
) -> Callable[[tuple], Future]:
    work: Callable[[tuple], Outcome] = partial(_attempt, function)
    if executor and not isinstance(executor, ThreadPoolExecutor):
        work = partial(_attempt_elsewhere, _packed(function), _packed_families())

    def submit(arguments: tuple) -> Future:
        future: Future = Future()
        if executor is None:
            future.set_result(work(arguments))
            return future
        try:
            return executor.submit(work, arguments)
        except BrokenExecutor as error:
            future.set_exception(error)
            return future

    return submit


def _outcome(future: Future) -> Outcome:
    try:
        return future.result()
    except Exception as error:  # the worker died, or could not be reached
        return Outcome(failure=Failure.of(error))


def _attempt(function: Callable[..., Any], arguments: tuple) -> Outcome:
    with held_reports() as notes:
        try:
            return Outcome(function(*arguments), None, notes)
        except (KeyboardInterrupt, SystemExit):
            raise
        except BaseException as error:  # a panic in Rust is no Exception
            return Outcome(None, Failure.of(error), notes)


def _attempt_elsewhere(function: bytes, families: list[bytes], arguments: tuple) -> Outcome:
    for packed in families:
        with suppress(ImportError):  # if the job needs this family, it says so itself
            family = pickle.loads(packed)
            registry.register(family.name, filters=family.filters, **family.abilities)
    with _one_thread():
        return _attempt(pickle.loads(function), arguments)


def _packed(function: object) -> bytes:
    """Pickle by value what a worker could not import, such as a notebook's lambda."""
    try:
        return cloudpickle.dumps(function)
    except (pickle.PicklingError, TypeError) as error:
        raise InputError(
            f"The model can't be sent to another process ({error}); keep files and connections out "
            "of what it refers to, or use a ThreadPoolExecutor."
        ) from error


def _packed_families() -> list[bytes]:
    """Pack the models that users registered, of which a new process knows nothing."""
    packed = []
    for family in registry.users_families():
        with suppress(InputError):
            packed.append(_packed(family))
    return packed


@contextmanager
def _old_objects_frozen() -> Iterator[None]:
    """Keep the collector off PyMC's imports, which it would scan for every few models built."""
    ours = not gc.get_freeze_count()
    if ours:
        gc.freeze()
    try:
        yield
    finally:
        if ours:
            gc.unfreeze()


def _one_thread() -> Any:
    """Jobs fill the cores already, and a sum's rounding must not depend on where it ran."""
    return _thread_pools().limit(limits=1)


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()
