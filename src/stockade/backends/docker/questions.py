"""Questions to the agent, whose answers are told apart only by their order."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Concatenate, ParamSpec, TypeVar

from stockade.backends.docker.streams import Send

Answer = tuple[int, bytes] | None  # None once the container has gone, and its files with it
P = ParamSpec("P")
T = TypeVar("T")


class Questions:
    def __init__(self, send: Send) -> None:
        self.send = send
        self._answers: asyncio.Queue[Answer] = asyncio.Queue()
        self._turn = asyncio.Lock()
        self._closed = False

    @property
    def is_open(self) -> bool:
        return self._turn.locked()

    async def ask(
        self, exchange: Callable[Concatenate["Questions", P], Awaitable[T]], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """An exchange goes on to its end if its caller is cancelled, or the next would get its answers."""

        async def in_turn() -> T:
            async with self._turn:
                return await exchange(self, *args, **kwargs)

        return await asyncio.shield(in_turn())

    async def answer(self) -> Answer:
        return None if self._closed and self._answers.empty() else await self._answers.get()

    def hear(self, kind: int, body: bytes) -> None:
        self._answers.put_nowait((kind, body))

    def close(self) -> None:
        self._closed = True
        self._answers.put_nowait(None)
