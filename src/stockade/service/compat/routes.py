"""The routes of all three."""

from litestar import Router

from stockade.jobs.jobs import Jobs
from stockade.service.compat import piston_connect, piston_routes, sandbox_fusion
from stockade.service.compat.judge0 import routes as judge0


def stand_ins(jobs: Jobs) -> list[Router]:
    return [
        judge0.router(jobs),
        *piston_routes.ROUTES,
        Router("/", route_handlers=[piston_connect.connect]),
        *sandbox_fusion.ROUTES,
    ]
