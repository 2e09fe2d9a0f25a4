"""Listens, serves, and on SIGTERM or SIGINT finishes the runs that are under way."""

import gc
import logging
import signal
import socket
import sys
from collections.abc import Callable

import uvicorn
import uvloop
from litestar.types import ASGIApp

from stockade.model.errors import InvalidSettings
from stockade.model.limits import MIB
from stockade.model.request import DEFAULT_TENANT
from stockade.service.app import create_app
from stockade.service.assembly import assembled
from stockade.service.guard import is_loopback
from stockade.service.logs import json_logs
from stockade.settings import Settings
from stockade.store.keyring import saved_keyring
from stockade.store.store import Store

_log = logging.getLogger(__name__)


def serve(settings: Settings) -> None:
    with _listen(settings.host, settings.port) as listener, json_logs(), Store(settings) as store:
        if not is_loopback(settings.host):
            _make_first_key(store)
        uvloop.run(_serve(store, listener))


def _make_first_key(store: Store) -> None:
    """It goes to stdout, so that the logs never hold it."""
    saved = saved_keyring(store.settings)
    if not (saved and saved.made) and (key := store.tables().keys.create(DEFAULT_TENANT, only_first=True)):
        _log.warning("%s is not loopback, so callers need a key. The first is on stdout, once", store.settings.host)
        print(key, flush=True)


def _listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=4096
        )
    except OSError as error:
        raise InvalidSettings(f"cannot listen on {host}:{port}: {error.strerror}. Choose another with --port") from None


async def _serve(store: Store, listener: socket.socket) -> None:
    async with assembled(store) as (gate, jobs):
        await _answer(create_app(gate, jobs), store.settings, listener, jobs.begin_closing)


async def _answer(app: ASGIApp, settings: Settings, listener: socket.socket, on_closing: Callable[[], None]) -> None:
    class Server(uvicorn.Server):
        async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
            on_closing()
            await super().shutdown(sockets)

    config = uvicorn.Config(
        app,
        http="httptools",
        ws="websockets-sansio",
        ws_max_size=min(settings.max_body_bytes, 16 * MIB),  # the first message comes before its key is checked
        ws_per_message_deflate=False,
        lifespan="off",
        log_config=None,
        log_level="warning",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        backlog=4096,
        timeout_keep_alive=75,
        timeout_graceful_shutdown=(settings.limits.ceiling.wall_time_ms or 0) // 1000 + 10,
    )
    server = Server(config)
    # The server raises its signal again once it has drained, and that should end in exit code 0.
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, server.handle_exit)
    host, port = listener.getsockname()[:2]
    _log.info("Stockade is listening on http://%s:%d", f"[{host}]" if ":" in host else host, port)
    gc.freeze()
    sys.setswitchinterval(0.0005)  # how long a thread at database work may keep the serving loop waiting
    await server.serve([listener])
