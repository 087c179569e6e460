"""Score models out of sample beside their peers, on a folder of real panels.

    python -m benchmarks arena --panels FOLDER [--model MODULE:FUNCTION ...] [--only 'risk ff*']

Each file is a CSV of decimal simple returns, with dates in its first column and blanks for gaps.
A model is a function from past returns to a `pymc.Model`, a fit or a `Predictive`. It also gets
`risk_free=` in the allocation jobs, for which some file must have a monthly column `RF`.
"""

import pkgutil

import bayesfin as bf
from benchmarks import measuring
from benchmarks.arena import allocation, panels, risk


def main(options):
    if options.panels is None:
        print("Skipped, as there is no --panels FOLDER.")
        return
    models = {name: pkgutil.resolve_name(name) for name in options.models or []}
    models = models or {"default": bf.models.mean_covariance}
    tables = panels.read(options.panels)
    several = {name: panels.assets(table) for name, table in tables.items()}
    several = {name: table for name, table in several.items() if table.shape[1] > 1}
    measuring.show(
        row
        for name, table in several.items()
        if options.chosen([f"risk {name}"])
        for row in risk.rows(name, table, models)
    )
    if (rates := panels.monthly_rates(tables)) is not None:
        measuring.show(
            row
            for name, table in panels.for_allocation(tables).items()
            if options.chosen([f"allocation {name}"])
            for row in allocation.rows(name, table, rates, models)
        )
