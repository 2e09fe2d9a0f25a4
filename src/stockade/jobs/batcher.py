"""Gathers calls that come close together, so that they share a thread and a transaction."""

import asyncio
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")
R = TypeVar("R")

_MOST_AT_ONCE = 500


class Batcher(Generic[T, R]):
    """`work` blocks, and gives one answer for each item. A lone call is served at once.

    After a batch of several there is a pause, because a transaction costs as much CPU as a run and a full one no more.
    """

    def __init__(self, work: Callable[[list[T]], list[R]], pause_s: float = 0) -> None:
        self._work = work
        self._pause_s = pause_s
        self._waiting: list[tuple[T, asyncio.Future[R]]] = []
        self._task: asyncio.Task[None] | None = None

    def __call__(self, item: T) -> asyncio.Future[R]:
        loop = asyncio.get_running_loop()
        self._waiting.append((item, answer := loop.create_future()))
        self._task = self._task or loop.create_task(self._serve())
        return answer

    async def _serve(self) -> None:
        while self._waiting:
            batch, self._waiting = self._waiting[:_MOST_AT_ONCE], self._waiting[_MOST_AT_ONCE:]
            try:
                values = await asyncio.to_thread(self._work, [item for item, _ in batch])
            except Exception as error:
                for _, answer in batch:
                    if not answer.done():
                        answer.set_exception(error)
                continue
            for (_, answer), value in zip(batch, values, strict=True):
                if not answer.done():
                    answer.set_result(value)
            if self._pause_s and 1 < len(batch) + len(self._waiting) < _MOST_AT_ONCE:
                await asyncio.sleep(self._pause_s)
        self._task = None
