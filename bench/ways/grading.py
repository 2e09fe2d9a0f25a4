"""Judging and evaluating. The output is how many cases or samples passed."""

import functools
import json
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import stockade
from bench.burst import CORES
from bench.ways import CLI, HTTP, LIBRARY
from bench.ways.folders import folder_of, laid_out, source_name
from bench.ways.rig import Rig
from bench.work import Call, Way, Work


def judges(rig: Rig) -> dict[str, Way]:
    def body_of(work: Work) -> dict[str, Any]:
        cases = [{"input": given, "answer": answer} for given, answer in work.cases]
        return {"language": work.language, "code": work.code, "cases": cases}

    @functools.cache
    def command(work: Work) -> Call:
        texts = {f"{n}.{end}": case[i] for n, case in enumerate(work.cases) for i, end in enumerate(("in", "ans"))}
        paths = folder_of(rig.folder, work) / source_name(work), laid_out(rig.folder, texts)
        return lambda: str(json.loads(rig.command("judge", "--json", *paths))["passed"])

    return {
        LIBRARY: rig.by_library(lambda work: lambda: str(rig.box.judge(work.code, work.cases, work.language).passed)),
        HTTP: rig.posting("/api/v1/judge", body_of, lambda work, judgement: str(judgement["passed"])),
        CLI: Way(command),
    }


def evaluators(rig: Rig) -> dict[str, Way]:
    def evaluate(runner: stockade.Sandbox | stockade.Client, work: Work) -> str:
        return str(runner.evaluate(_samples(work), work.problems).passed)

    def command(work: Work) -> Call:
        records = {"samples": _samples(work), "problems": work.problems}
        folder = laid_out(rig.folder, {name: "\n".join(map(json.dumps, lines)) for name, lines in records.items()})

        def run() -> str:
            rig.command("eval", folder / "samples", "--problems", folder / "problems", "--out", folder / "results")
            return str(sum(json.loads(line)["passed"] for line in (folder / "results").read_bytes().splitlines()))

        return run

    remote = rig.enter_context(stockade.Client(rig.server.url))
    return {
        LIBRARY: rig.by_library(lambda work: partial(evaluate, rig.box, work)),
        HTTP: rig.by_server(lambda work: partial(evaluate, remote, work)),
        CLI: Way(command),
    }


def process_for_each_sample(way: Way) -> Way:
    """The solution and its tests as one program, and as many at once as there are cores."""

    @functools.cache
    def prepare(work: Work) -> Call:
        program = "{prompt}{canonical_solution}\n{test}\ncheck({entry_point})\nprint(end='passed')"
        calls = [way.prepare(Work("python", program.format_map(problem))) for problem in work.problems]

        def run() -> str:
            with ThreadPoolExecutor(CORES) as threads:
                return str(sum(threads.map(lambda call: call().endswith("passed"), calls)))

        return run

    return way._replace(prepare=prepare)


def _samples(work: Work) -> list[dict[str, Any]]:
    return [{"task_id": each["task_id"], "completion": each["canonical_solution"]} for each in work.problems]
