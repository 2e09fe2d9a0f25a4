"""A job as Judge0 shows a submission."""

import base64
from datetime import datetime
from typing import Any

import msgspec
from litestar.exceptions import HTTPException

from stockade.model.request import as_bytes
from stockade.service.compat.judge0.languages import MULTI_FILE
from stockade.service.compat.judge0.submission import ENCODED, LIMITS, PLAIN, SWITCHES
from stockade.service.compat.judge0.verdict import MEASURES, OUTPUTS, STATUSES, verdict
from stockade.store.job_records import StoredJob

_DEFAULT_FIELDS = ["stdout", "time", "memory", "stderr", "token", "compile_output", "message", "status"]
_FIELDS = [*ENCODED, *PLAIN, *LIMITS, *SWITCHES, *OUTPUTS, *MEASURES]
_FIELDS += ["token", "status", "status_id", "language", "language_id", "created_at", "finished_at"]
_LINE = 60


def chosen_fields(text: str | None) -> list[str]:
    names = list(dict.fromkeys(name.strip() for name in (text or "").split(",") if name.strip()))
    if unknown := [name for name in names if name not in (*_FIELDS, "*")]:
        raise HTTPException(status_code=400, detail=f"invalid fields: [{', '.join(unknown)}]")
    return _FIELDS if "*" in names else names or _DEFAULT_FIELDS


def shown(job: StoredJob, fields: list[str], encoded: bool) -> dict[str, Any]:
    """Raises `UnicodeDecodeError` if a field that is to be text is not."""
    request, outcome = job.order.request, verdict(job)
    values = job.order.note | outcome
    values |= {
        "token": job.id,
        "source_code": None if values["language_id"] == MULTI_FILE else as_bytes(request.code),
        "stdin": request.stdin,
        "status": {"id": outcome["status_id"], "description": STATUSES[outcome["status_id"]]},
        "created_at": _timestamp(job.created_at),
        "finished_at": job.finished_at and _timestamp(job.finished_at),
        **{name: values.get(name) or None for name in OUTPUTS},
    }
    return {name: _in_json(values.get(name), encoded) for name in fields}


def callback(job: StoredJob) -> tuple[str, bytes]:
    return "PUT", msgspec.json.encode(shown(job, _DEFAULT_FIELDS, encoded=True))


def _in_json(value: Any, encoded: bool) -> Any:
    if not isinstance(value, bytes):
        return str(value) if isinstance(value, float) else value
    if not encoded:
        return value.decode()
    digits = base64.b64encode(value).decode()
    return "".join(digits[start : start + _LINE] + "\n" for start in range(0, len(digits), _LINE))


def _timestamp(moment: datetime) -> str:
    return f"{moment:%Y-%m-%dT%H:%M:%S}.{moment.microsecond // 1000:03}Z"
