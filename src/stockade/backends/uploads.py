"""An upload to a live workspace is written under a name of its own, and then renamed."""

import os

from stockade.model.errors import InvalidRequest

_IS_NO_FOLDER = "a part of its path is a link or a file"
# ENOSPC, ENOTDIR and ELOOP by Linux's numbers, whatever system the supervisor is on.
_CAUSES: dict[int | None, str] = {28: "there is no room for it in disk_bytes", 20: _IS_NO_FOLDER, 40: _IS_NO_FOLDER}


def draft_name() -> str:
    return f".upload-{os.urandom(8).hex()}"


def refusal(path: str, errno: int | None, strerror: str | None) -> InvalidRequest:
    return InvalidRequest(f"cannot write {path!r}: {_CAUSES.get(errno, strerror)}")
