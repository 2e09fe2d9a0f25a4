"""Reads records from JSON Lines, gzipped or not, or from one JSON array."""

import gzip
import io
import json
import os
import zlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from stockade.model.errors import InvalidRequest

Source = str | os.PathLike[str] | Iterable[Mapping[str, Any]]

_MOST_LINE_CHARS = 1 << 29


def records(source: Source, noun: str) -> Iterator[tuple[str, Mapping[str, Any]]]:
    """Each record, after the words that say where it is."""
    if isinstance(source, str | os.PathLike):
        found = _read(os.fspath(source))
    else:
        found = ((f"{noun} {number}", record) for number, record in enumerate(source, 1))
    for place, record in found:
        if not isinstance(record, Mapping):
            raise InvalidRequest(f"{place}: a {noun} must be an object, not {type(record).__name__}")
        yield place, record


def _read(path: str) -> Iterator[tuple[str, Any]]:
    number = 0
    try:
        with open(path, "rb") as raw:
            binary: Any = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(b"\x1f\x8b") else raw
            # Escaped, so that a bad byte is met on its own line and not while a whole block is read.
            text = io.TextIOWrapper(binary, "utf-8-sig", "surrogateescape")
            is_first = True
            while line := text.readline(_MOST_LINE_CHARS):
                number += 1
                if is_first and line.lstrip().startswith("["):
                    items = _parse(line + text.read(), path, number)
                    yield from ((f"{path}, item {index}", item) for index, item in enumerate(items, 1))
                elif line.strip():
                    is_first = False
                    yield f"{path}, line {number}", _parse(line.rstrip("\n"), path, number)
    except (OSError, EOFError, zlib.error) as error:
        raise InvalidRequest(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None


def _parse(text: str, path: str, number: int) -> Any:
    try:
        text.encode()
        return json.loads(text.removeprefix("\ufeff"))  # files that were joined keep their marks
    except UnicodeEncodeError:
        raise InvalidRequest(f"{path}, line {number}: this is not UTF-8. Save the file as UTF-8") from None
    except json.JSONDecodeError as error:
        line, cause = number + error.lineno - 1, f"{error.msg} at column {error.colno}"
        raise InvalidRequest(f"{path}, line {line}: this is not JSON ({cause}). Each record takes one line") from None
    except (ValueError, RecursionError) as error:
        raise InvalidRequest(f"{path}, line {number}: {error}") from None
