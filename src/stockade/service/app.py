"""Puts the routes together."""

from typing import Any

from litestar import Litestar, Request
from litestar.datastructures import State
from litestar.openapi import OpenAPIConfig
from litestar.openapi.plugins import JsonRenderPlugin
from litestar.types import ASGIApp

import stockade
from stockade.library.async_sandbox import AsyncSandbox
from stockade.service import errors
from stockade.service.bodies import body_schemas
from stockade.service.guard import guarded
from stockade.service.routes import ROUTES


class _WithBodies(JsonRenderPlugin):
    def render(self, request: Request[Any, Any, Any], openapi_schema: dict[str, Any]) -> bytes:
        openapi_schema["components"]["schemas"] |= body_schemas()
        return super().render(request, openapi_schema)


def create_app(box: AsyncSandbox) -> ASGIApp:
    app = Litestar(
        ROUTES,
        state=State({"box": box}),
        exception_handlers=errors.HANDLERS,
        request_max_body_size=box.settings.max_body_bytes,
        logging_config=None,
        openapi_config=OpenAPIConfig(
            "Stockade", stockade.__version__, path="/openapi.json", render_plugins=[_WithBodies(path="/")]
        ),
    )
    return guarded(app)
