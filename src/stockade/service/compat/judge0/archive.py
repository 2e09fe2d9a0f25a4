"""Unpacks `additional_files`, in memory and within bounds."""

import io
import posixpath
import zipfile
import zlib

from stockade.model.errors import InvalidRequest
from stockade.model.limits import KIB, MIB
from stockade.model.request import MAX_FILES, Content, check_path

MOST_EXTRACTED_KB = 10_240


def unpack(data: bytes) -> dict[str, Content]:
    room = MOST_EXTRACTED_KB * KIB
    too_large = InvalidRequest(f"must hold at most {MAX_FILES} files and {MOST_EXTRACTED_KB} KB")
    if len(data) > room + MIB:
        raise too_large
    files: dict[str, Content] = {}
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            members = [member for member in archive.infolist() if not member.filename.endswith(("/", "\\"))]
            if len(members) > MAX_FILES or sum(member.file_size for member in members) > room:
                raise too_large
            for member in members:
                # Only with these two does `read` stop at the size that it is given.
                if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                    raise InvalidRequest("must be stored or deflated")
                check_path(path := posixpath.normpath(member.filename.replace("\\", "/")))
                with archive.open(member) as file:
                    files.setdefault(path, file.read(member.file_size))
    except InvalidRequest:
        raise
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, OverflowError) as error:
        raise InvalidRequest(f"is not a zip archive in base64 ({str(error)[:100]})") from None
    return files
