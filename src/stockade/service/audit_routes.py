"""A tenant's own rows of the audit trail."""

import asyncio
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

from litestar import Request, get
from litestar.params import Parameter
from msgspec import Struct

from stockade.model.errors import NotFound
from stockade.service.access import enter
from stockade.service.errors import NEEDS_DATABASE, documented
from stockade.service.gate import Gate
from stockade.store.record import AuditRow

if TYPE_CHECKING:
    from stockade.store.audit import AuditTrail

T = TypeVar("T")

# Jobs need the same threads.
_READERS = asyncio.Semaphore(1)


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
    return AuditPage(*await _read(gate, lambda trail: trail.page(caller.tenant or tenant_id, limit, cursor)))


@get(
    "/api/v1/audit/{run_id:str}",
    summary="Show one run",
    responses=documented(NEEDS_DATABASE | {404: "The tenant has no such run"}),
)
async def show_run(request: Request[Any, Any, Any], run_id: str) -> AuditRow:
    gate, caller = await enter(request)
    row = None if "\0" in run_id else await _read(gate, lambda trail: trail.find(run_id))
    if not row or not caller.sees(row.tenant_id):
        raise NotFound(f"there is no run {run_id[:50]!r}")
    return row


async def _read(gate: Gate, query: Callable[["AuditTrail"], T]) -> T:
    """It includes this server's latest runs."""
    async with _READERS:
        for ship in gate.shippers:
            await ship()
        return await asyncio.to_thread(lambda: query(gate.store.tables().audit))


ROUTES = [list_runs, show_run]
