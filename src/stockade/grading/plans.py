"""Grading is written once, as generators that ask for runs. A blocking or an asynchronous Runner then drives them."""

from collections.abc import Generator, Sequence
from threading import Event
from typing import TypeVar

from stockade.model.errors import InvalidRequest
from stockade.model.request import Request
from stockade.model.result import Result, Status
from stockade.model.runner import AsyncRunner, Runner

T = TypeVar("T")
Plan = Generator[list[Request], list[Result], T]

_RETRIES = 2


def drive(plan: Plan[T], runner: Runner, abandoned: Event | None = None) -> T:
    try:
        requests = next(plan)
        while True:
            if abandoned and abandoned.is_set():
                raise InterruptedError
            try:
                results = [runner.run(requests[0])] if len(requests) == 1 else runner.map(requests)
            except InvalidRequest as refusal:
                requests = plan.throw(refusal)
            else:
                requests = plan.send(results)
    except StopIteration as end:
        value: T = end.value
        return value


async def drive_async(plan: Plan[T], runner: AsyncRunner) -> T:
    try:
        requests = next(plan)
        while True:
            try:
                results = [await runner.run(requests[0])] if len(requests) == 1 else await runner.map(requests)
            except InvalidRequest as refusal:
                requests = plan.throw(refusal)
            else:
                requests = plan.send(results)
    except StopIteration as end:
        value: T = end.value
        return value


def run(request: Request) -> Plan[Result]:
    """One run, made again if the fault was ours."""
    for _ in range(1 + _RETRIES):
        (result,) = yield [request]
        if Status.INTERNAL_ERROR not in (result.status, result.partner and result.partner.status):
            break
    return result


def run_if_allowed(request: Request) -> Plan[Result | None]:
    """For a second try under limits of our own choosing, which may be above a ceiling."""
    try:
        return (yield from run(request))
    except InvalidRequest:
        return None


def together(plans: Sequence[Plan[T]]) -> Plan[list[T]]:
    """Several plans, whose runs are made side by side."""
    values: dict[int, T] = {}
    answers: dict[int, list[Result] | InvalidRequest | None] = dict.fromkeys(range(len(plans)))
    while True:
        asked = {}
        for index, answer in answers.items():
            try:
                if isinstance(answer, InvalidRequest):
                    asked[index] = plans[index].throw(answer)
                else:
                    asked[index] = next(plans[index]) if answer is None else plans[index].send(answer)
            except StopIteration as end:
                values[index] = end.value
        if not asked:
            return [values[index] for index in range(len(plans))]
        try:
            results = iter((yield [request for requests in asked.values() for request in requests]))
            answers = {index: [next(results) for _ in requests] for index, requests in asked.items()}
        except InvalidRequest:  # find out whose it is
            answers = {}
            for index, requests in asked.items():
                try:
                    answers[index] = yield requests
                except InvalidRequest as refusal:
                    answers[index] = refusal
