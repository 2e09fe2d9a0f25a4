"""The Docker backend against a hardened `docker run --rm`, under runc and gVisor, on a private daemon."""

import contextlib
import time
from collections.abc import Iterator
from functools import partial

import stockade
from bench.programs import OUTPUT, PROGRAMS
from bench.table import Table
from bench.timing import interleave
from tests.docker import images
from tests.docker.daemon import docker, running_daemon

_IMAGE = "stockade:minimal"
_HARDENED = [
    *("--network=none", "--read-only", "--tmpfs=/tmp:noexec,nosuid", "--tmpfs=/workspace:size=16m", "--cap-drop=ALL"),
    *("--memory=128m", "--memory-swap=128m", "--cpus=0.5", "--pids-limit=512", "--ulimit=nofile=256"),
    *("--security-opt=no-new-privileges", "--user=65534:65534", "--log-driver=none"),
]
# Long enough for the pool to remove one container and start the next, so that neither rival pays for that.
_GAP_S = {"runc": 0.7, "runsc": 1.5}
_ROUNDS, _SUSTAINED_RUNS = 10, 24
_COLUMNS = ("", "docker run p50, ms", "Stockade p50, ms", "Stockade slowest, ms", "times sooner (p50)")


def run(quick: bool) -> Iterator[Table]:
    archive, latencies, rates = images.built("minimal") / "image.tar", [], []
    program = next(program for program in PROGRAMS if program.language == "python")
    with running_daemon():
        docker("load", "--input", archive)
        for runtime, gap_s in _GAP_S.items():
            with contextlib.closing(stockade.Sandbox(backend="docker", runtime=runtime, image=_IMAGE)) as box:
                rivals = {"peer": partial(_docker_run, runtime, program.code), "us": partial(_run, box, program.code)}
                found = interleave(rivals, OUTPUT, 1 if quick else _ROUNDS, gap_s)
                peer, ours = found["peer"].p50_ms, found["us"]
                latencies.append((f"{runtime}: {program.title}", peer, *ours, peer / ours.p50_ms))
                rates.append((runtime, _sustained(box, program.code, 4 if quick else _SUSTAINED_RUNS)))
    yield Table("Docker: latency, with requests spaced so that the pool keeps up", _COLUMNS, latencies)
    yield Table("Docker: sustained", ("", "runs/s"), rates)


def _docker_run(runtime: str, code: str) -> str:
    return str(docker("run", "--rm", f"--runtime={runtime}", *_HARDENED, _IMAGE, "python3", "-c", code).stdout)


def _run(box: stockade.Sandbox, code: str) -> str:
    return box.run(code).stdout


def _sustained(box: stockade.Sandbox, code: str, count: int) -> float:
    started = time.perf_counter()
    if wrong := {result.stdout for result in box.map([code] * count)} - {OUTPUT}:
        raise RuntimeError(f"a run printed {wrong.pop()!r}")
    return count / (time.perf_counter() - started)
