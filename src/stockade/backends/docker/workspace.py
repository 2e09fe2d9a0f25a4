"""Moves files in and out of a container's workspace, through the agent."""

import math
import posixpath
import re

from stockade.backends import uploads
from stockade.backends.docker.inside import frames
from stockade.backends.docker.questions import Questions
from stockade.backends.docker.streams import pieces
from stockade.backends.globs import Globs
from stockade.backends.names import Names
from stockade.backends.protocol import Collected
from stockade.model.errors import NotFound
from stockade.model.request import MAX_PATH_BYTES
from stockade.model.session import FileInfo, Listing

_SIZE = re.compile(rb"\d{1,19}")


def put(agent: Questions, path: str, content: bytes, executable: bool = False) -> None:
    agent.send(frames.PROGRAM_FILE if executable else frames.FILE, path.encode())
    for piece in pieces(content):
        agent.send(frames.FILE_DATA, piece)
    agent.send(frames.FILE_DATA, b"")


async def upload(agent: Questions, path: str, content: bytes) -> None:
    folder, name = posixpath.split(path)
    draft = posixpath.join(folder, uploads.draft_name())
    put(agent, draft, content)
    agent.send(frames.RENAME, f"{draft}\0{name}".encode())
    if not (answer := await agent.answer()):
        raise NotFound("the session has ended")
    if answer[1]:
        errno, strerror = answer[1].decode().split(" ", 1)
        raise uploads.refusal(path, int(errno), strerror)


async def listing(agent: Questions, most_files: int) -> Listing:
    chosen, complete = await _choose(agent, Globs.of(["**"]), most_files, math.inf)
    return Listing([FileInfo(path, size) for path, (_, size) in chosen.items()], not complete)


async def collect(agent: Questions, wanted: Globs, most_files: int, most_bytes: int) -> Collected:
    chosen, complete = await _choose(agent, wanted, most_files, most_bytes)
    for raw, size in chosen.values():
        agent.send(frames.READ, b"%d %s" % (size, raw))
    files = {}
    for path, (_, size) in chosen.items():
        content = bytearray()
        while (answer := await agent.answer()) and answer[0] == frames.FILE_DATA:
            content += answer[1][: size - len(content)]
        if answer == (frames.DONE, b""):
            files[path] = bytes(content)
    return Collected(files, complete and len(files) == len(chosen))


async def _choose(
    agent: Questions, wanted: Globs, most_files: int, most_bytes: float
) -> tuple[dict[str, tuple[bytes, int]], bool]:
    """The raw path and size of each file that fits, and whether those are all that match."""
    names, complete = Names(), True
    chosen: dict[str, tuple[bytes, int]] = {}
    agent.send(frames.LIST, b"%d" % MAX_PATH_BYTES)
    while (answer := await agent.answer()) and answer[0] == frames.LISTED:
        for record in answer[1].split(b"\0")[:-1]:
            size, _, raw = record.partition(b" ")
            if not _is_wanted(wanted, raw.decode(errors="replace")):
                continue
            fits = len(chosen) < most_files and _SIZE.fullmatch(size) and int(size) <= most_bytes
            if fits and (path := names.claim(raw)):
                chosen[path] = raw, int(size)
                most_bytes -= int(size)
            else:
                complete = False
    return chosen, complete and answer is not None


def _is_wanted(globs: Globs, path: str) -> bool:
    """A folder's path ends with a slash, and it is wanted if it could hold a match."""
    *folders, name = path.split("/")
    for folder in folders:
        globs = globs.after(folder)
    return globs.after(name).matched if name else globs.goes_on
