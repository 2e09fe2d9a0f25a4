"""Runs a solution on each case of a problem. The answers go only to the checker's jail."""

from msgspec.structs import asdict, replace

from stockade.grading import checkers
from stockade.grading.compare import explain, first_difference, with_flags
from stockade.grading.grades import UNGRADED, CaseResult, Difference, Grade, Judgement, mark, waited_in_vain
from stockade.grading.plans import Plan, run, run_if_allowed, together
from stockade.grading.problem import Case, Checker, Problem
from stockade.model.errors import InvalidRequest
from stockade.model.limits import MIB, Limits
from stockade.model.request import Request, as_bytes
from stockade.model.result import Compilation, Result, Status

_MOST_AT_ONCE = 34  # bounds the output that is held
_FIRST_AT_ONCE = 2  # when stopping at a failure, which tends to come early
_LARGE_ANSWER_BYTES = 4 * MIB
_MOST_OUTPUT_BYTES = 100 * MIB
_STDERR_CHARS = 1000

_Finding = tuple[Grade, str | None, Difference | None]


def judge(solution: Request, problem: Problem, stop_on_failure: bool = False) -> Plan[Judgement]:
    if solution.stdin or solution.partner or solution.compile_only:
        raise InvalidRequest("a solution to judge can have no stdin, partner or compile_only")
    solution = replace(solution, preset=solution.preset or "benchmark", limits=_limits(solution, problem))
    names = [case.name or str(number) for number, case in enumerate(problem.cases, 1)]
    authors = [checkers.program_of(each, solution) for each in (problem.checker, problem.interactor) if each]
    own, *others = yield from together([run(replace(each, compile_only=True)) for each in (solution, *authors)])
    for built in others:
        if not built.ok:
            verdict = Grade.INTERNAL_ERROR if built.status is Status.INTERNAL_ERROR else Grade.PROBLEM_ERROR
            said = built.compile.stderr[:_STDERR_CHARS] if built.compile else ""
            reason = f"The checker or interactor cannot start. {built.reason} {said}".strip()
            return _judgement(names, [], own.compile, verdict, reason)
    if not own.ok:
        return _judgement(names, [], own.compile, Grade(own.status.value), own.reason)
    done: list[CaseResult] = []
    while len(done) < len(names) and not (stop_on_failure and not all(case.passed for case in done[-1:])):
        count = min(_MOST_AT_ONCE, max(_FIRST_AT_ONCE, len(done))) if stop_on_failure else _MOST_AT_ONCE
        wave = range(len(done), min(len(names), len(done) + count))
        for case in (yield from together([_case(solution, problem, problem.cases[i], names[i]) for i in wave])):
            done.append(case)
            if stop_on_failure and not case.passed:
                break
    failed = [case for case in done if case.verdict in UNGRADED] or [case for case in done if not case.passed]
    if not failed:
        return _judgement(names, done, own.compile, Grade.ACCEPTED, None)
    return _judgement(names, done, own.compile, failed[0].verdict, f"Case {failed[0].name}: {failed[0].reason}")


def _limits(solution: Request, problem: Problem) -> Limits:
    """The problem's limits, with room for its longest answer. What the solution's request sets wins."""
    limits, longest = problem.to_limits(), max(len(case.answer) for case in problem.cases)
    if not limits.output_bytes and longest > _LARGE_ANSWER_BYTES:
        limits = replace(limits, output_bytes=min(2 * longest, _MOST_OUTPUT_BYTES))
    return replace(limits, **{name: value for name, value in asdict(solution.limits or Limits()).items() if value})


def _judgement(
    names: list[str], done: list[CaseResult], compiled: Compilation | None, verdict: Grade, reason: str | None
) -> Judgement:
    passed, skipped = sum(case.passed for case in done), [CaseResult(Grade.SKIPPED, name=n) for n in names[len(done) :]]
    return Judgement(
        verdict=verdict,
        reason=reason,
        passed=passed,
        total=len(names),
        score=passed / len(names),
        cases=done + skipped,
        compile=compiled,
    )


def _case(solution: Request, problem: Problem, case: Case, name: str) -> Plan[CaseResult]:
    if problem.interactor:
        result = yield from _interact(solution, problem.interactor, case)
        assert result.partner
        finding = _after_interaction(result, result.partner, problem.interactor)
        output = b"".join(file.content for file in result.partner.files if file.path == checkers.OUTPUT)
        if finding[0] is Grade.ACCEPTED and problem.checker:
            finding = yield from _check(solution, problem.checker, case, output)
    else:
        result = yield from run(replace(solution, stdin=case.input))
        if failure := _failure(result):
            finding = failure
        elif problem.checker:
            finding = yield from _check(solution, problem.checker, case, result.stdout_bytes)
        elif difference := first_difference(
            result.stdout_bytes, as_bytes(case.answer), with_flags(problem, case.flags)
        ):
            finding = Grade.WRONG_ANSWER, explain(difference), difference
        else:
            finding = Grade.ACCEPTED, None, None
    stderr = result.stderr_bytes[-_STDERR_CHARS:].decode(errors="replace")
    return CaseResult(**asdict(mark(result, *finding[:2])), name=name, difference=finding[2], stderr=stderr)


def _failure(result: Result) -> _Finding | None:
    if not result.ok:
        return Grade(result.status.value), result.reason, None
    if result.stdout_truncated:
        assert result.limits
        return Grade.OUTPUT_LIMIT_EXCEEDED, f"The program printed more than {result.limits.output_bytes} bytes.", None
    return None


def _check(solution: Request, checker: Checker, case: Case, output: bytes) -> Plan[_Finding]:
    request = checkers.request_for(checker, solution, case, output)
    result = yield from run(request)
    if roomier := checkers.with_more_room(request, result):
        result = (yield from run_if_allowed(roomier)) or result
    return *checkers.decision_of(checker, result, "checker"), None


def _interact(solution: Request, interactor: Checker, case: Case) -> Plan[Result]:
    partner = checkers.request_for(interactor, solution, case, None)
    result = yield from run(replace(solution, partner=partner))
    if result.partner and (roomier := checkers.with_more_room(partner, result.partner)):
        result = (yield from run_if_allowed(replace(solution, partner=roomier))) or result
    return result if result.partner else replace(result, partner=result)  # both were lost


def _after_interaction(result: Result, partner: Result, interactor: Checker) -> _Finding:
    """When one side gives up the other tends to fail too, so the one that ended first is believed."""
    failure, (grade, reason) = _failure(result), checkers.decision_of(interactor, partner, "interactor")
    if grade is Grade.INTERNAL_ERROR:
        return grade, reason, None
    is_certain = result.stdout_truncated or result.status in (Status.INTERNAL_ERROR, Status.SECURITY_VIOLATION)
    if failure and (is_certain or result.ended_first or grade is Grade.ACCEPTED):
        return failure
    if waited_in_vain(partner) and partner.ended_first:
        return Grade.TIMEOUT, "The interactor was still waiting for the program when the wall time ran out.", None
    return grade, reason, None
