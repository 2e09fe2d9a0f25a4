"""Notices that a caller has gone."""

import asyncio
from collections.abc import Awaitable
from typing import Any, TypeVar

from litestar import Request
from litestar.exceptions import HTTPException

T = TypeVar("T")

# Most runs are over before this, and never pay for a watcher.
_GRACE_S = 0.02


async def while_connected(request: Request[Any, Any, Any], work: Awaitable[T]) -> T:
    """Await the work, and cancel it if the caller hangs up. The body must have been read."""
    loop, watchers = asyncio.get_running_loop(), []

    async def watch() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass
        deadline.reschedule(0)

    timer = loop.call_later(_GRACE_S, lambda: watchers.append(loop.create_task(watch())))
    try:
        async with asyncio.timeout(None) as deadline:
            return await work
    except TimeoutError:
        raise HTTPException(status_code=499, detail="the caller has gone") from None
    finally:
        timer.cancel()
        for watcher in watchers:
            watcher.cancel()
