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

Factors = Annotated[
    list[str] | None,
    Option(
        "--factor", help="For capm and apt: a column of excess returns (or prices). Repeatable."
    ),
]
MispricingSd = Annotated[
    float | None, Option(help="For capm and apt: the annual prior sd of alpha. Default: 0.02.")
]
Mandate = Annotated[Path | None, Option(metavar="TOML", help="Views, market weights and limits.")]
_Objectives = Literal[
    "max_sharpe",
    "min_variance",
    "max_utility",
    "target_return",
    "target_risk",
    "min_cvar",
    "risk_parity",
]
Objective = Annotated[
    _Objectives | None,
    Option(help="Default: max_sharpe if the risk-free rate is known, else max_utility."),
]
RiskAversion = Annotated[float | None, Option(help="For max_utility. Default: 3.")]
Target = Annotated[
    float | None, Option(help="For target_return and target_risk: an annual decimal.")
]
Method = Annotated[
    Literal["exact", "nuts"] | None, Option(help="Default: exact where the model allows.")
]
