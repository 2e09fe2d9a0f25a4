"""Stockade with some settings, through the library, the CLI and HTTP."""

import contextlib
import functools
import itertools
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import psutil

import stockade
from bench.http_load import Caller, message
from bench.timing import GAP_S
from bench.ways import CLI, HTTP, LIBRARY
from bench.ways.folders import folder_of, source_name
from bench.work import Call, Way, Work
from tests.footprint import supervisor_of
from tests.serving import Server, running_server

COMMAND = str(Path(sys.executable).with_name("stockade"))
_LEFT = "out/*"


class Rig(contextlib.ExitStack):
    """Its sandbox and its server start when they are first used."""

    def __init__(self, rest_s: float = GAP_S, **settings: Any) -> None:
        super().__init__()
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self.key: str | None = None
        self._rest_s = rest_s
        self._settings = settings | {"runtime_dir": self.folder / "run"}  # so that no other run takes its slots
        self.env = {f"STOCKADE_{name.upper()}": str(value) for name, value in self._settings.items()}

    @functools.cached_property
    def box(self) -> stockade.Sandbox:
        return self.enter_context(stockade.Sandbox(**self._settings))

    @functools.cached_property
    def server(self) -> Server:
        return self.enter_context(running_server(**self.env))

    @functools.cached_property
    def caller(self) -> Caller:
        return Caller(self.server.url, self)

    def by_library(self, prepare: Callable[[Work], Call]) -> Way:
        return Way(prepare, lambda: [supervisor_of(self.box)], self._rest_s)

    def by_server(self, prepare: Callable[[Work], Call]) -> Way:
        return Way(functools.lru_cache(256)(prepare), lambda: [psutil.Process(self.server.process.pid)], self._rest_s)

    def posting(self, path: str, body_of: Callable[[Work], object], read: Callable[[Work, Any], str]) -> Way:
        def prepare(work: Work) -> Call:
            request = message(path, body_of(work), self.key)
            return lambda: read(work, self.caller.ask(request))

        return self.by_server(prepare)

    def command(self, *words: str | Path, stdin: str = "") -> str:
        done = subprocess.run([COMMAND, *words], env=os.environ | self.env, input=stdin.encode(), capture_output=True)
        return (done.stderr + done.stdout if done.returncode else done.stdout).decode()

    def ways(self, by_map: bool = False) -> dict[str, Way]:
        return {LIBRARY: self.library(by_map), HTTP: self.http(), CLI: self.cli()}

    def library(self, by_map: bool = False) -> Way:
        def run(work: Work) -> str:
            return _output_of_result(work, self.box.run(**fields_of(work)))

        def many(works: Iterator[Work]) -> Iterator[tuple[Work, str]]:
            sent, due = itertools.tee(works)
            for result, work in zip(self.box.imap(map(fields_of, sent)), due, strict=True):
                yield work, _output_of_result(work, result)

        return self.by_library(lambda work: partial(run, work))._replace(many=many if by_map else None)

    def http(self) -> Way:
        return self.posting("/api/v1/execute", fields_of, output_of_document)

    def cli(self) -> Way:
        @functools.lru_cache(256)
        def prepare(work: Work) -> Call:
            folder = folder_of(self.folder, work)
            words = ["run", folder if work.files else folder / source_name(work), "--preset", work.preset]
            return (
                partial(collecting, work, words) if work.left_bytes else partial(self.command, *words, stdin=work.stdin)
            )

        def collecting(work: Work, words: list[str | Path]) -> str:
            into = tempfile.mkdtemp(dir=self.folder)
            stdout = self.command(*words, "--collect", _LEFT, "--into", into)
            sizes = [path.stat().st_size for path in Path(into).glob(_LEFT)]
            shutil.rmtree(into)
            return _output(work, stdout, None, sizes)

        return Way(prepare)


def fields_of(work: Work) -> dict[str, Any]:
    fields = {"stdin": work.stdin, "files": work.files, "collect": work.left_bytes and [_LEFT], "preset": work.preset}
    return {"language": work.language, "code": work.code} | {name: value for name, value in fields.items() if value}


def output_of_document(work: Work, result: dict[str, Any]) -> str:
    sizes = [len(file["content"].rstrip("=")) * 3 // 4 for file in result["files"]]
    return _output(work, result["stdout"], result["reason"], sizes)


def _output_of_result(work: Work, result: stockade.Result) -> str:
    return _output(work, result.stdout, result.reason, [len(file.content) for file in result.files])


def _output(work: Work, stdout: str, reason: str | None, sizes: Sequence[int]) -> str:
    return reason or (stdout if sum(sizes) == work.left_bytes else f"{sum(sizes)} bytes of files came out")
