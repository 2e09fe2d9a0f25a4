"""Audit records that no run made."""

from datetime import UTC, datetime, timedelta

from stockade.model.result import new_id
from stockade.store.record import Record

NOW = datetime.now(UTC)


def record(days_old=0, **fields):
    values = dict.fromkeys(Record.__struct_fields__) | {
        name: 0 for name in Record.__struct_fields__ if name.endswith(("_ms", "_bytes"))
    }
    values |= {"id": new_id(), "created_at": NOW - timedelta(days_old), "tenant_id": "ann", "language": "python"}
    values |= {"code_sha256": "0" * 64, "status": "SUCCESS", "stdout_truncated": False, "stderr_truncated": False}
    return Record(**values | {"security_events": [], "limits": {"pids": 3, "cpu_cores": 1.0}} | fields)
