"""The grading calls that every Runner has. They load the rest of this package on first use."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, cast

if TYPE_CHECKING:
    import os
    from collections.abc import Iterable

    from stockade.grading.grades import Judgement
    from stockade.grading.json_lines import Source
    from stockade.grading.plans import Plan
    from stockade.grading.problem import Problem
    from stockade.grading.scores import Evaluation
    from stockade.model.request import Content, Request
    from stockade.model.runner import AsyncRunner, Runner

    ProblemLike = Problem | str | os.PathLike[str] | Iterable[Any]


class Grader:
    def judge(
        self, code: Content | Request, cases: ProblemLike, language: str | None = None, **options: Any
    ) -> Judgement:
        """Judge a solution on pairs of input and answer, on a `Problem`, or on a problem's folder.

        The options are `stop_on_failure`, and the fields of `Problem` and of `Request`.
        """
        from stockade.grading.plans import drive

        return drive(_judging(code, cases, language, options), cast("Runner", self))

    def evaluate(
        self, samples: Source, problems: Source, out: str | os.PathLike[str] | None = None, **options: Any
    ) -> Evaluation:
        """Grade samples on a data set's problems. Each is a file or an iterable of dicts. `out` is resumed."""
        from stockade.grading.evaluation import evaluate

        return evaluate(cast("Runner", self), samples, problems, out, **options)

    def reward(self, completions: Any, problems: Any, **limits: float) -> Any:
        """1.0 if a completion passes the tests of a data set's problem, and else 0.0. For a list, a list."""
        from stockade.grading.plans import drive
        from stockade.grading.rewards import rewards

        return drive(rewards(completions, problems, **limits), cast("Runner", self))


class AsyncGrader:
    async def judge(
        self, code: Content | Request, cases: ProblemLike, language: str | None = None, **options: Any
    ) -> Judgement:
        """See `Sandbox.judge`."""
        from stockade.grading.plans import drive_async

        return await drive_async(_judging(code, cases, language, options), cast("AsyncRunner", self))

    async def reward(self, completions: Any, problems: Any, **limits: float) -> Any:
        """See `Sandbox.reward`."""
        from stockade.grading.plans import drive_async
        from stockade.grading.rewards import rewards

        return await drive_async(rewards(completions, problems, **limits), cast("AsyncRunner", self))


def _judging(code: Content | Request, cases: Any, language: str | None, options: dict[str, Any]) -> Plan[Judgement]:
    import os

    from msgspec.structs import asdict

    from stockade.grading.judge import judge
    from stockade.grading.problem import Problem, cases_of
    from stockade.grading.problem_folder import load_problem
    from stockade.model.runner import to_request

    given = load_problem(cases) if isinstance(cases, str | os.PathLike) else cases
    fields = asdict(given) if isinstance(given, Problem) else {"cases": given}
    fields |= {name: options.pop(name) for name in Problem.__struct_fields__ if name in options}
    problem = Problem(cases=cases_of(fields.pop("cases")), **fields)
    stop_on_failure = options.pop("stop_on_failure", False)
    return judge(to_request(code, language, **options), problem, stop_on_failure)
