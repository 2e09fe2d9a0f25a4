"""The fields of a result that come from the run itself."""

import functools
import math
from typing import Any

from stockade.engine.classify import classify, runtime_breaches, signal_name
from stockade.engine.recipe import Recipe
from stockade.engine.step import Facts, Step
from stockade.model.result import File


def outcome_of(facts: Facts, step: Step, recipe: Recipe) -> dict[str, Any]:
    ending = facts.ending
    breaches = runtime_breaches(facts, recipe.manifest.strict.breaches) if recipe.strict else []
    heap_sign = recipe.manifest.thread_out_of_heap if ending.exit_code == 0 else recipe.manifest.heap_exhausted
    status, reason = classify(facts, step.limits, heap_sign, breaches)
    return {
        "status": status,
        "reason": reason,
        "exit_code": ending.exit_code,
        "signal": signal_name(ending.signal) if ending.signal else None,
        "stdout_bytes": facts.stdout,
        "stderr_bytes": facts.stderr,
        "stdout_truncated": facts.stdout_truncated,
        "stderr_truncated": facts.stderr_truncated,
        "wall_time_ms": math.ceil(facts.wall_s * 1000),
        "cpu_time_user_ms": round(ending.usage.cpu_user_ns / 1e6),
        "cpu_time_system_ms": round(ending.usage.cpu_system_ns / 1e6),
        "peak_memory_bytes": ending.usage.peak_memory_bytes,
        "fuel_used": facts.report.fuel_used,
        "security_events": ending.security_events + breaches,
        "files": [File(path, media_type(path), content) for path, content in facts.collected.files.items()],
        "files_truncated": not facts.collected.complete,
        "ended_first": facts.ended_first,
        "warm": step.spec.warm is not None,
    }


def media_type(path: str) -> str:
    """From the name alone, by Python's own table, so that it is the same on every host."""
    kind, compression = _media_types().guess_type("/" + path)
    return kind if kind and not compression else "application/octet-stream"


@functools.cache
def _media_types() -> Any:
    import mimetypes

    return mimetypes.MimeTypes()
