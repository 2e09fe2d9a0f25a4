"""Runs benchmark suites, and prints their results as Markdown."""

import argparse
import importlib
import os
import pkgutil
import random
import signal
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NoReturn

from bench import suites
from bench.report import Report
from bench.table import Table, surviving

_PATIENCE_S = 1800  # for each table


class _Hung(BaseException):
    """Not an Exception, which a suite would note and go on from."""


def main() -> None:
    names = [module.name for module in pkgutil.iter_modules(suites.__path__)]
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("--quick", action="store_true", help="tiny counts: shows that a suite works, not how fast")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6), help="of the inputs (default: a new one)")
    parser.add_argument("--out", type=Path, metavar="DIR", help="for tables, raw figures and plots")
    parser.add_argument(
        "suites",
        nargs="*",
        default=suites.USUAL,
        metavar="SUITE",
        help=f"{', '.join(names)} (default: {' '.join(suites.USUAL)}). matrix:WORD takes the cases with WORD in them",
    )
    options = parser.parse_args()
    if unknown := {name for name in options.suites if not name.startswith("matrix:")} - set(names):
        parser.error(f"no suite is called {', '.join(sorted(unknown))}; the suites are {', '.join(names)}")
    report = Report(options.out or Path(".cache/bench", time.strftime("%Y%m%d-%H%M%S")), options.seed)
    signal.signal(signal.SIGALRM, _give_up)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that servers and folders are cleared away
    with tempfile.TemporaryDirectory() as data_dir:
        os.environ["STOCKADE_DATA_DIR"] = data_dir
        for name in options.suites:
            random.seed(options.seed)
            started = time.monotonic()
            signal.alarm(_PATIENCE_S)
            for table in surviving(name, _tables(name, options.quick)):
                report.add(name, table)
                signal.alarm(_PATIENCE_S)
            print(f"{name} took {time.monotonic() - started:.0f} s", file=sys.stderr)
    print(f"The tables, raw figures and plots are in {report.folder}", file=sys.stderr)
    sys.exit("\n".join(report.failures) or None)


def _tables(name: str, quick: bool) -> Iterator[Table]:
    module, *words = name.split(":")
    try:
        yield from importlib.import_module(f"bench.suites.{module}").run(quick, *words)
    except _Hung as error:
        raise TimeoutError(f"no table came for {_PATIENCE_S} s") from error


def _give_up(number: int, frame: object) -> NoReturn:
    raise _Hung


main()
