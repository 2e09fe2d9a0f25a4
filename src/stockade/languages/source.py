"""Source code as people save it."""

import codecs

from stockade.languages.manifest import Manifest
from stockade.model.errors import InvalidRequest


def source_text(code: bytes, manifest: Manifest) -> bytes:
    """The code as it is, or without the marks of a Windows editor where the language would trip over them."""
    if code.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise InvalidRequest("the code is saved as UTF-16. Save it as UTF-8")
    if not manifest.unix_text:
        return code
    return code.removeprefix(codecs.BOM_UTF8).replace(b"\r\n" if b"\n" in code else b"\r", b"\n")
