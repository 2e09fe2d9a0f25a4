"""What a case is asked of: one language, in one sandbox."""

import asyncio
import contextlib
import os
import platform
import secrets
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple, cast

from msgspec.structs import replace

from stockade.doctor.suite.differences import Difference, Kind
from stockade.library.sandbox import Sandbox
from stockade.model.errors import HostError
from stockade.model.request import Content
from stockade.model.result import Result
from stockade.settings import LimitSettings, Settings

PROBES = {path.stem: path for path in Path(__file__).with_name("probes").glob("[a-z]*.*")}
PROBES["cpp"] = PROBES["c"]
CALLERS_SECRET = "CALLERS_SECRET"

# Long enough that a slow or emulated machine fails no case.
PATIENT = {"wall_time_ms": 120_000, "cpu_cores": 1}


class Unmet(Exception):
    """A promise was not kept."""


class Target(NamedTuple):
    box: Sandbox
    kind: Kind
    machine: str


@contextlib.contextmanager
def opened(settings: Settings) -> Iterator[Target]:
    """The cases bring their own limits, which the operator's presets, ceilings and policy must not change."""
    os.environ.setdefault(CALLERS_SECRET, secrets.token_hex())
    with Sandbox(replace(settings, limits=LimitSettings(), policy="default", slots=None)) as box:
        first = box.run("pass", limits=PATIENT)
        if not first.ok:
            raise HostError(f"an empty program fails: {what_happened(first)}")
        if first.backend == "docker":
            yield Target(box, *asyncio.run(_ask_daemon(settings)))
        else:
            yield Target(box, cast(Kind, first.backend), platform.machine())


async def _ask_daemon(settings: Settings) -> tuple[Kind, str]:
    from stockade.backends.docker.daemon import connected, examine

    async with connected() as docker:
        daemon = await examine(docker, settings)
    return "gvisor" if daemon.gvisor else "container", daemon.machine


def what_happened(result: Result) -> str:
    reason = f" ({result.reason})" if result.reason else ""
    return f"{result.status}{reason} with stdout {result.stdout[:200]!r} and stderr {result.stderr[-300:]!r}"


class Subject:
    def __init__(self, target: Target, language: str) -> None:
        self.box, self.kind, self.machine = target
        self.language = language
        self._last: Result | None = None

    def has(self, difference: Difference) -> bool:
        return self.kind in difference.kinds

    def run(self, code: Content, given: dict[str, Any] | None = None, **limits: float) -> Result:
        """`given` holds the request's other fields."""
        self._last = self.box.run(code, self.language, limits=PATIENT | limits, **given or {})
        return self._last

    def output(self, code: Content, given: dict[str, Any] | None = None, **limits: float) -> str:
        """Of a run that must succeed."""
        result = self.run(code, given, **limits)
        self.expect(result.ok)
        return result.stdout.strip()

    def probe(self, *words: object, **limits: float) -> Result:
        """Runs the language's probe; see probes/README.md."""
        return self.run(PROBES[self.language].read_bytes(), {"args": [*map(str, words)]}, **limits)

    def says(self, *words: object, **limits: float) -> str:
        return self.output(PROBES[self.language].read_bytes(), {"args": [*map(str, words)]}, **limits)

    def expect(self, *conditions: object) -> None:
        """Not `assert`, which `python -O` would take out."""
        for number, condition in enumerate(conditions, 1):
            if not condition:
                got = what_happened(self._last) if self._last else "no run"
                raise Unmet(f"condition {number} fails after {got}")
