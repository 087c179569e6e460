"""Progress in a terminal, in a log and in Jupyter."""

import sys
from html import escape
from types import TracebackType
from typing import Any, Self

from rich.console import Console
from rich.progress import BarColumn, SpinnerColumn, TextColumn, TimeElapsedColumn
from rich.progress import Progress as RichProgress

_LEVEL = 'style="vertical-align: middle"'  # JupyterLab would set the bar above its text


class Progress:
    """One line that names the current stage and how far it is, and goes away at the end.

    It goes to standard error. Where that is a file or a pipe, each stage is a plain line.
    """

    def __init__(self, shown: bool = True) -> None:
        self._shown, self._stage = shown, ""
        self._console = Console(stderr=True, markup=False, highlight=False)
        self._bar: RichProgress | None = None
        self._cell: Any = None

    def __enter__(self) -> Self:
        if self._shown and self._console.is_jupyter:
            from IPython.display import HTML, display

            self._cell = display(HTML(""), display_id=True)
        elif self._shown and self._console.is_terminal:
            text = TextColumn("{task.description}", markup=False)
            columns = SpinnerColumn(), text, BarColumn(), TimeElapsedColumn()
            self._bar = RichProgress(
                *columns, console=self._console, transient=True, redirect_stdout=False
            )
            self._task = self._bar.add_task("", total=None)
            self._bar.start()
        return self

    def stage(self, name: str) -> None:
        """Start a stage of unknown length."""
        self._stage = name
        if self._bar:
            self._bar.remove_task(self._task)
            self._task = self._bar.add_task(name, total=None)
        elif self._cell:
            self._show_in_cell(f"<progress {_LEVEL}></progress> {escape(name)}")
        elif self._shown:
            print(f"{name}...", file=sys.stderr, flush=True)

    def advance_to(self, done: int, total: int) -> None:
        """Say how far the stage is."""
        if self._bar:
            self._bar.update(self._task, completed=done, total=total)
        elif self._cell:
            bar = f'<progress {_LEVEL} value="{done}" max="{total}"></progress>'
            self._show_in_cell(f"{bar} {escape(self._stage)}: {done:,} of {total:,}")

    def count(self, done: int, total: int) -> None:
        """Say how many of a long stage's jobs are done; a log gets a line at each tenth."""
        self.advance_to(done, total)
        text = f"{self._stage}: {done:,} of {total:,}"
        if self._bar:
            self._bar.update(self._task, description=text)
        elif self._shown and not self._cell and 10 * done // total > 10 * (done - 1) // total:
            print(f"{text}...", file=sys.stderr, flush=True)

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        if self._bar:
            self._bar.stop()
        elif self._cell:
            self._show_in_cell("")

    def _show_in_cell(self, html: str) -> None:
        self._cell.update({"text/html": html, "text/plain": ""}, raw=True)
