"""Drives the fuzz tests that need no jail with libFuzzer, which steers by coverage.

scripts/uv run --with atheris python -m tests.fuzz.guided [SECONDS FOR EACH] [WORD IN ITS NAME]
"""

import importlib
import inspect
import multiprocessing
import random
import sys
import tempfile
from pathlib import Path

import atheris


def targets():
    with atheris.instrument_imports(include=["stockade"]):
        paths = sorted(Path(__file__).parent.glob("test_*.py"))
        modules = [importlib.import_module(f"tests.fuzz.{path.stem}") for path in paths]
    tests = [test for module in modules for test in vars(module).values() if hasattr(test, "is_hypothesis_test")]
    return [test for test in tests if not inspect.signature(test).parameters]


def fuzz(test, seconds, folder):
    """Hypothesis drops an input that is too short to make an example from, so the first ones are long."""
    for number in range(8):
        Path(folder, str(number)).write_bytes(random.randbytes(2048))
    flags = [f"-max_total_time={seconds}", "-len_control=0", "-verbosity=0", "-print_final_stats=1"]
    atheris.Setup([sys.argv[0], *flags, f"-artifact_prefix={folder}/", folder], test.hypothesis.fuzz_one_input)
    atheris.Fuzz()


def main(seconds=5, word=""):
    failed = []
    for test in (test for test in targets() if word in test.__name__):
        print(f"--- {test.__name__}", flush=True)
        with tempfile.TemporaryDirectory() as folder:
            # libFuzzer ends its process.
            child = multiprocessing.get_context("fork").Process(target=fuzz, args=(test, seconds, folder))
            child.start()
            child.join()
        failed += [test.__name__] if child.exitcode else []
    sys.exit("\n".join(failed) or None)


if __name__ == "__main__":
    main(*sys.argv[1:])
