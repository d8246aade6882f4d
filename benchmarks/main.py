"""Runs benchmark suites and prints their tables.

A suite is a module in `suites/` with `tables(data)`, which returns its `harness.Table`s, and
optionally `extras(data)`, which returns Markdown for what is not a race against peers. `data` is
the folder of public problem sets, or `None`.
"""

import argparse
import importlib
import json
import os
import re
import sys
import time
from dataclasses import asdict, replace
from pathlib import Path

from harness import Table, Timing, time_case
from render import cell, render

HERE = Path(__file__).parent
RESULTS = HERE / "results"
THREAD_VARIABLES = ("OMP", "OPENBLAS", "MKL", "NUMBA")


def arguments() -> argparse.Namespace:
    """Parse the command line."""
    suites = sorted(path.stem for path in (HERE / "suites").glob("[a-z]*.py"))
    parser = argparse.ArgumentParser(prog="benchmarks/run", description=__doc__.splitlines()[0])
    parser.add_argument("suites", nargs="*", default=suites, help=f"any of {', '.join(suites)}")
    parser.add_argument("--data", type=Path, help="the folder of public problem sets")
    parser.add_argument("--tables", default="", help="only tables (or 'extras') that match")
    parser.add_argument("--cases", default="", help="only problems whose name matches")
    parser.add_argument("--time-limit", type=float, metavar="SECONDS", help="for each solve")
    parser.add_argument("--every-case", action="store_true", help="list long tables in full")
    parser.add_argument("--race", action="store_true", help="stop a peer that another has beaten")
    parser.add_argument("--resume", action="store_true", help="keep the problems already timed")
    parser.add_argument("--pause-after", type=float, default=float("inf"), metavar="SECONDS")
    return parser.parse_args()


def _saved(name: str | None) -> dict[str, dict[str, Timing]]:
    path = RESULTS / f"{name}.json"
    cases = json.loads(path.read_text()) if name and path.exists() else {}
    return {case: {solver: Timing(**t) for solver, t in row.items()} for case, row in cases.items()}


def run_table(table: Table, options: argparse.Namespace, deadline: float) -> None:
    """Time and print one table. Each problem's timings are saved as soon as they are known."""
    RESULTS.mkdir(exist_ok=True)
    saved, looser = _saved(table.name) if options.resume else {}, _saved(table.looser)
    cases = [case for case in table.cases if re.search(options.cases, case)]
    pending = [case for case in cases if case not in saved]
    for solver in (*table.ours, *table.peers):
        if pending and solver.warm_up:
            solver.warm_up()
    for case in pending:
        if time.monotonic() > deadline:
            sys.exit(f"paused before {table.name}/{case}; go on with --resume")
        timings = saved[case] = time_case(table, case, options.race, looser.get(case, {}))
        print(case, *(f"{name}={cell(t)}" for name, t in timings.items()), file=sys.stderr)
        (RESULTS / f"{table.name}.json").write_text(json.dumps(saved, default=asdict))
    results = {case: saved[case] for case in cases}
    if results:
        print(render(table, results, options.every_case), flush=True)


def main() -> None:
    """Run the suites named on the command line."""
    options = arguments()
    # The peers read these when they are first imported, which the suites do below.
    os.environ.update({f"{library}_NUM_THREADS": "1" for library in THREAD_VARIABLES})
    deadline = time.monotonic() + options.pause_after
    for name in options.suites:
        suite = importlib.import_module(f"suites.{name}")
        for table in suite.tables(options.data):
            if re.search(options.tables, table.name):
                limit = options.time_limit or table.time_limit
                run_table(replace(table, time_limit=limit), options, deadline)
        if hasattr(suite, "extras") and re.search(options.tables, "extras") and not options.cases:
            print(suite.extras(options.data), flush=True)


if __name__ == "__main__":
    main()
