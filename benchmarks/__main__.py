"""Time bayesfin, beside its peers where it has any, and print Markdown tables.

    uv run --group benchmarks python -m benchmarks [SECTION ...] [--only PATTERN ...]

CmdStan (found through CMDSTAN) and R with stochvol, BMS, bayesm and jsonlite (Rscript on PATH) come
from conda-forge. With no SECTION all run, which takes some hours on two cores.
"""

import argparse
import importlib
import os
import warnings
from fnmatch import fnmatch

SECTIONS = [
    *("startup", "sampling", "zoo", "exact", "averaging", "portfolios", "workflows", "reading"),
    *("growth", "convergence", "out_of_sample", "arena"),
]


class Options(argparse.Namespace):
    def chosen(self, jobs):
        return [job for job in jobs if any(fnmatch(job, p) for p in self.only or ["*"])]


if __name__ == "__main__":
    os.environ.setdefault("OMP_NUM_THREADS", "1")  # idle BLAS threads would count as CPU time
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(SECTIONS))
    parser.add_argument("--only", nargs="+", metavar="PATTERN", help="jobs, such as 'garch*'")
    parser.add_argument("--seeds", type=int, default=3, help="for sampling")
    parser.add_argument("--no-plain", dest="plain", action="store_false", help="skip pm.sample")
    parser.add_argument("--skfolio-python", help="a Python that has skfolio; else uv makes one")
    parser.add_argument("--panels", metavar="FOLDER", help="for arena: CSV files of returns")
    parser.add_argument(
        "--model", dest="models", action="append", metavar="MODULE:FUNCTION", help="for arena"
    )
    options = parser.parse_args(namespace=Options())
    if unknown := set(options.sections) - set(SECTIONS):
        parser.error(f"no such section: {', '.join(unknown)}")
    warnings.simplefilter("ignore")  # the tables hold the verdicts
    for section in options.sections or SECTIONS:
        print(f"\n## {section}", flush=True)
        importlib.import_module(f"benchmarks.{section}").main(options)
