"""Runs benchmark suites, and prints their results as Markdown."""

import argparse
import importlib
import os
import pkgutil
import platform
import sys
import tempfile

from bench import suites


def main() -> None:
    names = [module.name for module in pkgutil.iter_modules(suites.__path__)]
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("--quick", action="store_true", help="tiny counts: shows that a suite works, not how fast")
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=", ".join(names))
    options = parser.parse_args()
    if unknown := set(options.suites) - set(names):
        parser.error(f"no suite is called {', '.join(sorted(unknown))}; the suites are {', '.join(names)}")
    print(f"{os.cpu_count()} cores, {platform.machine()}, Linux {platform.release()}, ", end="")
    print(f"Python {platform.python_version()}, load average {os.getloadavg()[0]:.1f}\n")
    failures = []
    with tempfile.TemporaryDirectory() as data_dir:
        os.environ["STOCKADE_DATA_DIR"] = data_dir
        for name in options.suites or names:
            suite = importlib.import_module(f"bench.suites.{name}")
            if options.suites or not getattr(suite, "ON_REQUEST", False):
                for table in suite.run(options.quick):
                    print(table.markdown(), flush=True)
                    failures += table.failures
    sys.exit("\n".join(failures) or None)


main()
