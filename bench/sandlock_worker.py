"""Runs each line of stdin, a program and its input as JSON, in a sandlock clone, and answers with its output."""

import contextlib
import io
import json
import mmap
import os
import sys
import time

import sandlock

from bench.programs import IMPORTS

_PATIENCE_S = 10


def run(code: str, stdin: str, readable: list[str]) -> str:
    # The output comes back through shared memory: sandlock's own way starts a second sandbox to read it.
    with mmap.mmap(-1, 4096) as shared:

        def work(clone: int) -> None:
            sys.stdin = io.StringIO(stdin)
            with contextlib.redirect_stdout(io.StringIO()) as output:
                exec(code, {})
            shared.write(b"\0" + output.getvalue().encode())
            shared[0] = 1

        sandlock.Sandbox(fs_readable=readable, init_fn=lambda: None, work_fn=work).fork(1)
        deadline = time.monotonic() + _PATIENCE_S
        while not shared[0] and time.monotonic() < deadline:
            os.sched_yield()
        if not shared[0]:
            return "the clone did not finish"
        return shared[1:].rstrip(b"\0").decode()


if __name__ == "__main__":
    with contextlib.redirect_stdout(None):
        exec(IMPORTS.code, {})  # its clones start warm, as ours do
    folders = list(filter(os.path.isdir, sys.argv[1:]))
    for line in sys.stdin:
        print(json.dumps(run(*json.loads(line), folders)), flush=True)
