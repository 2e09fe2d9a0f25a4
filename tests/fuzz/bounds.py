"""How long each fuzz test goes on, and what holds for everything that comes out of a jail."""

import msgspec
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

from stockade import Result, Status
from stockade.model.documents import ResultDocument


def quickly(examples=60):
    return settings(
        max_examples=examples, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
    )


def spliced(*pieces, most=8):
    """Bytes that mean something to a parser, among others that do not."""
    awkward = b"\n", b"\0", b"\xff", b"\xed\xa0\x80", "\u2028".encode(), "é".encode()
    return st.lists(st.sampled_from([*pieces, *awkward]) | st.binary(max_size=8), max_size=most).map(b"".join)


def result_with(**fields):
    return Result(**{"tenant_id": "t", "language": "python", "status": Status.SUCCESS, "exit_code": 0, **fields})


def assert_travels(result):
    """From the supervisor to its caller, and from a server to its client."""
    assert msgspec.msgpack.decode(msgspec.msgpack.encode(result), type=Result) == result
    sent = msgspec.json.encode(ResultDocument.of(result, "base64"))
    assert msgspec.json.decode(sent, type=ResultDocument).to_result() == result
    assert msgspec.json.decode(msgspec.json.encode(ResultDocument.of(result)))["stdout"] == result.stdout
