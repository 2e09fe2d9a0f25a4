"""Grades one sample of a task."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from msgspec.structs import asdict, replace

from stockade.grading import bridged, joined
from stockade.grading.completions import program_of
from stockade.grading.grades import Grade, Mark
from stockade.grading.judge import judge
from stockade.grading.plans import Plan
from stockade.grading.problem import Allowance
from stockade.grading.tasks import Task, task_of
from stockade.model.errors import InvalidRequest
from stockade.model.request import Request

_LARGE_CHARS = 16_384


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
    """A sample that is too large to run fails. Any other refusal is raised."""
    try:
        return (yield from _grade(task, sample, same_process, task_id))
    except InvalidRequest as refusal:
        if len(sample.text) < _LARGE_CHARS:
            raise
        reason = f"The sample, of {len(sample.text):,} characters, is too large: {refusal}"
    yield from _grade(task, Sample(""), same_process, task_id)  # raises if the fault is the problem's after all
    return Mark(Grade.COMPILE_ERROR, reason)


def _grade(task: Task, sample: Sample, same_process: bool, task_id: str | None) -> Plan[Mark]:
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
