"""Piston's requests as ours, and our results as its stages."""

import base64
import posixpath
import re
from typing import Any, NamedTuple

from msgspec import Struct

from stockade.engine.classify import signal_name
from stockade.model.errors import InvalidRequest
from stockade.model.limits import Limits
from stockade.model.request import Content, Request
from stockade.model.result import Result, Status
from stockade.service.compat.allowance import Allowance
from stockade.service.compat.endings import ending_signal, failed_to_compile
from stockade.service.compat.versions import versions
from stockade.service.gate import Gate
from stockade.store.keyring import Caller

_RUN_MS = 3_000


class Runtime(NamedTuple):
    """`majors` are those that Piston's own packages have, and so those that its users have pinned."""

    language: str
    ours: str
    aliases: list[str]
    majors: range
    runtime: str | None = None
    extensions: tuple[str, ...] = ()  # one of which the compiler insists on
    has_compile_stage: bool = False
    version: str = ""


_RUNTIMES = [
    Runtime("python", "python", ["py", "py3", "python3", "python3.10", "python3.11", "python3.12"], range(3, 4)),
    Runtime("javascript", "javascript", ["node-javascript", "node-js", "javascript", "js"], range(15, 21), "node"),
    Runtime("bash", "bash", ["sh"], range(5, 6)),
    Runtime("c", "c", ["gcc"], range(10, 11), "gcc", (".c",), True),
    Runtime("c++", "cpp", ["cpp", "g++"], range(10, 11), "gcc", (".cpp", ".cc", ".cxx"), True),
    Runtime("java", "java", [], range(15, 16), None, (".java",)),
    Runtime("go", "go", ["go", "golang"], range(1, 2), None, (".go",)),
    Runtime("rust", "rust", ["rs"], range(1, 2), None, (".rs",), True),
    Runtime("rscript", "r", ["r"], range(4, 5)),
]


class Stage(Struct, frozen=True, kw_only=True):
    stdout: str
    stderr: str
    output: str
    code: int | None
    signal: str | None
    message: str | None
    status: str | None
    cpu_time: int
    wall_time: int
    memory: int


async def runtimes(gate: Gate) -> list[Runtime]:
    """Those that can run here. Clients read a version as semver, so it has three numbers."""
    found = await versions(gate)
    return [
        runtime._replace(version=".".join([*found[runtime.ours].split("."), "0", "0"][:3]))
        for runtime in _RUNTIMES
        if runtime.ours in found
    ]


async def translate(gate: Gate, caller: Caller, body: dict[str, Any]) -> tuple[Runtime, Request]:
    """Raises `InvalidRequest` with Piston's own words, and checks in its order."""
    for name in ("language", "version"):
        if not body.get(name) or not isinstance(body[name], str):
            raise InvalidRequest(f"{name} is required as a string")
    if not isinstance(body.get("files"), list):
        raise InvalidRequest("files is required as an array")
    for index, file in enumerate(body["files"]):
        if not isinstance(file, dict) or not isinstance(file.get("content"), str):
            raise InvalidRequest(f"files[{index}].content is required as a string")
    runtime = _choose(await runtimes(gate), body["language"], body["version"])
    entry, code, files = _files(body["files"], runtime)
    stdin, args = body.get("stdin") or "", body.get("args") or []
    if not isinstance(stdin, str) or not isinstance(args, list):
        raise InvalidRequest("If specified, stdin must be a string and args an array")
    return runtime, Request(
        code,
        runtime.ours,
        stdin if stdin.endswith("\n") else stdin + "\n",
        files,
        entry=entry,
        args=[str(word) for word in args],
        preset="benchmark",
        limits=_limits(body, Allowance(gate, caller), gate.settings.piston_output_bytes),
    )


def reply(runtime: Runtime, result: Result) -> dict[str, Any]:
    compiled = compile_stage(result)
    run = compiled if compiled and failed_to_compile(result) else run_stage(result)
    stages = {"compile": compiled} if compiled and runtime.has_compile_stage else {}
    return {"language": runtime.language, "version": runtime.version, "run": run, **stages}


def compile_stage(result: Result) -> Stage | None:
    if not (report := result.compile):
        return None
    failed = failed_to_compile(result)
    stopped = failed and not report.exit_code
    status = "TO" if report.status is Status.TIMEOUT else "SG" if stopped else "RE" if failed else None
    return Stage(
        stdout=report.stdout,
        stderr=report.stderr,
        output=report.stdout + report.stderr,
        code=None if stopped else report.exit_code,
        signal="SIGKILL" if stopped else None,
        message=result.reason if failed else None,
        status="XX" if report.status is Status.INTERNAL_ERROR else status,
        cpu_time=report.cpu_time_ms,
        wall_time=report.wall_time_ms,
        memory=report.peak_memory_bytes,
    )


def run_stage(result: Result) -> Stage:
    number = ending_signal(result)
    signal, message = signal_name(number) if number else None, result.reason
    if result.status is Status.INTERNAL_ERROR:
        status = "XX"
    elif result.stdout_truncated or result.stderr_truncated:
        status, stream = ("OL", "stdout") if result.stdout_truncated else ("EL", "stderr")
        signal, message = "SIGKILL", f"{stream} length exceeded"
    else:
        status = "TO" if result.status is Status.TIMEOUT else "SG" if signal else "RE"
    return Stage(
        stdout=result.stdout,
        stderr=result.stderr,
        output=result.stdout + result.stderr,
        code=None if signal else result.exit_code,
        signal=signal,
        message=message,
        status=status if signal or result.exit_code else None,
        cpu_time=result.cpu_time_user_ms + result.cpu_time_system_ms,
        wall_time=result.wall_time_ms,
        memory=result.peak_memory_bytes,
    )


def _choose(installed: list[Runtime], language: str, wanted: str) -> Runtime:
    for runtime in installed:
        if language in (runtime.language, *runtime.aliases) and _stands_in(runtime, wanted[:200]):
            return runtime
    raise InvalidRequest(f"{language[:50]}-{wanted[:50]} runtime is unknown")


def _stands_in(runtime: Runtime, wanted: str) -> bool:
    """There is one version of each language. It answers for its own major version, and for each of Piston's."""
    majors = [*runtime.majors, int(runtime.version.partition(".")[0])]
    for sign, major in re.findall(r"(?:^|\|\|)\s*([<>]?)[=~^v\s]*(\d+|[*xX])", wanted):
        if not major.isdigit():
            return True
        if {"<": min(majors) <= int(major), ">": max(majors) >= int(major), "": int(major) in majors}[sign]:
            return True
    return False


def _files(given: list[dict[str, Any]], runtime: Runtime) -> tuple[str | None, Content, dict[str, Content]]:
    """The entry's name, its code, and the other files. An entry with no name gets the one that starts warm."""
    texts = [index for index, file in enumerate(given) if file.get("encoding") not in ("base64", "hex")]
    if not texts:
        raise InvalidRequest("files must include at least one utf8 encoded file")
    files: dict[str, Content] = {}
    for index, file in enumerate(given):
        name = posixpath.normpath(str(file.get("name") or f"file{index}.code"))
        is_source = index == texts[0] or (index in texts and not file.get("name"))
        if is_source and runtime.extensions and not name.endswith(runtime.extensions):
            name += runtime.extensions[0]
        if index == texts[0]:
            entry, code = name, file["content"]
        else:
            files[name] = _decoded(file, index)
    return entry if files or given[texts[0]].get("name") else None, code, files


def _decoded(file: dict[str, Any], index: int) -> Content:
    try:
        if file.get("encoding") == "base64":
            return base64.urlsafe_b64decode(file["content"] + "==")
        return bytes.fromhex(file["content"]) if file.get("encoding") == "hex" else file["content"]
    except ValueError:
        raise InvalidRequest(f"files[{index}].content is not valid {file['encoding']}") from None


def _limits(body: dict[str, Any], allowance: Allowance, output_bytes: int) -> Limits:
    """The compiler's limits are the operator's, so its three fields are checked and then left aside."""
    asked = {}
    for suffix, name in (("memory_limit", "memory_bytes"), ("timeout", "wall_time_ms"), ("cpu_time", "cpu_time_ms")):
        for field in (f"compile_{suffix}", f"run_{suffix}"):
            if not (value := body.get(field)):
                continue
            if type(value) not in (int, float):
                raise InvalidRequest(f"If specified, {field} must be a number")
            if value > allowance.most(name) and field.startswith("run"):
                raise InvalidRequest(f"{field} cannot exceed the configured limit of {allowance.most(name)}")
            if value < 0 and name != "memory_bytes":
                raise InvalidRequest(f"{field} must be non-negative")
            if value > 0 and field.startswith("run"):
                asked[name] = value
    defaults = {
        "wall_time_ms": _RUN_MS,
        "cpu_time_ms": max(_RUN_MS, asked.get("wall_time_ms", 0)),
        "memory_bytes": allowance.unlimited_memory_bytes,
    }
    return allowance.capped(**defaults | asked, output_bytes=output_bytes)
