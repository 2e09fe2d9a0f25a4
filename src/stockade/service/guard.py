"""Keeps web pages from using a server that trusts loopback."""

import ipaddress
import re

from litestar.types import ASGIApp, Receive, Scope, Send

from stockade.service.errors import problem

_HOST_AND_PORT = re.compile(r"(?:\[(?P<v6>[^\]]+)\]|(?P<name>[^:]+))(?::\d+)?")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def foreign_header(headers: dict[bytes, bytes]) -> str | None:
    """A foreign Host is DNS rebinding, and a foreign Origin is another site's script or form."""
    host = headers.get(b"host", b"").decode("latin-1")
    found = _HOST_AND_PORT.fullmatch(host)
    if not found or not is_loopback(found["v6"] or found["name"]):
        return f"the Host {host[:100]!r} is not this machine's loopback"
    origin = headers.get(b"origin")
    if origin is not None and origin.decode("latin-1").lower() != f"http://{host.lower()}":
        return f"the Origin {origin[:100].decode('latin-1')!r} is not this server's own"
    return None


def guarded(app: ASGIApp) -> ASGIApp:
    async def check(scope: Scope, receive: Receive, send: Send) -> None:
        if "headers" in scope and (refusal := foreign_header(dict(scope["headers"]))):
            await problem(403, refusal).to_asgi_response(None, None)(scope, receive, send)  # type: ignore[arg-type]
        else:
            await app(scope, receive, send)

    return check
