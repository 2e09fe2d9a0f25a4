"""Logs as JSON Lines on stderr. A thread writes them, so a stalled reader never stalls a run."""

import contextlib
import logging
import os
import traceback
from collections import deque
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

import msgspec

from stockade.store.chores import Chore
from stockade.store.record import Record

_FLUSH_S = 0.2
# When nobody reads stderr, the oldest lines give way.
_lines: deque[dict[str, Any]] = deque(maxlen=20_000)


def run_ended(record: Record, reason: str | None) -> None:
    """Never the code, its output or the key."""
    ours = record.status == "INTERNAL_ERROR"
    _lines.append(
        {
            "time": record.created_at,
            "level": "error" if ours else "info",
            "message": reason if ours else "a run ended",
            "run_id": record.id,
            "tenant_id": record.tenant_id,
            "task_id": record.task_id,
            "language": record.language,
            "status": record.status,
            "wall_time_ms": record.wall_time_ms,
        }
    )


class _Handler(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.writer = Chore("write the log", _FLUSH_S, _flush)

    def emit(self, record: logging.LogRecord) -> None:
        line = {"time": datetime.now(UTC), "level": record.levelname.lower(), "message": _text(record.getMessage())}
        if record.exc_info and record.exc_info[1]:
            line["exception"] = _text("".join(traceback.format_exception(record.exc_info[1])))
        _lines.append(line)
        self.writer.wake()


@contextlib.contextmanager
def json_logs() -> Iterator[None]:
    handler = _Handler()
    logging.root.addHandler(handler)
    logging.getLogger("stockade").setLevel(logging.INFO)
    logging.captureWarnings(True)
    try:
        yield
    finally:
        logging.root.removeHandler(handler)
        handler.writer.stop(patience_s=2)


def _text(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()


def _flush() -> None:
    data = memoryview(msgspec.json.Encoder().encode_lines([_lines.popleft() for _ in range(len(_lines))]))
    while data:  # not through sys.stderr, whose lock a blocked thread would hold at exit
        data = data[os.write(2, data) :]
