"""Listens, serves, and on SIGTERM or SIGINT finishes the runs that are under way."""

import asyncio
import contextlib
import gc
import logging
import signal
import socket
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING

import uvicorn
import uvloop
from litestar.types import ASGIApp

from stockade.host.capacity import allow_most_files
from stockade.model.errors import InvalidSettings
from stockade.model.limits import MIB
from stockade.model.request import DEFAULT_TENANT
from stockade.service.app import create_app
from stockade.service.assembly import assembled
from stockade.service.callers import HttpConnection
from stockade.service.gate import Gate
from stockade.service.guard import is_loopback
from stockade.service.logs import json_logs
from stockade.service.websocket import PING_EVERY_S, WebSocketConnection
from stockade.settings import Settings
from stockade.store.keyring import saved_keyring
from stockade.store.store import Store

if TYPE_CHECKING:
    from stockade.service.siblings import Seat

_log = logging.getLogger(__name__)


def serve(settings: Settings) -> None:
    allow_most_files()  # each caller that waits for a slot holds one
    with _listen(settings.host, settings.port) as listener:
        if not is_loopback(settings.host):
            with json_logs(), Store(settings) as store:
                _make_first_key(store)
        if settings.workers == 1:
            _run(settings, listener, [], 0, lambda: _announce(listener))
        else:
            _run_several(settings, listener)


def _run_several(settings: Settings, listener: socket.socket) -> None:
    from stockade.service.processes import keep_running
    from stockade.service.siblings import Seat

    seats = [Seat() for _ in range(settings.workers)]

    # On one socket, whichever process woke first would take a client's whole pool of connections. The first socket is
    # opened to sharing only now that it is bound, so that a port that another server has is still refused.
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
    listeners = [listener, *(_listen(settings.host, listener.getsockname()[1], shared=True) for _ in seats[1:])]

    def close_all(but: int | None = None) -> None:
        for number, seat in enumerate(seats):
            if number != but:
                listeners[number].close()
                seat.listener.close()

    def work(number: int, on_ready: Callable[[], None]) -> None:
        close_all(but=number)
        _run(settings, listeners[number], seats, number, on_ready)

    keep_running(len(seats), work, lambda: _announce(listener), close_all)


def _run(
    settings: Settings, listener: socket.socket, seats: "list[Seat]", number: int, on_ready: Callable[[], None]
) -> None:
    """One process. Alone, it has no seats."""
    with json_logs(), Store(settings) as store:
        uvloop.run(_serve(store, listener, seats, number, on_ready))


def _announce(listener: socket.socket) -> None:
    host, port = listener.getsockname()[:2]
    _log.info("Stockade is listening on http://%s:%d", f"[{host}]" if ":" in host else host, port)


def _make_first_key(store: Store) -> None:
    """It goes to stdout, so that the logs never hold it."""
    saved = saved_keyring(store.settings)
    if not (saved and saved.made) and (key := store.tables().keys.create(DEFAULT_TENANT, only_first=True)):
        _log.warning("%s is not loopback, so callers need a key. The first is on stdout, once", store.settings.host)
        print(key, flush=True)


def _listen(host: str, port: int, shared: bool = False) -> socket.socket:
    try:
        return socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=4096, reuse_port=shared
        )
    except OSError as error:
        raise InvalidSettings(f"cannot listen on {host}:{port}: {error.strerror}. Choose another with --port") from None


async def _serve(
    store: Store, listener: socket.socket, seats: "list[Seat]", number: int, on_ready: Callable[[], None]
) -> None:
    # The processes share the host's slots, so only one offers them as a worker.
    async with assembled(store, as_worker=number == 0) as (gate, jobs), contextlib.AsyncExitStack() as stack:
        app, listeners = create_app(gate, jobs), [listener]
        if seats:
            from stockade.service.siblings import Siblings

            app = (await stack.enter_async_context(contextlib.aclosing(Siblings(gate, seats, number)))).before(app)
            listeners.append(seats[number].listener)
        stack.callback(asyncio.create_task(_freeze_when_loaded(gate)).cancel)
        await _answer(app, store.settings, listeners, on_ready, jobs.begin_closing)


async def _freeze_when_loaded(gate: Gate) -> None:
    """A full collection would hold every request up for 30 ms, to look through the database's libraries."""
    await gate.doorman.refresh()
    gc.freeze()


async def _answer(
    app: ASGIApp,
    settings: Settings,
    listeners: list[socket.socket],
    on_ready: Callable[[], None],
    on_closing: Callable[[], None],
) -> None:
    class Server(uvicorn.Server):
        async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
            on_closing()
            await super().shutdown(sockets)

    config = uvicorn.Config(
        app,
        http=HttpConnection,
        ws=WebSocketConnection,
        ws_ping_interval=PING_EVERY_S,
        ws_ping_timeout=None,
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
    on_ready()
    gc.freeze()
    # How long a thread at database work may keep the serving loop waiting, after each of a request's system calls.
    sys.setswitchinterval(0.0001)
    await server.serve(listeners)
