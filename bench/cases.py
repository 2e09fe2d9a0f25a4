"""The rows of the matrix: what is done, in which ways, and for how long."""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from bench import inputs
from bench.burst import CORES
from bench.contest import Effort
from bench.inputs import Works
from bench.programs import BASH, IMPORTS, NODE, SMALL
from bench.ways import BUBBLEWRAP, DOCKER_RUN, HTTP, LIBRARY, PLAIN, SANDLOCK, apis, grading, sessions
from bench.ways.peers import Peers, docker_daemon
from bench.ways.rig import Rig
from bench.work import Way, Work
from stockade.model.limits import KIB
from tests.docker import images
from tests.docker.daemon import docker

Ways = dict[str, Way]

_THOROUGH = Effort(rounds=200, latency_s=4, bursts=3, burst_s=0.8, callers=4 * CORES)
_USUAL = Effort()
_SLOW = Effort(callers=CORES)
_WHOLE_HOST = Effort(rounds=2, callers=1)
_MANY = 100_000
_IMAGE = "stockade:minimal"
_HEAVY = "import numpy, pandas\nprint(pandas.Series(numpy.arange(10)).sum())"
_CALLS = {"python": "print(9 * 5)", "javascript": "console.log(9 * 5)", "bash": "echo $((9 * 5))"}


class Case(NamedTuple):
    title: str
    works: Callable[[], Works | None]  # None where its data is missing
    ways: Callable[[Peers, Rig], Ways]
    effort: Effort = _USUAL
    group: str = ""  # another word to choose it by


def cases() -> Iterator[Case]:
    for program in (SMALL, IMPORTS, NODE, BASH):
        ways = partial(_headline, program.language)
        yield Case(program.title, partial(inputs.fixed, program), ways, _THOROUGH, "headline")
    yield from _running()
    yield from _compiling()
    yield from _features()
    yield from _backends()


def _running() -> Iterator[Case]:
    """What is compiled has been compiled before."""
    for language in inputs.LANGUAGES:
        if language not in ("python", "javascript", "bash"):
            yield Case(f"run {language}: 10 numbers", partial(inputs.summing, language, 10, "default"), _everyone)
        yield Case(f"run {language}: {_MANY:,} numbers", partial(inputs.summing, language, _MANY), _quick_ones, _SLOW)
    for language in ("python", "javascript"):
        yield Case(f"run {language}: HumanEval", partial(inputs.humaneval_programs, language), _quick_ones)
    yield Case("run python: numpy and pandas", partial(inputs.in_turn, [Work("python", _HEAVY)]), _with_packages, _SLOW)


def _compiling() -> Iterator[Case]:
    def new(works: Callable[[], Works | None]) -> Works | None:
        return (found := works()) and inputs.new_each_time(found)

    for language in ("c", "cpp", "go", "rust", "java"):
        ways = partial(_compilers, language)
        effort = _SLOW._replace(burst_s=2) if language == "java" else _SLOW  # its pool of JVMs takes time to settle
        yield Case(f"compile {language}: small", partial(new, partial(inputs.summing, language, 10)), ways, effort)
        if language != "c":
            programs = partial(new, partial(inputs.humaneval_programs, language))
            yield Case(f"compile {language}: HumanEval-X", programs, ways, effort)


def _features() -> Iterator[Case]:
    yield Case("files: one of 1 KiB", partial(inputs.copying, 1, KIB), _quick_ones)
    yield Case("files: 128 of 64 KiB", partial(inputs.copying, 128, 64 * KIB), _quick_ones, _SLOW)
    for language, count in (("python", 5), ("cpp", 200)):
        yield Case(f"judge {language}: {count} cases", partial(inputs.judging, language, count), _judges, _SLOW)
    for count in (8, 100):
        yield Case(f"eval: {count} samples", partial(inputs.evaluating, count), _evaluators, _WHOLE_HOST)
    for language, code in _CALLS.items():
        call = partial(inputs.in_turn, [Work(language, code)])
        yield Case(f"session {language}: small", call, partial(_sessions, language), _SLOW)
    yield Case("session python: 256 KiB each way", _long_call, partial(_sessions, "python"), _SLOW)
    for count in (10, _MANY):
        yield Case(f"jobs and APIs: {count:,} numbers", partial(inputs.summing, "python", count), _doors)


def _backends() -> Iterator[Case]:
    for count in (10, _MANY):
        python, c = (partial(inputs.summing, language, count) for language in ("python", "c"))
        yield Case(f"backend docker, python: {count:,} numbers", python, _on_docker, _SLOW._replace(burst_s=2))
        yield Case(f"backend wasm, python: {count:,} numbers", python, _on_wasm, _SLOW)
        yield Case(f"backend wasm, c: {count:,} numbers", c, _on_wasm, _SLOW)
    yield Case("run wasm: small", partial(inputs.self_test, "wasm"), lambda peers, rig: rig.ways())


def _long_call() -> Works:
    text = inputs.text(256 * KIB)
    return inputs.in_turn([Work("python", f"print(end='{text}')", text)])


def _quick_ones(peers: Peers, rig: Rig) -> Ways:
    return {PLAIN: peers.plain(), BUBBLEWRAP: peers.bubblewrap(), **rig.ways()}


def _everyone(peers: Peers, rig: Rig) -> Ways:
    return _quick_ones(peers, rig) | {DOCKER_RUN: peers.docker_run()}


def _headline(language: str, peers: Peers, rig: Rig) -> Ways:
    if language == "javascript":  # or the start of its next Node would slow the rival that comes next
        rig = rig.enter_context(Rig(rest_s=0.06))
    ways = _everyone(peers, rig) | {LIBRARY: rig.library(by_map=True)}
    if language == "python":
        ways[SANDLOCK] = peers.sandlock(rig)
        ways["a bare fork"] = peers.bare_fork(rig)
        ways["library, cold"] = rig.enter_context(Rig(warm=False)).library(by_map=True)
    return ways


def _compilers(language: str, peers: Peers, rig: Rig) -> Ways:
    # After each build, Stockade starts a JVM for the next.
    return {PLAIN: peers.plain(), **(rig.enter_context(Rig(rest_s=0.4)) if language == "java" else rig).ways()}


def _with_packages(peers: Peers, rig: Rig) -> Ways:
    """In a data folder of its own, so that no other case gets them."""
    own = rig.enter_context(Rig(data_dir=rig.folder / "data"))
    print(own.command("packages", "add", "python", "numpy", "pandas"), file=sys.stderr)
    return {PLAIN: peers.plain(f"{own.box.settings.data_folder}/packages/python/bin/python"), **own.ways()}


def _judges(peers: Peers, rig: Rig) -> Ways:
    return {PLAIN: peers.plain(), BUBBLEWRAP: peers.bubblewrap(), **grading.judges(rig)}


def _evaluators(peers: Peers, rig: Rig) -> Ways:
    others = {PLAIN: peers.plain(), BUBBLEWRAP: peers.bubblewrap()}
    return {name: grading.process_for_each_sample(way) for name, way in others.items()} | grading.evaluators(rig)


def _sessions(language: str, peers: Peers, rig: Rig) -> Ways:
    return ({"Jupyter": sessions.jupyter(rig)} if language == "python" else {}) | sessions.sessions(rig, language)


def _doors(peers: Peers, rig: Rig) -> Ways:
    return {HTTP: rig.http(), "`Client`": apis.client(rig), "job": apis.job(rig), **apis.drop_ins(rig)}


def _on_docker(peers: Peers, rig: Rig) -> Ways:
    """The rest lets the pool remove one container and start the next."""

    def with_daemon(way: Way) -> Way:
        return way._replace(owners=lambda: way.owners() + docker_daemon())

    peers.start_docker()
    docker("load", "--input", images.built("minimal") / "image.tar")
    ours = rig.enter_context(Rig(rest_s=0.5, backend="docker", image=_IMAGE)).ways()
    return {DOCKER_RUN: peers.docker_run()} | {name: with_daemon(way) for name, way in ours.items()}


def _on_wasm(peers: Peers, rig: Rig) -> Ways:
    return {PLAIN: peers.plain(), **rig.enter_context(Rig(backend="wasm")).ways()}
