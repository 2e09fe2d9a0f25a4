"""Sends a file to the daemon. Given the file itself, aiohttp would go on reading it after the answer has come."""

import asyncio
from collections.abc import AsyncIterator
from typing import IO


async def chunks(file: IO[bytes]) -> AsyncIterator[bytes]:
    while chunk := await asyncio.to_thread(file.read, 1 << 20):
        yield chunk
