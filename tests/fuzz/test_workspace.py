"""Whatever a program leaves behind, a file comes out whole under a name that can be used, or the cut is flagged."""

import asyncio
import contextlib
import os
import tempfile
from collections import Counter
from pathlib import Path
from unittest import mock

from hypothesis import example, given
from hypothesis import strategies as st

from stockade import File, Request
from stockade.backends.docker.inside import files as agent_files
from stockade.backends.docker.inside import frames
from stockade.backends.globs import Globs
from stockade.backends.native import workspace
from stockade.cli.program import write_files
from stockade.engine.outcome import media_type
from stockade.model.request import MAX_PATH_BYTES
from tests.fuzz.agent import scripted_jail
from tests.fuzz.bounds import assert_travels, quickly, result_with

LONG = b"n" * 255
NAMES = st.sampled_from(
    [b"a", b"b.png", b"\xff", b"\xfe", "\ufffd".encode(), b"\xff" * 90, LONG, b"\n", b" ", b"*", b"\\"]
)
NAMES |= st.binary(min_size=1, max_size=4).filter(lambda name: not {*b"/\0"} & {*name} and name.strip(b"."))
KINDS = st.sampled_from(["file", "file", "file", "link", "link to a folder", "fifo"])
TREES = st.lists(st.tuples(st.lists(NAMES, min_size=1, max_size=6), KINDS), max_size=6)
SECRET = b"outside the workspace"


def awkward_trees(test):
    for paths in ([[b"\xff"], [b"\xfe"]], [[b"\xff"], [b"\xfe", b"a"]], [[b"\xff" * 90]], [[LONG] * 5], [[LONG] * 6]):
        test = example([(names, "file") for names in paths], 9, 99)(test)
    return quickly()(given(TREES, st.integers(0, 9), st.integers(0, 99))(test))


@contextlib.contextmanager
def planted(tree):
    """The workspace, and the content of each of its regular files."""
    with tempfile.TemporaryDirectory() as top:
        (outside := Path(top, "outside")).mkdir()
        (outside / "secret").write_bytes(SECRET)
        (folder := Path(top, "workspace")).mkdir()
        contents, leaves = [], set()
        for names, kind in tree:
            path = folder / os.fsdecode(b"/".join(names))
            if leaves & {path, *path.parents} or path.exists():
                continue
            leaves.add(path)
            path.parent.mkdir(parents=True, exist_ok=True)
            if kind == "file":
                contents.append(b"%d" % len(contents) * 5)
                path.write_bytes(contents[-1])
            else:
                os.mkfifo(path) if kind == "fifo" else path.symlink_to(
                    outside / "secret" if kind == "link" else outside
                )
        yield folder, contents


def check(collected, contents, most_files, most_bytes):
    files, complete = collected
    assert Counter(files.values()) <= Counter(contents)
    assert len(files) <= most_files and sum(map(len, files.values())) <= most_bytes
    assert len(files) == len(contents) or not complete
    Request("", files=files)  # as the input of the next run
    found = [File(path, media_type(path), content) for path, content in files.items()]
    assert_travels(result_with(files=found))
    with tempfile.TemporaryDirectory() as into:
        assert [path.read_bytes() for path in write_files(found, into)] == list(files.values())


@awkward_trees
def test_the_native_collector(tree, most_files, most_bytes):
    with planted(tree) as (folder, contents):
        fd = os.open(folder, os.O_RDONLY)
        try:
            check(workspace.collect(fd, Globs.of(["**"]), most_files, most_bytes), contents, most_files, most_bytes)
            listing = workspace.listing(fd, most_files)
        finally:
            os.close(fd)
    assert len({file.path for file in listing.files}) == len(listing.files) <= most_files
    assert len(listing.files) == len(contents) or listing.truncated


@awkward_trees
def test_the_docker_collector(tree, most_files, most_bytes):
    def answer(kind, body):
        if kind == frames.LIST:
            found = agent_files.regular_files(MAX_PATH_BYTES)
            return [(frames.LISTED, b"".join(b"%d %s\0" % (size, path) for path, size in found)), (frames.DONE, b"")]
        if kind == frames.READ:
            size, path = body.split(b" ", 1)
            return [
                *((frames.FILE_DATA, piece) for piece in agent_files.pieces(path, int(size), 3)),
                (frames.DONE, b""),
            ]
        return []

    async def collect():
        async with scripted_jail(answer) as (jail, _):
            return await jail.collect(["**"], most_files, most_bytes)

    with planted(tree) as (folder, contents), mock.patch.object(agent_files, "_WORKSPACE", bytes(folder)):
        check(asyncio.run(collect()), contents, most_files, most_bytes)
