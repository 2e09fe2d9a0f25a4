"""Calls a checker or an interactor as testlib or Kattis would, and reads its decision."""

from msgspec.structs import replace

from stockade.grading.grades import Grade, ran_out_of_cpu
from stockade.grading.problem import MOST_CPU_MS, Case, Checker
from stockade.model.limits import GIB, MIB, Limits
from stockade.model.request import Content, Request
from stockade.model.result import Result, Status

OUTPUT = "output.txt"
_INPUT, _ANSWER, _MESSAGE = "input.txt", "answer.txt", "feedback/judgemessage.txt"
_DECISIONS = {
    "kattis": {42: Grade.ACCEPTED, 43: Grade.WRONG_ANSWER},
    # 2, 4 and 8 are testlib's wrong format, extra output and early end.
    "testlib": {0: Grade.ACCEPTED} | dict.fromkeys((1, 2, 4, 8), Grade.WRONG_ANSWER),
}
_USUAL_DISK_BYTES = 32 * MIB


def program_of(checker: Checker, solution: Request) -> Request:
    return Request(
        checker.code,
        checker.language,
        entry=checker.entry,
        files=checker.files,
        preset="benchmark",
        tenant_id=solution.tenant_id,
        task_id=solution.task_id,
    )


def request_for(checker: Checker, solution: Request, case: Case, output: bytes | None) -> Request:
    """An interactor has no `output` to check: it talks to the solution, for as long as that may run."""
    files: dict[str, Content] = {**(checker.files or {}), _INPUT: case.input, _ANSWER: case.answer}
    if checker.protocol == "kattis":
        args, stdin, collect = [_INPUT, _ANSWER, "feedback/", *case.flags], output, [_MESSAGE]
        files["feedback/.keep"] = b""
    else:
        args, stdin, collect = [_INPUT, OUTPUT, _ANSWER, *case.flags], None, [OUTPUT] if output is None else []
        files |= {} if output is None else {OUTPUT: output}
    size_bytes = sum(map(len, files.values()))
    limits = Limits(
        wall_time_ms=solution.limits.wall_time_ms if solution.limits and output is None else None,
        disk_bytes=2 * size_bytes if size_bytes > _USUAL_DISK_BYTES else None,
    )
    return replace(program_of(checker, solution), files=files, args=args, stdin=stdin, collect=collect, limits=limits)


def with_more_room(request: Request, result: Result) -> Request | None:
    """Asked for only when it is needed, so that a tenant with low ceilings can use checkers too."""
    if not (ran_out_of_cpu(result) or result.status is Status.MEMORY_LIMIT_EXCEEDED):
        return None
    limits = replace(request.limits or Limits(), cpu_time_ms=MOST_CPU_MS, memory_bytes=1 * GIB)
    return replace(request, limits=limits)


def decision_of(checker: Checker, result: Result, role: str) -> tuple[Grade, str | None]:
    if result.status is Status.INTERNAL_ERROR:
        return Grade.INTERNAL_ERROR, result.reason
    written = [file.content.decode(errors="replace") for file in result.files if file.path == _MESSAGE]
    spoken = result.stdout if role == "checker" else ""
    message = ("".join(written) or result.stderr or spoken).strip()[-400:]
    exited = result.status in (Status.SUCCESS, Status.RUNTIME_ERROR) and result.exit_code is not None
    # An uncaught exception in Python or Java also exits with 1.
    crashed = any(sign in result.stderr for sign in ("Traceback (most recent", "Exception in thread", "SyntaxError: "))
    grade = _DECISIONS[checker.protocol].get(result.exit_code or 0) if exited else None
    if grade is None or (crashed and result.exit_code == 1):
        cause = result.reason or "It exited with code 0, and not with 42 or 43."
        return Grade.PROBLEM_ERROR, f"The {role} failed. {cause} {message}".strip()
    return grade, None if grade is Grade.ACCEPTED else message or f"The {role} rejected the answer."
