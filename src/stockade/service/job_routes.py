"""Jobs: runs that are accepted now and made when their turn comes."""

from typing import Annotated, Any

import msgspec
from litestar import Request, Response, delete, get, post
from litestar.params import Parameter
from msgspec import Struct

from stockade.jobs.jobs import Jobs
from stockade.model.documents import JobDocument, JobRequestDocument
from stockade.model.errors import InvalidRequest
from stockade.model.request import DEFAULT_TENANT, Label
from stockade.service.access import Connection, enter
from stockade.service.bodies import read_json, takes
from stockade.service.errors import NEEDS_DATABASE, RUN_REFUSALS, documented
from stockade.store.job_records import Order, StoredJob

_LONGEST_WAIT_S = 60
_REQUEST = msgspec.json.Decoder(JobRequestDocument)
_REFUSALS = documented(NEEDS_DATABASE | {404: "The tenant has no such job, or it has expired"})


class WebhookSecret(Struct):
    secret: str


def jobs_of(connection: Connection) -> Jobs:
    return connection.app.state["jobs"]  # type: ignore[no-any-return]


@post(
    "/api/v1/jobs",
    status_code=202,
    summary="Queue a run",
    operation_class=takes(JobRequestDocument),
    responses=documented(RUN_REFUSALS | {503: NEEDS_DATABASE[503]}),
)
async def submit_job(request: Request[Any, Any, Any]) -> Response[JobDocument]:
    _, caller = await enter(request)
    document = await read_json(request, _REQUEST)
    key = document.idempotency_key or request.headers.get("idempotency-key")
    order = Order(document.to_request(), document.output_encoding, document.webhook_url)
    job = await jobs_of(request).submit(caller, order, _label("Idempotency-Key", key))
    return Response(_document(job), status_code=202, headers={"Location": f"/api/v1/jobs/{job.id}"})


@get("/api/v1/jobs/{job_id:str}", summary="Show a job, and its result once it is done", responses=_REFUSALS)
async def show_job(
    request: Request[Any, Any, Any],
    job_id: str,
    wait: Annotated[float, Parameter(ge=0, description="Seconds to wait for it to finish; at most 60 count")] = 0,
) -> JobDocument:
    _, caller = await enter(request)
    return _document(await jobs_of(request).get(caller, job_id, min(wait, _LONGEST_WAIT_S)))


@delete(
    "/api/v1/jobs/{job_id:str}", status_code=200, summary="Cancel a job unless it has finished", responses=_REFUSALS
)
async def cancel_job(request: Request[Any, Any, Any], job_id: str) -> JobDocument:
    _, caller = await enter(request)
    return _document(await jobs_of(request).cancel(caller, job_id))


@get(
    "/api/v1/webhook-secret",
    summary="The secret that signs the tenant's webhooks",
    responses=documented(NEEDS_DATABASE | {422: RUN_REFUSALS[422]}),
)
async def webhook_secret(request: Request[Any, Any, Any], tenant_id: str | None = None) -> WebhookSecret:
    _, caller = await enter(request)
    tenant = caller.tenant or _label("tenant_id", tenant_id) or DEFAULT_TENANT
    return WebhookSecret(await jobs_of(request).webhook_secret(tenant))


def _document(job: StoredJob) -> JobDocument:
    return JobDocument.of(job, job.order.output_encoding)


def _label(name: str, text: str | None) -> str | None:
    try:
        return msgspec.convert(text, Label) if text else None
    except msgspec.ValidationError:
        raise InvalidRequest(f"{name} must be at most 256 characters, none of them a control") from None


ROUTES = [submit_job, show_job, cancel_job, webhook_secret]
