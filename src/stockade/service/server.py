"""Listens, serves, and on SIGTERM or SIGINT finishes the runs that are under way."""

import gc
import signal
import socket
import sys

import uvicorn
import uvloop

from stockade.library.async_sandbox import AsyncSandbox
from stockade.model.errors import InvalidSettings
from stockade.service.app import create_app
from stockade.service.guard import is_loopback
from stockade.settings import Settings


def serve(settings: Settings) -> None:
    if not is_loopback(settings.host):
        raise InvalidSettings(f"host {settings.host} is not loopback, and anyone who reached it could run code")
    with _listen(settings.host, settings.port) as listener:
        uvloop.run(_serve(settings, listener))


def _listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=4096
        )
    except OSError as error:
        raise InvalidSettings(f"cannot listen on {host}:{port}: {error.strerror}. Choose another with --port") from None


async def _serve(settings: Settings, listener: socket.socket) -> None:
    async with AsyncSandbox(settings) as box:
        await box.warm_up()
        config = uvicorn.Config(
            create_app(box),
            http="httptools",
            lifespan="off",
            log_level="warning",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            backlog=4096,
            timeout_keep_alive=75,
            timeout_graceful_shutdown=(settings.limits.ceiling.wall_time_ms or 0) // 1000 + 10,
        )
        server = uvicorn.Server(config)
        # The server raises its signal again once it has drained, and that should end in exit code 0.
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, server.handle_exit)
        host, port = listener.getsockname()[:2]
        print(
            f"Stockade is listening on http://{f'[{host}]' if ':' in host else host}:{port}",
            file=sys.stderr,
            flush=True,
        )
        gc.freeze()
        await server.serve([listener])
