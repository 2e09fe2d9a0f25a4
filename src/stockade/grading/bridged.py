"""Python tests in one jail, calling the solution in another. Only the tests' jail is believed."""

import json
import re

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from stockade.grading.grades import Grade, Mark, cpu_time_ms, failure_of, mark, ran_out_of_cpu, waited_in_vain
from stockade.grading.plans import Plan, run, run_if_allowed
from stockade.grading.problem import MOST_CPU_MS, MOST_WALL_MS
from stockade.grading.tasks import Task
from stockade.model.limits import Limits
from stockade.model.request import Content, Request
from stockade.model.result import Result, Status, our_fault

# The engine knows these two programs by their text, as the manifest's `mains`.
_SOLUTION_END = "from stockade_bridge.solution import main; main()\n"
_TESTS_END = "from stockade_bridge.tests import main; main()\n"
_GRADES = {
    "passed": Grade.ACCEPTED,
    "failed": Grade.WRONG_ANSWER,
    "error": Grade.RUNTIME_ERROR,
    "lost": Grade.RUNTIME_ERROR,
    "syntax": Grade.COMPILE_ERROR,
    "broken": Grade.PROBLEM_ERROR,
}
# What a call across the jails may cost, beyond what it would in one process.
_CALL_MS = 0.2
_BYTE_MS = 0.00005  # of its arguments
_NOTABLE_MS = 100
_MORE_TIME = 10


class _Report(Struct):
    outcome: str
    reason: str | None
    calls: int
    sent_bytes: int = 0

    @property
    def plumbing_ms(self) -> float:
        return self.calls * _CALL_MS + self.sent_bytes * _BYTE_MS


def run_tests(task: Task, code: bytes, base: Request) -> Plan[Mark]:
    files: dict[str, Content] = {"tests.py": task.tests, **({"given.py": task.given} if task.given else {})}
    tests = replace(base, code=_TESTS_END, files=files, args=list(task.under_test))
    solution = replace(base, code=_SOLUTION_END, files={"solution.py": code + _imports_for(code, task)})
    result = yield from run(replace(solution, partner=tests))
    if not (result.partner and result.limits):
        return failure_of(result)
    report = _report(result.partner)
    if ran_out_of_cpu(result.partner) or (ran_out_of_cpu(result) and report and report.plumbing_ms >= _NOTABLE_MS):
        return (yield from _again_with_time_for_calls(solution, tests, result))
    return _mark(result, result.partner, report)


def _imports_for(code: bytes, task: Task) -> bytes:
    """With the tests appended, a solution may use a module that only they import."""
    used = (line for name, line in task.imports.items() if name == "*" or re.search(rb"\b%b\b" % name.encode(), code))
    return "".join(f"\n\n{line}" for line in used).encode()


def _again_with_time_for_calls(solution: Request, tests: Request, first: Result) -> Plan[Mark]:
    """The time went on our own plumbing, perhaps. That is not the solution's to pay."""
    assert first.limits
    limit_ms = first.limits.cpu_time_ms
    cpu_ms = max(limit_ms, min(limit_ms * _MORE_TIME, MOST_CPU_MS))
    wall_ms = max(first.limits.wall_time_ms, min(3 * cpu_ms, MOST_WALL_MS))
    limits = replace(solution.limits or Limits(), cpu_time_ms=cpu_ms, wall_time_ms=wall_ms)
    result = (
        yield from run_if_allowed(replace(solution, limits=limits, partner=replace(tests, limits=limits)))
    ) or first
    if not result.partner:
        return failure_of(result)
    report = _report(result.partner)
    if report and cpu_time_ms(result) > limit_ms + report.plumbing_ms:
        return mark(result, Grade.TIMEOUT, f"The program used more than its CPU time limit of {limit_ms} ms.")
    return _mark(result, result.partner, report)


def _report(tests: Result) -> _Report | None:
    """Its reason may quote a solution's string with a lone surrogate, which only the json module reads."""
    try:
        report = msgspec.convert(json.loads(tests.stderr_bytes.rpartition(b"\n")[2]), _Report)
    except (ValueError, msgspec.ValidationError, RecursionError):
        return None
    reason = report.reason and report.reason.encode(errors="replace").decode()
    return replace(report, reason=reason) if tests.ok and report.outcome in _GRADES else None


def _mark(solution: Result, tests: Result, report: _Report | None) -> Mark:
    if tests.status is Status.INTERNAL_ERROR:
        return failure_of(tests)
    if tests.status is Status.SECURITY_VIOLATION:
        return mark(solution, Grade.PROBLEM_ERROR, f"The tests were stopped. {tests.reason}")
    if tests.status is Status.RUNTIME_ERROR and tests.stderr.startswith("Traceback"):  # before it took stderr over
        cause = f"the tests' jail could not start ({tests.stderr.splitlines()[-1]:.200}). Try same_process"
        return Mark(Grade.INTERNAL_ERROR, our_fault(cause))
    if not solution.ok:
        return failure_of(solution)
    if report:
        return mark(solution, _GRADES[report.outcome], report.reason)
    if waited_in_vain(tests):
        return failure_of(tests)
    # What the solution returned can do this, so it counts against the solution, as it would in one process.
    verdict = Grade.RUNTIME_ERROR if tests.ok else Grade(tests.status.value)
    return mark(solution, verdict, f"The tests did not reach their end. {tests.reason or ''}".strip())
