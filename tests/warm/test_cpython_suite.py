"""CPython's own tests have the same outcomes warm and cold."""

import importlib.util
import json

import pytest

from stockade import Limits
from tests.needs import need

MODULES = """
    abc atexit bisect builtin class collections contextlib copy copyreg coroutines dataclasses dict enum
    exception_group exceptions finalization fractions frame functools gc generators genexps heapq import json
    math module operator pkgutil posixpath raise random re runpy scope string sys sys_setprofile sys_settrace
    super traceback types typing warnings weakref weakset with
""".split()  # noqa: SIM905
LIMITS = Limits(wall_time_ms=200_000, cpu_time_ms=60_000, memory_bytes=1 << 30)
RUNNER = """
import json, sys, unittest

class Outcomes(unittest.TestResult):
    def addSuccess(self, test):
        passed.append(test.id())

if __name__ == "__main__":
    import test.support
    test.support.use_resources = []
    passed, result = [], Outcomes()
    unittest.defaultTestLoader.loadTestsFromName("test.test_" + sys.argv[1]).run(result)
    print("\\n" + json.dumps(passed), file=sys.__stdout__)
"""


def _passed(sandbox, module):
    result = sandbox.run(RUNNER, args=[module], preset="benchmark", limits=LIMITS)
    assert result.ok, f"{result.reason} {result.stderr[-2000:]}"
    return result.warm, set(json.loads(result.stdout.splitlines()[-1]))


@pytest.mark.parametrize("module", MODULES)
def test_the_same_tests_pass(box, cold_box, module):
    need(importlib.util.find_spec("test.test_math"), "CPython's test suite")
    (was_warm, warm), (_, cold) = _passed(box, module), _passed(cold_box, module)
    assert was_warm
    assert cold
    assert warm == cold
