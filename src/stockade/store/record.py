"""What the audit trail says of one run."""

import hashlib
from datetime import datetime
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import asdict

from stockade.model.documents import Base64

# The status of a run that was stopped before its verdict, because its caller left or its job was cancelled.
CANCELLED = "CANCELLED"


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
