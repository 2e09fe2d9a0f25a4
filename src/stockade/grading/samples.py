"""Grades one sample of a task."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from msgspec.structs import asdict, replace

from stockade.grading import bridged, joined
from stockade.grading.completions import program_of
from stockade.grading.grades import Mark
from stockade.grading.judge import judge
from stockade.grading.plans import Plan
from stockade.grading.problem import Allowance
from stockade.grading.tasks import Task, task_of
from stockade.model.errors import InvalidRequest
from stockade.model.request import Request


class Sample(NamedTuple):
    text: str
    is_whole: bool = False  # a solution, and not the rest of the prompt


def sample_of(record: Mapping[str, Any]) -> Sample:
    key = "solution" if record.get("solution") is not None else "completion"
    if not isinstance(record.get(key), str):
        raise InvalidRequest(
            f"a sample needs a string as `completion` or `solution`. Its keys are {list(record)!r:.200}"
        )
    return Sample(record[key], key == "solution")


def checked_task(record: Mapping[str, Any], overrides: Allowance) -> Task:
    task = task_of(record)
    if task.tests:
        joined.check_tests(task.language, task.tests)
    given = {name: value for name, value in asdict(overrides).items() if value is not None}
    return replace(task, allowance=replace(task.allowance, **given))


def grade(task: Task, sample: Sample, same_process: bool = False, task_id: str | None = None) -> Plan[Mark]:
    code = program_of(task, sample.text, sample.is_whole)
    base = Request(
        code.encode(errors="replace"),
        task.language,
        preset="benchmark",
        limits=task.allowance.to_limits(),
        task_id=task_id,
    )
    if task.problem:
        judgement = yield from judge(base, task.problem, stop_on_failure=True)
        slowest = max(judgement.cases, key=lambda case: case.cpu_time_ms)
        most_bytes = max(case.peak_memory_bytes for case in judgement.cases)
        return Mark(judgement.verdict, judgement.reason, slowest.cpu_time_ms, slowest.wall_time_ms, most_bytes)
    if task.language == "python" and not same_process:
        return (yield from bridged.run_tests(task, code.encode(errors="replace"), base))
    return (yield from joined.run_tests(task.language, task.tests, code, base))
