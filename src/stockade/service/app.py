"""Puts the routes together."""

from typing import Any

from litestar import Litestar, Request
from litestar.config.cors import CORSConfig
from litestar.datastructures import State
from litestar.openapi import OpenAPIConfig
from litestar.openapi.plugins import JsonRenderPlugin
from litestar.openapi.spec import Components, SecurityScheme
from litestar.types import ASGIApp

import stockade
from stockade.jobs.jobs import Jobs
from stockade.service import audit_routes, batch_routes, errors, job_routes, judge_routes, session_routes, stream_routes
from stockade.service.bodies import body_schemas
from stockade.service.compat.routes import stand_ins
from stockade.service.console import routes as console
from stockade.service.express import with_express_lane
from stockade.service.gate import Gate
from stockade.service.guard import guarded
from stockade.service.mcp_route import mcp_route
from stockade.service.routes import ROUTES, execute
from stockade.service.sessions import Sessions


class _WithBodies(JsonRenderPlugin):
    def render(self, request: Request[Any, Any, Any], openapi_schema: dict[str, Any]) -> bytes:
        openapi_schema["components"]["schemas"] |= body_schemas()
        return super().render(request, openapi_schema)


def create_app(gate: Gate, jobs: Jobs) -> ASGIApp:
    origins = [origin.lower().rstrip("/") for origin in gate.settings.allowed_origins]
    sessions = Sessions(gate)
    app = Litestar(
        [
            *ROUTES,
            *batch_routes.ROUTES,
            *job_routes.ROUTES,
            *judge_routes.ROUTES,
            *audit_routes.ROUTES,
            *stream_routes.ROUTES,
            *session_routes.ROUTES,
            mcp_route(gate, sessions),
            *stand_ins(jobs),
            *console.ROUTES,
        ],
        state=State({"gate": gate, "jobs": jobs, "sessions": sessions}),
        exception_handlers=errors.HANDLERS,
        request_max_body_size=gate.settings.max_body_bytes,
        cors_config=CORSConfig(allow_origins=origins, expose_headers=["Retry-After"]) if origins else None,
        logging_config=None,
        openapi_config=OpenAPIConfig(
            "Stockade",
            stockade.__version__,
            path="/openapi.json",
            render_plugins=[_WithBodies(path="/")],
            components=Components(security_schemes={"key": SecurityScheme("http", scheme="bearer")}),
            security=[{"key": []}, {}],
        ),
    )
    return guarded(with_express_lane(app, [execute, session_routes.execute_in_session]), gate.doorman, origins)
