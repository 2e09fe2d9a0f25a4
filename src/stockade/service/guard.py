"""Keeps web pages and proxied strangers from a server that trusts loopback, and other sites from any server."""

import functools
import ipaddress
import re

from litestar.enums import ScopeType
from litestar.types import ASGIApp, Receive, Scope, Send

from stockade.service.doorman import Doorman
from stockade.service.errors import problem

_HOST_AND_PORT = re.compile(r"(?:\[(?P<v6>[^\]]+)\]|(?P<name>[^:]+))(?::\d+)?")
_FORWARDING = frozenset(
    b"forwarded via x-forwarded x-forwarded-for x-forwarded-host x-forwarded-port x-forwarded-proto x-forwarded-server "
    b"x-original-forwarded-for x-real-ip x-client-ip true-client-ip cf-connecting-ip".split()
)


@functools.lru_cache(maxsize=64)
def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


@functools.lru_cache(maxsize=16)
def _foreign_header(raw_host: bytes, origin: bytes | None) -> str | None:
    """A foreign Host is DNS rebinding, and a foreign Origin is another site's script or form."""
    host = raw_host.decode("latin-1")
    found = _HOST_AND_PORT.fullmatch(host)
    if not found or not is_loopback(found["v6"] or found["name"]):
        return f"the Host {host[:100]!r} is not this machine's loopback"
    if origin is not None and origin.decode("latin-1").lower() != f"http://{host.lower()}":
        return f"the Origin {origin[:100].decode('latin-1')!r} is not this server's own"
    return None


def indirect(scope: Scope, headers: dict[bytes, bytes]) -> str | None:
    """Why this is not a request that a program on this machine made directly, if it is not."""
    if not _FORWARDING.isdisjoint(headers):
        return f"the header {min(_FORWARDING & headers.keys()).decode()} shows a proxy, and that needs a key"
    if not is_loopback((scope["client"] or ("",))[0]):
        return "a request from another machine needs a key"
    return _foreign_header(headers.get(b"host", b""), headers.get(b"origin"))


def _foreign_origin(headers: dict[bytes, bytes], allowed: list[str]) -> str | None:
    """A browser sends a password that it remembers with any site's request. Behind a proxy the scheme is not known."""
    if not (origin := headers.get(b"origin", b"").decode("latin-1").lower()):
        return None
    own = origin.partition("://")[2] == headers.get(b"host", b"").decode("latin-1").lower()
    if own or origin in allowed or "*" in allowed:
        return None
    return f"the Origin {origin[:100]!r} is not allowed (setting: allowed_origins)"


def guarded(app: ASGIApp, doorman: Doorman, allowed_origins: list[str]) -> ASGIApp:
    async def check(scope: Scope, receive: Receive, send: Send) -> None:
        headers = dict(scope["headers"])
        keyless = doorman.keyless
        refusal = indirect(scope, headers) if keyless else None
        scope["state"]["may_be_keyless"] = keyless and not refusal
        if refusal:
            await doorman.refresh()  # the first key may have been made just now
        if not doorman.keyless:
            refusal = _foreign_origin(headers, allowed_origins)
        if not refusal:
            await app(scope, receive, send)
        elif scope["type"] == ScopeType.WEBSOCKET:
            await send({"type": "websocket.close", "code": 1008, "reason": ""})
        else:
            await problem(403, refusal).to_asgi_response(None, None)(scope, receive, send)  # type: ignore[arg-type]

    return check
