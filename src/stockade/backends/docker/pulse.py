"""Tells why an agent has fallen silent. A program can starve its agent, but not the daemon."""

import asyncio
import contextlib
import time
from collections.abc import Callable

from aiodocker.containers import DockerContainer

from stockade.backends.docker.daemon import FAULTS

_QUIET_S = 0.1  # several of the agent's readings
_PATIENCE_S = 10


class Pulse:
    def __init__(self, container: DockerContainer, on_lost: Callable[[], None]) -> None:
        self._container = container
        self._on_lost = on_lost
        self._question: asyncio.Task[None] | None = None
        self._heard_at = time.monotonic()

    def beat(self) -> None:
        self._heard_at = time.monotonic()

    def is_stalled(self) -> bool:
        """Whether the agent is silent and the daemon has left a question unanswered. It asks one where none is open."""
        if time.monotonic() - self._heard_at < _QUIET_S:
            return False
        if self._question and not self._question.done():
            return True
        self._question = asyncio.create_task(self._ask())
        return False

    def close(self) -> None:
        if self._question:
            self._question.cancel()

    async def _ask(self) -> None:
        asked_at = time.monotonic()
        with contextlib.suppress(*FAULTS):  # a refusal is an answer too
            try:
                await asyncio.wait_for(self._container.show(), _PATIENCE_S)
            except TimeoutError:
                if self._heard_at < asked_at:
                    self._on_lost()
        self.beat()
