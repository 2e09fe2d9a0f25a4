"""Reads a program from a file, a folder or stdin, and writes the files that come back."""

import os
import sys
from pathlib import Path
from typing import Any

from stockade.languages.catalog import Catalog
from stockade.model.errors import InvalidRequest
from stockade.model.request import MAX_FILES, check_path
from stockade.model.result import File
from stockade.settings import Settings

# A project's history, secrets and caches are not part of its program.
_LEFT_OUT = (".", "__pycache__", "__MACOSX")


def read_program(path: str, language: str | None, entry: str | None, settings: Settings) -> dict[str, Any]:
    """The fields of a request that say what to run."""
    catalog = Catalog(settings.languages_dir, settings.backend)
    if os.path.isdir(path):
        files = _read_folder(path, settings.limits.ceiling.disk_bytes or 0)
        entry = Path(os.path.normpath(entry)).as_posix() if entry else _only_main(files, catalog, path)
        if entry not in files:
            raise InvalidRequest(f"the entry {entry} is not a file in {path}")
        return {
            "code": files.pop(entry),
            "language": language or _language(entry, catalog),
            "entry": entry,
            "files": files,
        }
    code = _read(path)
    language = language or ("python" if path == "-" else _language(path, catalog))
    # Under the language's usual name, which is what a warm runtime waits for, but an extension may carry meaning.
    manifest, extension = catalog.find(language), Path(path).suffix.lower()
    if not entry and manifest.is_source(path) and not manifest.source.lower().endswith(extension):
        entry = Path(manifest.source).stem + extension
    return {"code": code, "language": language, "entry": entry}


def write_files(files: list[File], folder: str) -> list[Path]:
    """The program chose these names, so none may replace a file or pass through a link: a taken one gets a number."""
    written = []
    for file in files:
        check_path(file.path)
        target = Path(folder, file.path)
        try:
            if not target.parent.resolve().is_relative_to(Path(folder).resolve()):
                raise InvalidRequest(f"cannot write {target}: a link on the way leads out of {folder}")
            target.parent.mkdir(parents=True, exist_ok=True)
            names = (target.with_stem(f"{target.stem}.{number}") if number else target for number in range(10**6))
            written.append(next(name for name in names if not os.path.lexists(name)))
            with open(written[-1], "xb") as output:
                output.write(file.content)
        except OSError as error:
            raise InvalidRequest(f"cannot write {target}: {error.strerror}") from None
    return written


def _read(path: str) -> bytes:
    if path == "-" and not sys.stdin:  # its descriptor is by now some other file's
        raise InvalidRequest("cannot read -: stdin is closed")
    try:
        with open(0 if path == "-" else path, "rb") as file:
            return file.read()
    except OSError as error:
        raise InvalidRequest(f"cannot read {path}: {error.strerror}") from None


def _read_folder(top: str, most_bytes: int) -> dict[str, bytes]:
    """Links are left out, since one in a stranger's submission could lead to any file of ours."""
    paths: list[Path] = []
    for folder, inner, names in os.walk(top):
        inner[:] = sorted(name for name in inner if not name.startswith(_LEFT_OUT))
        found = [Path(folder, name) for name in sorted(names) if not name.startswith(_LEFT_OUT)]
        paths += [path for path in found if path.is_file() and not path.is_symlink()]
        if len(paths) > MAX_FILES:
            raise InvalidRequest(f"{top} has more than {MAX_FILES} files")
    if sum(path.stat().st_size for path in paths) > most_bytes:
        raise InvalidRequest(f"{top} holds more than {most_bytes} bytes (setting: limits.ceiling.disk_bytes)")
    return {path.relative_to(top).as_posix(): _read(str(path)) for path in paths}


def _only_main(files: dict[str, bytes], catalog: Catalog, folder: str) -> str:
    sources = [path for path in files if "/" not in path and catalog.for_file(path)]
    mains = [path for path in sources if Path(path).stem.lower() == "main"] or sources
    if len(mains) != 1:
        raise InvalidRequest(f"say which file of {folder} to run, with --entry")
    return mains[0]


def _language(path: str, catalog: Catalog) -> str:
    if manifest := catalog.for_file(path):
        return manifest.name
    raise InvalidRequest(f"the extension of {path} names no language. Give one with --language")
