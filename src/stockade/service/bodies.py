"""Reads a JSON body in one pass, and tells malformed JSON (400) from a wrong value (422)."""

import codecs
from dataclasses import dataclass
from typing import Any, TypeVar

import msgspec
from litestar import Request
from litestar.exceptions import HTTPException
from litestar.openapi.spec import OpenAPIMediaType, Operation, Reference, RequestBody

from stockade.model.errors import InvalidRequest

T = TypeVar("T")

_described: list[type] = []


async def read_body(request: Request[Any, Any, Any]) -> bytearray:
    body = bytearray()
    try:
        async for piece in request.stream():
            body += piece
    except HTTPException as error:
        if error.status_code == 413:
            limit = request.route_handler.resolve_request_max_body_size()
            error.detail = f"the body is larger than {limit} bytes (setting: max_body_bytes)"
        raise
    return body


async def read_json(request: Request[Any, Any, Any], decoder: "msgspec.json.Decoder[T]") -> T:
    body = await read_body(request)
    if body.startswith(codecs.BOM_UTF8):
        del body[: len(codecs.BOM_UTF8)]
    try:
        try:
            return decoder.decode(body)
        except msgspec.ValidationError as error:
            msgspec.json.decode(body, type=msgspec.Raw)  # it may be malformed further on
            raise InvalidRequest(str(error).replace("`$.", "`")[:500]) from None
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise HTTPException(status_code=400, detail=f"the body is not JSON in UTF-8: {error}") from None


def takes(document: type) -> type[Operation]:
    """An operation class that shows the body in OpenAPI, since the framework does not see `read_json`."""
    _described.append(document)

    @dataclass
    class WithBody(Operation):
        def __post_init__(self) -> None:
            schema = Reference(ref=f"#/components/schemas/{document.__name__}")
            self.request_body = RequestBody({"application/json": OpenAPIMediaType(schema=schema)}, required=True)

    return WithBody


def body_schemas() -> dict[str, Any]:
    return msgspec.json.schema_components(_described, ref_template="#/components/schemas/{name}")[1]
