"""What the audit trail says of one run."""

import hashlib
from collections.abc import Callable
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import asdict

from stockade.model.documents import Base64
from stockade.model.request import Request, as_bytes
from stockade.model.result import new_id

# The status of a run that was stopped before its verdict, because its caller left or its job was cancelled.
CANCELLED = "CANCELLED"
# The status of a run that was under way, and so may have been made, when its server or its worker died.
LOST = "LOST"

# It is called when an attempt at the current task's run is lost, and will be made again.
LOSS_LISTENER: ContextVar[Callable[[], None] | None] = ContextVar("loss listener", default=None)

_UNKNOWN: dict[str, Any] = {
    **dict.fromkeys(["backend", "limits", "exit_code", "signal", "code", "stdout", "stderr"]),
    **dict.fromkeys(["wall_time_ms", "cpu_time_user_ms", "cpu_time_system_ms", "peak_memory_bytes"], 0),
    **dict.fromkeys(["stdout_truncated", "stderr_truncated"], False),
    "security_events": [],
}


class Facts(Struct, kw_only=True):
    id: str
    created_at: datetime
    tenant_id: str
    task_id: str | None
    key_hash: str | None
    language: str
    backend: str | None
    code_sha256: str
    limits: Any
    status: str
    exit_code: int | None
    signal: str | None
    wall_time_ms: int
    cpu_time_user_ms: int
    cpu_time_system_ms: int
    peak_memory_bytes: int
    stdout_truncated: bool
    stderr_truncated: bool
    security_events: list[Any]


class Record(Facts, kw_only=True):
    """As it is spooled and hashed."""

    code: bytes | None
    stdout: bytes | None
    stderr: bytes | None

    @classmethod
    def of_lost(cls, request: Request, language: str, key_hash: str | None) -> "Record":
        """All that is known of a run before it begins."""
        return cls(
            id=new_id(),
            created_at=datetime.now(UTC),
            tenant_id=request.tenant,
            task_id=request.task_id,
            key_hash=key_hash,
            language=language,
            code_sha256=hashlib.sha256(as_bytes(request.code)).hexdigest(),
            status=LOST,
            **_UNKNOWN,
        )

    def link(self, writer: str, sequence: int, previous_hash: str) -> str:
        return hashlib.sha256(msgspec.json.encode([previous_hash, writer, sequence, self], order="sorted")).hexdigest()


class AuditRow(Facts, kw_only=True):
    """A run in the audit trail. Code and output are null unless the operator stores them, and base64 unless UTF-8."""

    code: str | Base64 | None
    stdout: str | Base64 | None
    stderr: str | Base64 | None
    position: int
    writer: str
    sequence: int
    hash: str

    @classmethod
    def of(cls, columns: Any) -> "AuditRow":
        return cls(**{name: _readable(value) for name, value in columns.items()})

    def record(self) -> Record:
        fields = asdict(self)
        for name in ("code", "stdout", "stderr"):
            fields[name] = (
                fields[name].encode() if isinstance(fields[name], str) else getattr(fields[name], "base64", None)
            )
        return Record(**{name: fields[name] for name in Record.__struct_fields__})


def _readable(value: Any) -> Any:
    try:
        return value.decode() if isinstance(value, bytes) else value
    except UnicodeDecodeError:
        return Base64(value)
