"""What Stockade is compared with: no sandbox at all, bubblewrap, and sandlock's fork mode."""

import contextlib
import json
import shutil
import subprocess
import sys
import tempfile
import venv
from collections.abc import Callable, Iterator
from pathlib import Path

from bench.programs import PROGRAMS, Program

_ENV = {"PATH": "/usr/local/bin:/usr/bin:/bin", "LANG": "C.UTF-8"}
_SYSTEM = ("/usr", "/bin", "/lib", "/lib64", sys.base_prefix)


class Peers:
    """A folder with the programs, and a bare virtual environment of the interpreter that the jails use."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        venv.create(folder / "venv", symlinks=True)
        for program in PROGRAMS:
            (folder / program.file).write_text(program.code)

    def plain(self, program: Program) -> list[str]:
        tool = {"python": self.folder / "venv/bin/python3", "javascript": "node", "bash": "bash"}[program.language]
        return [shutil.which(tool) or str(tool), str(self.folder / program.file)]

    def bubblewrap(self, program: Program) -> list[str]:
        plain = self.plain(program)
        binds = [word for path in (*_SYSTEM, plain[0], str(self.folder)) for word in ("--ro-bind-try", path, path)]
        return ["bwrap", "--unshare-all", "--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp", *binds, *plain]


@contextlib.contextmanager
def open_peers() -> Iterator[Peers]:
    with tempfile.TemporaryDirectory() as folder:
        yield Peers(Path(folder))


def output_of(argv: list[str], env: dict[str, str] = _ENV) -> str:
    return subprocess.run(argv, env=env, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True, check=True).stdout


@contextlib.contextmanager
def sandlock_fork() -> Iterator[Callable[[str], str]]:
    """It forks its caller, so it gets a small process of its own."""
    command = [sys.executable, "-m", "bench.sandlock_worker", *_SYSTEM]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as worker:

        def run(code: str) -> str:
            print(json.dumps(code), file=worker.stdin, flush=True)
            return json.loads(worker.stdout.readline())

        yield run
