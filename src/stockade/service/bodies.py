"""Reads a JSON body in one pass, and tells malformed JSON (400) from a wrong value (422)."""

import codecs
from dataclasses import dataclass
from typing import Any, TypeVar

import msgspec
from litestar import Request
from litestar.exceptions import HTTPException
from litestar.openapi.spec import OpenAPIMediaType, Operation, Reference, RequestBody

from stockade.model.errors import InvalidRequest
from stockade.service.access import gate_of
from stockade.service.callers import caller_has_gone

T = TypeVar("T")

_described: list[type] = []
# Decoded, a value takes many times its bytes, and a list's length is checked only when all of it has been built.
_MOST_VALUES = 1_000_000
_PIECE_BYTES = 1 << 20


async def read_body(request: Request[Any, Any, Any]) -> bytearray:
    """Not the framework's reader, which first parses every header."""
    limit, body = gate_of(request).settings.max_body_bytes, bytearray()
    announced = float(dict(request.scope["headers"]).get(b"content-length", 0))  # int() minds 5,000 zeros
    while announced <= limit:
        message = await request.receive()
        if message["type"] != "http.request":
            raise caller_has_gone()
        body += message["body"]
        if len(body) > limit:
            break
        if not message["more_body"]:
            return body
    raise HTTPException(status_code=413, detail=f"the body is larger than {limit} bytes (setting: max_body_bytes)")


async def read_json(request: Request[Any, Any, Any], decoder: "msgspec.json.Decoder[T]") -> T:
    body = await read_body(request)
    if body.startswith(codecs.BOM_UTF8):
        del body[: len(codecs.BOM_UTF8)]
    if _has_too_many_values(body):
        raise HTTPException(status_code=413, detail=f"the body has more than {_MOST_VALUES} JSON values")
    try:
        try:
            return decoder.decode(body)
        except msgspec.ValidationError as error:
            msgspec.json.decode(body, type=msgspec.Raw)  # it may be malformed further on
            raise InvalidRequest(str(error).replace("`$.", "`")[:500]) from None
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise HTTPException(status_code=400, detail=f"the body is not JSON in UTF-8: {error}") from None


def _has_too_many_values(body: bytes | bytearray) -> bool:
    """Counts the commas that are outside strings."""
    if len(body) <= _MOST_VALUES or body.count(b",") <= _MOST_VALUES:
        return False
    text = body.replace(b"\\\\", b"").replace(b'\\"', b"")
    commas = quotes = 0
    for start in range(0, len(text), _PIECE_BYTES):
        parts = text[start : start + _PIECE_BYTES].split(b'"')
        commas += b"".join(parts[quotes % 2 :: 2]).count(b",")
        quotes += len(parts) - 1
        if commas > _MOST_VALUES or quotes > 8 * _MOST_VALUES:
            return True
    return False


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
