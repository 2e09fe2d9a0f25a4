"""SAQ, streaq and Celery on a job that does nothing: pickup latency, jobs a second, and recovery from a killed worker.

Run it with a Python that has them: uv run --no-project --with 'saq[redis],streaq,celery' bench/job_engines.py
Each engine gets a private Redis, one worker with 16 slots, and a time of two seconds after which a job counts as lost.
"""

import asyncio
import contextlib
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path

import redis

SLOTS, PICKUPS, JOBS, PATIENCE_S = 16, 40, 500, 40

Send = Callable[[float], Awaitable[object]]


def note_start(folder: str) -> None:
    with open(f"{folder}/starts", "a") as file:
        print(time.monotonic(), file=file)


@contextlib.asynccontextmanager
async def with_saq(folder: str, working: bool) -> AsyncIterator[Send]:
    from saq import Worker
    from saq.queue.redis import RedisQueue

    async def nap(context: object, seconds: float) -> None:
        note_start(folder)
        await asyncio.sleep(seconds)

    queue = RedisQueue.from_url(f"unix://{folder}/redis")
    if working:
        await Worker(queue, [("nap", nap)], concurrency=SLOTS, timers={"sweep": 1}).start()
    yield lambda seconds: queue.enqueue("nap", seconds=seconds, heartbeat=2, retries=3, timeout=0)


@contextlib.asynccontextmanager
async def with_streaq(folder: str, working: bool) -> AsyncIterator[Send]:
    from streaq import Worker

    worker = Worker(f"unix://{folder}/redis", concurrency=SLOTS, idle_timeout=2)

    @worker.task(name="nap")
    async def nap(seconds: float) -> None:
        note_start(folder)
        await asyncio.sleep(seconds)

    if working:
        await worker.run_async()
    async with worker:
        yield nap.enqueue


@contextlib.asynccontextmanager
async def with_celery(folder: str, working: bool) -> AsyncIterator[Send]:
    from celery import Celery

    app = Celery(broker=f"redis+socket://{folder}/redis")
    app.conf.update(task_acks_late=True, broker_transport_options={"visibility_timeout": 2})

    @app.task(name="nap")
    def nap(seconds: float) -> None:
        note_start(folder)
        time.sleep(seconds)

    async def send(seconds: float) -> None:
        nap.delay(seconds)

    if working:
        app.worker_main(["worker", "--pool=threads", f"--concurrency={SLOTS}", "--without-mingle", "--without-gossip"])
    yield send


ENGINES = {"saq": with_saq, "streaq": with_streaq, "celery": with_celery}


async def seconds_until(folder: str, count: int, action: Callable[[], Awaitable[object]]) -> float:
    """From the start of the action until `count` more jobs have started; infinite if they do not."""
    starts = Path(folder, "starts")
    starts.write_text("")
    began = time.monotonic()
    await action()
    while len(times := starts.read_text().split()) < count:
        if time.monotonic() > began + PATIENCE_S:
            return float("inf")
        await asyncio.sleep(0.02)
    return float(times[-1]) - began


async def measure(name: str, folder: str, processes: contextlib.ExitStack) -> None:
    def start(*argv: str) -> subprocess.Popen[bytes]:
        process = processes.enter_context(subprocess.Popen(argv, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL))
        processes.callback(process.kill)
        return process

    start("redis-server", "--port", "0", "--unixsocket", f"{folder}/redis", "--save", "")
    while not os.path.exists(f"{folder}/redis"):
        time.sleep(0.02)
    redis.Redis(unix_socket_path=f"{folder}/redis").ping()
    worker = start(sys.executable, __file__, name, folder)
    async with ENGINES[name](folder, False) as send:

        async def flood() -> None:
            for _ in range(JOBS):
                await send(0)

        async def replace_worker() -> None:
            worker.kill()
            start(sys.executable, __file__, name, folder)

        await seconds_until(folder, 1, lambda: send(0))
        pickup_s = statistics.median([await seconds_until(folder, 1, lambda: send(0)) for _ in range(PICKUPS)])
        flood_s = await seconds_until(folder, JOBS, flood)
        await seconds_until(folder, 1, lambda: send(60))
        recovery_s = await seconds_until(folder, 1, replace_worker)
    print(f"{name:<8}{pickup_s * 1000:6.1f} ms pickup{JOBS / flood_s:7.0f} jobs/s{recovery_s:6.1f} s recovery")


async def main() -> None:
    if sys.argv[1:]:
        async with ENGINES[sys.argv[1]](sys.argv[2], True):
            return
    for name in ENGINES:
        with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as processes:
            await measure(name, folder, processes)


if __name__ == "__main__":
    asyncio.run(main())
