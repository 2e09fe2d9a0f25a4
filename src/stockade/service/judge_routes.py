"""Judging a solution on many cases."""

from typing import Annotated, Any

import msgspec
from litestar import Request, post
from msgspec import Meta, Struct

from stockade.grading.grades import Judgement
from stockade.grading.judge import judge
from stockade.grading.plans import drive_async
from stockade.grading.problem import Case, Checker, Problem, Protocol, Rules
from stockade.model.documents import MAX_BATCH, Base64, RequestDocument, content_of
from stockade.model.limits import Limits
from stockade.model.request import Label, Policy
from stockade.service.access import enter
from stockade.service.bodies import read_json, takes
from stockade.service.callers import while_connected
from stockade.service.errors import RUN_REFUSALS, documented


class CaseDocument(Struct, frozen=True, forbid_unknown_fields=True):
    input: str | Base64
    answer: str | Base64
    name: Label | None = None


class CheckerDocument(Struct, frozen=True, forbid_unknown_fields=True):
    language: str
    code: str | Base64
    protocol: Protocol = "testlib"
    entry: str | None = None
    files: dict[str, str | Base64] = {}

    def to_checker(self) -> Checker:
        files = {path: content_of(content) for path, content in self.files.items()}
        return Checker(content_of(self.code), self.language, self.protocol, self.entry, files)


class JudgeDocument(Rules, frozen=True, kw_only=True):
    """A solution and its problem. The problem's times are in seconds, and its sizes in MB."""

    language: str
    code: str | Base64
    cases: Annotated[list[CaseDocument], Meta(min_length=1, max_length=MAX_BATCH)]
    checker: CheckerDocument | None = None
    interactor: CheckerDocument | None = None
    stop_on_failure: bool = False
    entry: str | None = None
    files: dict[str, str | Base64] | None = None
    limits: Limits | None = None
    policy: Policy | None = None
    tenant_id: Label | None = None
    task_id: Label | None = None

    def to_solution(self) -> RequestDocument:
        return RequestDocument(**self._fields_of(RequestDocument))

    def to_problem(self) -> Problem:
        return Problem(
            cases=[Case(content_of(case.input), content_of(case.answer), case.name) for case in self.cases],
            checker=self.checker.to_checker() if self.checker else None,
            interactor=self.interactor.to_checker() if self.interactor else None,
            **self._fields_of(Rules),
        )

    def _fields_of(self, kind: type[Struct]) -> dict[str, Any]:
        return {name: getattr(self, name) for name in kind.__struct_fields__ if name in self.__struct_fields__}


_DOCUMENT = msgspec.json.Decoder(JudgeDocument)


@post(
    "/api/v1/judge",
    status_code=200,
    summary="Judge a solution on many cases",
    response_description="The judgement, whatever the solution did",
    operation_class=takes(JudgeDocument),
    responses=documented(RUN_REFUSALS),
)
async def judge_solution(request: Request[Any, Any, Any]) -> Judgement:
    gate, caller = await enter(request)
    document = await read_json(request, _DOCUMENT)
    plan = judge(document.to_solution().to_request(), document.to_problem(), document.stop_on_failure)
    return await while_connected(request, drive_async(plan, gate.runner(caller)))


ROUTES = [judge_solution]
