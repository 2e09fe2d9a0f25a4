"""A tenant's own rows of the audit trail."""

import asyncio
from typing import Annotated, Any

from litestar import Request, get
from litestar.params import Parameter
from msgspec import Struct

from stockade.model.errors import NotFound
from stockade.service.access import enter
from stockade.service.errors import NEEDS_DATABASE, documented
from stockade.store.record import AuditRow


class AuditPage(Struct):
    """Newest first. Pass `next` as `cursor` for the page that follows; it is null on the last."""

    runs: list[AuditRow]
    next: int | None


@get("/api/v1/audit", summary="List the tenant's runs", responses=documented(NEEDS_DATABASE))
async def list_runs(
    request: Request[Any, Any, Any],
    limit: Annotated[int, Parameter(ge=1, le=1000)] = 100,
    cursor: Annotated[int | None, Parameter(ge=0, le=2**53)] = None,
    tenant_id: Annotated[str | None, Parameter(pattern=r"^[^\x00]*$", description="A key overrides it")] = None,
) -> AuditPage:
    gate, caller = await enter(request)
    await asyncio.to_thread(gate.store.ship)
    return AuditPage(
        *await asyncio.to_thread(lambda: gate.store.tables().audit.page(caller.tenant or tenant_id, limit, cursor))
    )


@get(
    "/api/v1/audit/{run_id:str}",
    summary="Show one run",
    responses=documented(NEEDS_DATABASE | {404: "The tenant has no such run"}),
)
async def show_run(request: Request[Any, Any, Any], run_id: str) -> AuditRow:
    gate, caller = await enter(request)
    await asyncio.to_thread(gate.store.ship)
    row = None if "\0" in run_id else await asyncio.to_thread(lambda: gate.store.tables().audit.find(run_id))
    if not row or not caller.sees(row.tenant_id):
        raise NotFound(f"there is no run {run_id[:50]!r}")
    return row


ROUTES = [list_runs, show_run]
