"""The options that the commands share."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

Files = Annotated[
    list[Path] | None,
    Argument(
        metavar="[FILE]...",
        help="CSV, Excel or Parquet; several are joined on dates. Default: bundled data.",
    ),
]
Prices = Annotated[bool, Option("--prices", help="The file holds prices, not returns.")]
Unit = Annotated[Literal["decimal", "percent"] | None, Option(help="The unit of the returns.")]
Kind = Annotated[Literal["simple", "log"], Option(help="The kind of the returns.")]
RiskFree = Annotated[
    str | None,
    Option(
        metavar="RATE|COLUMN",
        help="An annual decimal rate, or the column with its returns; 0 if returns are excess.",
    ),
]
Columns = Annotated[list[str] | None, Option("--column", help="Use this column; repeat for more.")]
PeriodsPerYear = Annotated[float | None, Option(help="Needed only where the dates don't show it.")]
Section = Annotated[
    str | None, Option(help="Which table or sheet: a number from 0, or part of its title.")
]
Dayfirst = Annotated[bool | None, Option("--dayfirst/--monthfirst", help="How to read 01/02/2024.")]
Decimal = Annotated[str | None, Option(help="The decimal mark, where the file can't settle it.")]
Encoding = Annotated[str | None, Option(help="The code page, such as cp1250.")]
Seed = Annotated[int | None, Option(help="Makes the result repeatable.")]
Format = Annotated[Literal["table", "csv", "json"], Option("--format", help="Of standard output.")]
Plot = Annotated[Path | None, Option(metavar="PNG", help="Also draw the result to this file.")]
