"""A job as the store keeps it."""

from typing import Any

from msgspec import Struct

from stockade.model.documents import Encoding
from stockade.model.job import Job
from stockade.model.request import Request


class Order(Struct, frozen=True, omit_defaults=True):
    """What was asked for. `form` names the API that it came through, and `note` is whatever that API needs later."""

    request: Request
    output_encoding: Encoding = "text"
    webhook_url: str | None = None
    form: str = "stockade"
    note: Any = None


class StoredJob(Job, frozen=True, kw_only=True):
    order: Order
    key_hash: str | None
    owner: str | None

    @property
    def tenant(self) -> str:
        return self.order.request.tenant


class NewJob(Struct, frozen=True):
    job: StoredJob
    encoded_order: bytes
    language: str
    idempotency_key: str | None
    most_unfinished: int | None
