"""From a connection to the gate, and to the caller that its key stands for."""

import base64
from collections.abc import Iterable
from typing import Any

from litestar.connection import ASGIConnection
from litestar.types import Scope

from stockade.model.errors import Unauthorized
from stockade.service.gate import Gate
from stockade.store.keyring import Caller

Connection = ASGIConnection[Any, Any, Any, Any]


def gate_of(connection: Connection) -> Gate:
    return connection.app.state["gate"]  # type: ignore[no-any-return]


async def enter(connection: Connection, key: str | None = None) -> tuple[Gate, Caller]:
    """Call this first in a route or a WebSocket. `key` is one that came some other way than in Authorization."""
    gate = gate_of(connection)
    return gate, await caller_of(gate, connection.scope, key)


async def caller_of(gate: Gate, scope: Scope, key: str | None = None) -> Caller:
    """The same for a plain ASGI application that is mounted in ours."""
    return await gate.doorman.identify(key or _presented_key(scope["headers"]), scope["state"]["may_be_keyless"])


def _presented_key(headers: Iterable[tuple[bytes, bytes]]) -> str | None:
    """A URL with a key and no user name sends the key as the user."""
    for name, value in headers:
        if name == b"authorization":
            scheme, _, credentials = value.decode("latin-1").partition(" ")
            if scheme.lower() == "bearer":
                return credentials.strip()
            try:
                if scheme.lower() == "basic":
                    user, _, password = base64.b64decode(credentials).decode().partition(":")
                    return password or user
            except ValueError:
                pass
            raise Unauthorized("Authorization must be a Bearer token, or Basic with the key as the password")
    return None
