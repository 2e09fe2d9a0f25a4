"""Guesses which of a warm Python's heavy modules a program wants. A wrong guess only costs time."""

import re
from collections.abc import Mapping

from stockade.languages.manifest import Manifest
from stockade.model.limits import KIB

_MOST_SCANNED_BYTES = 128 * KIB  # every other run waits while the scan goes on
_IMPORT = re.compile(rb"(?m)^(?:from[ \t]+(\w+)|import[ \t]+([\w., \t]{1,200}))")


def heavy_imports(manifest: Manifest, files: Mapping[str, bytes]) -> tuple[str, ...]:
    """Those that it imports at its top level."""
    sources = [text for path, text in files.items() if manifest.is_source(path)]
    found = [match for text in sources for match in _IMPORT.findall(text, 0, _MOST_SCANNED_BYTES // len(sources))]
    names = {name.decode() for match in found for name in re.findall(rb"\w+", b" ".join(match))}
    return tuple(
        module for module in (manifest.warm.heavy if manifest.warm else ()) if module.partition(".")[0] in names
    )
