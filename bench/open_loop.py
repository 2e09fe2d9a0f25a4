"""Requests that arrive at random and at a set rate, whether or not the earlier ones have been answered."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable
from typing import NamedTuple


class Reply(NamedTuple):
    outcome: str
    due_s: float  # from the start
    ms: float  # from when it was due, so that a sender that falls behind hides nothing


async def offer(ask: Callable[[], Awaitable[str]], rate: float, seconds: float) -> list[Reply]:
    async def send(due_s: float) -> None:
        try:
            outcome = await ask()
        except OSError as error:
            outcome = type(error).__name__
        replies.append(Reply(outcome, due_s, (time.monotonic() - started - due_s) * 1000))

    replies: list[Reply] = []
    started, due_s = time.monotonic(), 0.0
    async with asyncio.TaskGroup() as tasks:
        while due_s < seconds:
            if (early_s := started + due_s - time.monotonic()) > 0:
                await asyncio.sleep(early_s)
            # A timer is only good to a millisecond, which is not the server's doing.
            tasks.create_task(send(time.monotonic() - started if early_s > 0 else due_s))
            due_s += random.expovariate(rate)
    return replies
