"""The `bayesfin` command. Heavy libraries load only once a job starts, so that help is instant."""

import gc
import io
import sys
import warnings
from typing import Any

import typer

from bayesfin.cli.allocate import allocate
from bayesfin.cli.backtest import backtest
from bayesfin.cli.risk import risk
from bayesfin.errors import ConvergenceError, InputError

_NEW_OBJECTS_BETWEEN_COLLECTIONS = (
    100_000  # at the usual 700, collecting slows imports by an eighth
)
_UsageError: Any = typer.BadParameter.__base__  # Typer does not export it

app = typer.Typer(
    help="Bayesian portfolios and risk figures from a table of returns.",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(allocate)
app.command()(risk)
app.command()(backtest)


def main(arguments: list[str] | None = None) -> None:
    """Run a command. Bad input exits with 2 and one line, and a failed fit or write with 1."""
    gc.set_threshold(_NEW_OBJECTS_BETWEEN_COLLECTIONS)
    arguments = sys.argv[1:] if arguments is None else arguments
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # a pipe's code page may lack a name's letters
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: _say("Note", message)
            sys.exit(app(arguments or ["--help"], prog_name="bayesfin", standalone_mode=False) or 0)
    except _UsageError as error:
        _say("Error", error.format_message())
        sys.exit(2)
    except (InputError, ConvergenceError, OSError) as error:
        _say("Error", error)
        sys.exit(2 if isinstance(error, InputError) else 1)


def _say(label: str, message: object) -> None:
    from bayesfin.cli.output import in_command_terms

    print(f"{label}: {in_command_terms(str(message))}", file=sys.stderr)
