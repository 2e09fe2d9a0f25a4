"""Runs many requests through one asynchronous `run`, a bounded number at a time."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from typing import Any

from stockade.model.errors import InvalidRequest
from stockade.model.request import Request
from stockade.model.result import Result
from stockade.model.runner import RequestLike, numbered, to_request


async def in_order(
    run: Callable[[Request], Awaitable[Result]], requests: Iterable[RequestLike], options: dict[str, Any], window: int
) -> list[Result]:
    source = numbered(requests)
    results: dict[int, Result] = {}

    async def work() -> None:
        for index, given in source:
            try:
                results[index] = await run(to_request(given, **options))
            except InvalidRequest as error:
                raise InvalidRequest(f"request {index}: {error}") from None

    workers = [asyncio.create_task(work()) for _ in range(window)]
    try:
        await asyncio.gather(*workers)
    finally:
        for worker in workers:
            worker.cancel()
    return [results[index] for index in range(len(results))]
