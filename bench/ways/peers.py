"""The same toolchains and flags with no sandbox, under bubblewrap, under Docker and in sandlock's fork mode."""

import contextlib
import functools
import glob
import io
import json
import os
import shlex
import subprocess
import sys
import tarfile
import tempfile
import venv
from collections.abc import Callable
from functools import partial
from pathlib import Path

import psutil

from bench.inputs import MANIFESTS
from bench.lending import Lender
from bench.ways.folders import folder_of, output_of, source_name
from bench.work import Call, Way, Work
from stockade.languages.finder import find_tool
from stockade.settings import load_settings
from tests.docker.daemon import docker, running_daemon
from tests.footprint import programs

_C_FLAGS = "-O2 -pipe -static -fstack-protector-strong -D_FORTIFY_SOURCE=2 -pthread -o main"
_BUILDS = {
    "c": ("gcc", f"{_C_FLAGS} main.c -lm"),
    "cpp": ("gxx", f"-std=gnu++20 {_C_FLAGS} main.cpp"),
    "go": ("go", "build '-ldflags=-s -w' -o main main.go"),
    "rust": ("rustc", "-O --edition=2021 -Ctarget-feature=+crt-static -Cstrip=debuginfo main.rs"),
    "java": ("javac", "Main.java"),
}
_SYSTEM = ("/usr", "/bin", "/lib", "/lib64", "/etc/alternatives", "/etc/ld.so.cache", "/etc/java*", "/etc/R")
_EMPTY_IMAGE = "bench:empty"
_HARDENED = "--network=none --read-only --tmpfs=/tmp --cap-drop=ALL --security-opt=no-new-privileges --log-driver=none"
_LIMITED = "--memory=1g --memory-swap=1g --cpus=1 --pids-limit=512"

_Wrapper = Callable[[Work, Path], list[str]]


class Peers(contextlib.ExitStack):
    """Python is the interpreter that the jails use, in a bare virtual environment."""

    def __init__(self) -> None:
        super().__init__()
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        venv.create(self.folder / "venv", symlinks=True)
        self.python = str(self.folder / "venv/bin/python3")
        self.env = {"PATH": "/usr/local/bin:/usr/bin:/bin", "LANG": "C.UTF-8", "CGO_ENABLED": "0"}
        self.env["GOCACHE"] = str(self.folder / "go-cache")

    def plain(self, python: str | None = None) -> Way:
        return Way(self._commands(lambda work, folder: [], python))

    def bubblewrap(self) -> Way:
        def wrapper(work: Work, folder: Path) -> list[str]:
            binds = [word for path in _shown(work.language) for word in ("--ro-bind", path, path)]
            own = ["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp", "--bind", *[str(self.folder)] * 2]
            return ["bwrap", "--unshare-all", *own, *binds]

        return Way(self._commands(wrapper))

    def docker_run(self) -> Way:
        """The image is empty and the host's toolchain is bound into it, so that only the sandbox differs."""

        def wrapper(work: Work, folder: Path) -> list[str]:
            flags = [f"--volume={path}:{path}:ro" for path in _shown(work.language)]
            flags += [f"--volume={self.folder}:{self.folder}", f"--workdir={folder}"]
            flags += [f"--env={name}={value}" for name, value in self.env.items()]
            self.start_docker()
            client = ["docker", "--config", str(self.folder), "--host", os.environ["DOCKER_HOST"]]
            return [
                *client,
                "run",
                "--rm",
                "--interactive",
                *_HARDENED.split(),
                *_LIMITED.split(),
                *flags,
                _EMPTY_IMAGE,
            ]

        return Way(self._commands(wrapper), docker_daemon, rest_s=0.05)

    def start_docker(self) -> None:
        """A private daemon, which DOCKER_HOST then names."""
        if docker_daemon():
            return
        self.enter_context(running_daemon())
        with tarfile.open(fileobj=(archive := io.BytesIO()), mode="w") as tar:
            tar.addfile(tarfile.TarInfo("empty"))
        docker("import", "-", _EMPTY_IMAGE, input=archive.getvalue(), text=False)

    def sandlock(self, stack: contextlib.ExitStack) -> Way:
        """It forks its caller, so it gets small processes of its own."""
        return self._workers(stack, [sys.executable, "-m", "bench.sandlock_worker", *_shown("python")])

    def bare_fork(self, stack: contextlib.ExitStack) -> Way:
        modules = [name for name in MANIFESTS["python"].warm.preload if name in sys.stdlib_module_names]
        return self._workers(stack, [self.python, "-m", "bench.fork_worker", *modules])

    def _workers(self, stack: contextlib.ExitStack, command: list[str]) -> Way:
        def run(worker: subprocess.Popen[str], work: Work) -> str:
            print(json.dumps([work.code, work.stdin]), file=worker.stdin, flush=True)
            return json.loads(worker.stdout.readline())

        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        workers = Lender(lambda: stack.enter_context(psutil.Popen(command, **pipes)))
        return Way(lambda work: partial(workers.use, run, work), lambda: workers.made)

    def _commands(self, wrapper: _Wrapper, python: str | None = None) -> Callable[[Work], Call]:
        @functools.lru_cache(256)
        def prepare(work: Work) -> Call:
            folder, argv = folder_of(self.folder, work), _command(work, python or self.python)
            if work.language in _BUILDS:
                tool, flags = _BUILDS[work.language]
                build = f"{shlex.quote(_tools(work.language)[tool])} {flags}"
                if work.is_new:
                    argv = ["/bin/sh", "-c", f"{build} && exec {shlex.join(argv)}"]
                else:
                    output_of(["/bin/sh", "-c", build], self.env, folder=folder)
            run = partial(output_of, [*wrapper(work, folder), *argv], self.env, folder=folder)
            if work.cases:
                return lambda: str(sum(run(given) == answer for given, answer in work.cases))
            return partial(run, work.stdin)

        return prepare


def docker_daemon() -> list[psutil.Process]:
    return programs(psutil.Process(), "dockerd")[:1]  # a child of it has that name too, until its exec


def _command(work: Work, python: str) -> list[str]:
    if work.language == "java":
        return [_tools("java")["java"], "-XX:+UseSerialGC", "-ea", "Main"]
    if work.language in _BUILDS:
        return ["./main"]
    return [python if work.language == "python" else next(iter(_tools(work.language).values())), source_name(work)]


@functools.cache
def _tools(language: str) -> dict[str, str]:
    return {name: find_tool(name, MANIFESTS[language], load_settings()) for name in MANIFESTS[language].tools}


@functools.cache
def _shown(language: str) -> list[str]:
    prefixes = {str(Path(tool).parents[1]) for tool in _tools(language).values() if not tool.startswith("/usr/")}
    return [*(path for pattern in _SYSTEM for path in glob.glob(pattern)), *prefixes]
