"""Serves the console. The page holds no data, so it needs no key."""

import secrets
from pathlib import Path

from litestar import Response, get
from litestar.datastructures import CacheControlHeader
from litestar.static_files import create_static_files_router
from litestar.types import ControllerRouterHandler

_FOLDER = Path(__file__).parent
_PAGE = (_FOLDER / "index.html").read_text(encoding="utf-8")
# The nonce is for the one style sheet that the editor makes. Trusted types turn any use of innerHTML into an error.
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self' 'nonce-{nonce}'; img-src 'self' blob:; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'"
)


@get("/", include_in_schema=False)
async def page() -> Response[str]:
    nonce = secrets.token_urlsafe(16)
    headers = {
        "Content-Security-Policy": _POLICY.format(nonce=nonce),
        "Cache-Control": "no-store",
        "Referrer-Policy": "same-origin",
        "X-Content-Type-Options": "nosniff",
    }
    return Response(_PAGE.replace("{nonce}", nonce), media_type="text/html", headers=headers)


ROUTES: list[ControllerRouterHandler] = [
    page,
    create_static_files_router("/console", [_FOLDER / "static"], cache_control=CacheControlHeader(no_cache=True)),
]
