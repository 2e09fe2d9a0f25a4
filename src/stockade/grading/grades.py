"""What grading says of a solution."""

from enum import StrEnum

from msgspec import Struct

from stockade.model.result import Compilation, Result, Status


class Grade(StrEnum):
    ACCEPTED = "ACCEPTED"
    WRONG_ANSWER = "WRONG_ANSWER"
    RUNTIME_ERROR = "RUNTIME_ERROR"
    COMPILE_ERROR = "COMPILE_ERROR"
    TIMEOUT = "TIMEOUT"
    MEMORY_LIMIT_EXCEEDED = "MEMORY_LIMIT_EXCEEDED"
    OUTPUT_LIMIT_EXCEEDED = "OUTPUT_LIMIT_EXCEEDED"
    SECURITY_VIOLATION = "SECURITY_VIOLATION"
    PROBLEM_ERROR = "PROBLEM_ERROR"
    INTERNAL_ERROR = "INTERNAL_ERROR"
    SKIPPED = "SKIPPED"


# These say nothing of the solution.
UNGRADED = (Grade.INTERNAL_ERROR, Grade.PROBLEM_ERROR)


class Difference(Struct, frozen=True):
    """Where the output first departs from the answer. None stands for the end of either."""

    line: int
    expected: str | None
    got: str | None


class Mark(Struct, frozen=True):
    """The verdict on one sample or case."""

    verdict: Grade
    reason: str | None = None
    cpu_time_ms: int = 0
    wall_time_ms: int = 0
    peak_memory_bytes: int = 0

    @property
    def passed(self) -> bool:
        return self.verdict is Grade.ACCEPTED


class CaseResult(Mark, frozen=True, kw_only=True):
    name: str
    difference: Difference | None = None
    stderr: str = ""  # its end


class Judgement(Struct, frozen=True, kw_only=True):
    """`verdict` is that of the first case that failed, and `score` the share of the cases that passed."""

    verdict: Grade
    reason: str | None
    passed: int
    total: int
    score: float
    cases: list[CaseResult]
    compile: Compilation | None = None

    @property
    def ok(self) -> bool:
        return self.verdict is Grade.ACCEPTED


def cpu_time_ms(result: Result) -> int:
    return result.cpu_time_user_ms + result.cpu_time_system_ms


def mark(result: Result, verdict: Grade, reason: str | None = None) -> Mark:
    return Mark(verdict, reason, cpu_time_ms(result), result.wall_time_ms, result.peak_memory_bytes)


def failure_of(result: Result) -> Mark:
    return mark(result, Grade(result.status.value), result.reason)


def ran_out_of_cpu(result: Result) -> bool:
    return result.status is Status.TIMEOUT and "CPU time" in (result.reason or "")


def waited_in_vain(result: Result) -> bool:
    return result.status is Status.TIMEOUT and not ran_out_of_cpu(result)
