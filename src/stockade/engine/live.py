"""A caller's hold on its run while that is under way."""

import asyncio
from collections.abc import AsyncIterator, Callable

from stockade.backends.protocol import STDOUT, Jail
from stockade.model.events import Event, Output, Started
from stockade.model.result import Compilation

_MOST_QUEUED_PIECES = 4


class Live:
    """`on_hunger` is called whenever the program takes a piece of its input."""

    def __init__(self, unbuffered: bool, on_event: Callable[[Event], None], on_hunger: Callable[[], None]) -> None:
        self.unbuffered = unbuffered
        self.compile: Compilation | None = None
        self._on_event = on_event
        self._on_hunger = on_hunger
        self._pieces: asyncio.Queue[bytes] = asyncio.Queue()
        self._stdin_closed = False
        self._jail: Jail | None = None
        self._early_signals: set[int] = set()

    @property
    def overfed(self) -> bool:
        return self._pieces.qsize() > _MOST_QUEUED_PIECES

    def feed(self, piece: bytes) -> None:
        """An empty piece is the end of the input."""
        if not self._stdin_closed:
            self._stdin_closed = not piece
            self._pieces.put_nowait(piece)

    def signal(self, number: int) -> None:
        if self._jail:
            self._jail.signal(number)
        else:
            self._early_signals.add(number)

    async def stdin(self) -> AsyncIterator[bytes]:
        while piece := await self._pieces.get():
            self._on_hunger()
            yield piece
        self._on_hunger()

    def started(self, jail: Jail) -> None:
        self._jail = jail
        self._on_event(Started(self.compile))
        for number in self._early_signals:
            jail.signal(number)

    def output(self, stream: int, data: bytes) -> None:
        self._on_event(Output("stdout" if stream == STDOUT else "stderr", data))
