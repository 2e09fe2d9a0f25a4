"""Take runs from Redis, and make them in this host's jails."""

import argparse
import asyncio
import signal
import sys

from stockade.cli.setup import command_settings
from stockade.host import remedies
from stockade.library.async_sandbox import AsyncSandbox
from stockade.model.errors import HostError, InvalidSettings
from stockade.settings import Settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--slots", type=int, help="the most runs at once (default: 16, or twice the cores)")
    parser.add_argument("--metrics-port", type=int, metavar="PORT", help="serve Prometheus here, on the `host` address")


def main(options: argparse.Namespace) -> int:
    if sys.platform != "linux":
        raise HostError(remedies.NOT_LINUX)
    import uvloop

    from stockade.service.logs import json_logs

    settings = command_settings(slots=options.slots, supervisors=1)
    if not settings.redis_url:
        raise InvalidSettings("a worker needs REDIS_URL, the same as its servers'")
    with json_logs():
        uvloop.run(_work(settings, settings.redis_url, options.metrics_port))
    return 0


async def _work(settings: Settings, url: str, metrics_port: int | None) -> None:
    from stockade.jobs.worker import work
    from stockade.service.metrics import serve_jail_metrics

    leaving = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, leaving.set)
    async with AsyncSandbox(settings) as box:
        await box.warm_up()
        if metrics_port is not None:
            serve_jail_metrics(box, metrics_port)
        await work(box, url, leaving)
