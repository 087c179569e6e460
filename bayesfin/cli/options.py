"""The options that the commands share."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from bayesfin.errors import InputError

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
Trust = Annotated[
    list[str] | None,
    Option(
        metavar="COLUMN|risk_free", help="Its huge moves, or its high rate, are real. Repeatable."
    ),
]
RiskFree = Annotated[
    str | None,
    Option(
        metavar="RATE|COLUMN",
        help="An annual decimal rate, or the column with its returns; 0 if returns are excess.",
    ),
]
Columns = Annotated[list[str] | None, Option("--column", help="Use this column; repeat for more.")]
PeriodsPerYear = Annotated[float | None, Option(help="Needed only where the dates don't show it.")]
Frequency = Annotated[
    Literal["weekly", "monthly", "quarterly", "annual"] | None,
    Option(help="Use returns over these periods, where the file has shorter or mixed ones."),
]
Section = Annotated[
    str | None, Option(help="Which table or sheet: a number from 0, or part of its title.")
]
Dayfirst = Annotated[bool | None, Option("--dayfirst/--monthfirst", help="How to read 01/02/2024.")]
Decimal = Annotated[
    Literal[".", ","] | None, Option(help="The decimal mark, where the file can't settle it.")
]
Encoding = Annotated[str | None, Option(help="The code page, such as cp1250.")]
Seed = Annotated[int | None, Option(min=0, help="Makes the result repeatable.")]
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

VolatilityModel = Literal[
    "garch", "gjr", "egarch", "absolute", "switching_garch", "stochastic_volatility"
]
Errors = Annotated[
    Literal["t", "normal", "skew_t", "ged"] | None,
    Option(help="Of a model of volatility. Default: skew_t where the model has it, else t."),
]
Leverage = Annotated[bool, Option("--leverage", help="For stochastic_volatility.")]
Weights = Annotated[
    list[str] | None,
    Option(
        metavar="A=0.6,B=0.4|FILE|equal",
        help="A book, in fractions or money. A file has a name and a value or weight on each row.",
    ),
]


def check_forecasts(horizons: list[int], levels: list[float]) -> None:
    """Refuse a --horizon or a --level before any time is spent."""
    from bayesfin import limits
    from bayesfin.labels import require_count

    for horizon in horizons:
        require_count(horizon, "--horizon", most=limits.HORIZON)
    if wrong := [level for level in levels if not 0.5 <= level < 1]:
        raise InputError(f"--level must be from 0.5 to below 1, such as 0.99; got {wrong[0]:g}.")
