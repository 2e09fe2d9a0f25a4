"""The files that a request puts into its jail."""

from typing import NamedTuple

from stockade.engine.build_cache import BUILD_FOLDER
from stockade.languages.manifest import Manifest
from stockade.languages.source import source_text
from stockade.model.errors import InvalidRequest
from stockade.model.request import Request, as_bytes


class Payload(NamedTuple):
    entry: str
    files: dict[str, bytes]
    main: str | None = None  # the module whose `main` is all that the entry calls, if its partner is such a program too


def payload_of(request: Request, manifest: Manifest, main: str | None = None) -> Payload:
    entry, given = request.entry or manifest.source, request.files or {}
    if entry in given:
        raise InvalidRequest(f"files may not have {entry!r}, because the code is saved under that name; see entry")
    files = {entry: source_text(as_bytes(request.code), manifest)}
    for path, content in given.items():
        is_source = manifest.unix_text and manifest.is_source(path)
        files[path] = source_text(as_bytes(content), manifest) if is_source else as_bytes(content)
    if manifest.compile and any(path.partition("/")[0] == BUILD_FOLDER for path in files):
        raise InvalidRequest(f"no file may be in {BUILD_FOLDER}, because the compiler's output goes there")
    return Payload(entry, files, main)


def as_argument(path: str) -> str:
    """So that no tool takes a file's name for an option."""
    return path if path[0].isalnum() or path[0] == "/" else f"./{path}"
