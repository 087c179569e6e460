"""How results print, in a terminal and in Jupyter."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from html import escape

import pandas as pd

_MOST_ROWS = 60
_MOST_COLUMNS = 14
PERCENT = ".2%"


@dataclass(frozen=True)
class Summary:
    """What a result shows: a title, named facts, then a table.

    `formats` maps a column or a fact to a format specification such as ``".2%"``; other floats
    get `default_format`. A fact that is None is left out.
    """

    title: str
    facts: Mapping[str, object] = field(default_factory=dict)
    table: pd.DataFrame | None = None
    formats: Mapping[str, str] = field(default_factory=dict)
    default_format: str = ".4g"

    def text(self, *, whole: bool = False) -> str:
        """Lay the summary out for a terminal, cutting a long table short unless `whole`."""
        facts = self._spelled_facts()
        width = max(map(len, facts), default=0)
        lines = [printable(self.title), *(f"  {k:<{width}}  {v}" for k, v in facts.items())]
        if self.table is not None:
            table = self._spelled_table(self.table)
            # pandas leaves one space between columns, so headings of two words would run together.
            widths = [len(str(name)) + 1 for name in table.columns.get_level_values(-1)]
            rows, columns = (None, None) if whole else (_MOST_ROWS, _MOST_COLUMNS)
            with pd.option_context("display.max_colwidth", None):
                lines += ["", table.to_string(col_space=widths, max_rows=rows, max_cols=columns)]
        return "\n".join(lines)

    def html(self) -> str:
        """Lay the summary out for Jupyter."""
        parts = [f"<p><strong>{escape(self.title)}</strong></p>"]
        if facts := self._spelled_facts():
            parts.append(pd.Series(facts).to_frame().to_html(header=False, border=0))
        if self.table is not None:
            table = self._spelled_table(self.table)
            parts.append(table.to_html(max_rows=_MOST_ROWS, max_cols=_MOST_COLUMNS, border=0))
        # The classes stop MathJax from reading a name with dollar signs as a formula.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'

    def _spell(self, value: object, name: object) -> str:
        if isinstance(value, float):
            return format(value, "z" + self.formats.get(str(name), self.default_format))
        return printable(value)

    def _spelled_facts(self) -> dict[str, str]:
        return {printable(k): self._spell(v, k) for k, v in self.facts.items() if v is not None}

    def _spelled_table(self, table: pd.DataFrame) -> pd.DataFrame:
        def label(name: object) -> object:
            return printable(name) if isinstance(name, str) else name

        spelled = table.astype(object).apply(lambda c: c.map(lambda v: self._spell(v, c.name)))
        return spelled.rename(index=label, columns=label).rename_axis(index=label, columns=label)


class Displayed(ABC):
    """A result that prints its `Summary`. Declare a dataclass subclass with ``repr=False``.

    Examples
    --------
    >>> class Share(Displayed):
    ...     def _summary(self):
    ...         return Summary("Share", {"held": 0.25}, formats={"held": PERCENT})
    >>> Share()
    Share
      held  25.00%
    """

    @abstractmethod
    def _summary(self) -> Summary: ...

    def __repr__(self) -> str:
        return self._summary().text()

    def _repr_html_(self) -> str:
        return self._summary().html()


def printable(value: object) -> str:
    """Spell out control characters, which a terminal would obey."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(value))
