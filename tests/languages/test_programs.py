"""Ordinary programs and the HumanEval reference solutions, under the default limits, through each interface."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import msgspec
import pytest

from stockade.languages.catalog import Catalog
from stockade.model.documents import ResultDocument
from tests.needs import public_data
from tests.serving import STOCKADE, running_server

MANIFESTS = Catalog(None).manifests
FLAGS = {"wall_time_ms": "--timeout={}ms", "memory_bytes": "--memory={}"}


def read(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def request_of(case):
    stdin = case.get("stdin", "") * case.get("stdin_repeat", 1)
    return {"code": case["code"], "language": case["language"], "stdin": stdin, "limits": case.get("limits", {})}


def check(case, result):
    expected = dict(case["expect"])
    assert expected.pop("stderr_contains", "") in result["stderr"], (case["name"], result)
    assert {key: result[key] for key in expected} == expected, (case["name"], result)


@pytest.fixture(scope="module")
def interfaces(packaged_box, tmp_path_factory):
    env = {"STOCKADE_DATA_DIR": packaged_box.settings.data_dir, "STOCKADE_SLOT_WAIT_MS": "100000"}

    def library(code, **fields):
        return msgspec.to_builtins(ResultDocument.of(packaged_box.run(code, **fields)))

    def cli(code, language, stdin, limits):
        path = tmp_path_factory.mktemp("program") / f"program{MANIFESTS[language].extensions[0]}"
        path.write_bytes(code.encode())
        command = ["env", *map("=".join, env.items()), *STOCKADE, "run", "--json", path]
        command += [FLAGS[name].format(value) for name, value in limits.items()]
        return json.loads(subprocess.run(command, input=stdin.encode(), capture_output=True).stdout)

    with running_server(**env) as server:
        yield {"library": library, "cli": cli, "http": server.execute}


@pytest.mark.parametrize("interface", ["library", "cli", "http"])
@pytest.mark.parametrize("case", read(Path(__file__).parents[1] / "data/ordinary.jsonl"), ids=lambda case: case["name"])
def test_an_ordinary_program_just_works(interfaces, interface, case):
    check(case, interfaces[interface](**request_of(case)))


@pytest.mark.parametrize("interface", ["library", "cli", "http"])
@pytest.mark.parametrize("language", ["python", "javascript", "cpp", "java", "go", "rust"])
def test_the_humaneval_solutions_pass(interfaces, interface, language):
    cases = read(public_data(f"humaneval/programs-{language}.jsonl"))
    cases = cases[:: {"library": 1, "http": 4, "cli": 16}[interface]]  # an interface knows nothing of languages
    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(lambda case: interfaces[interface](**request_of(case)), cases))
    for case, result in zip(cases, results, strict=True):
        check(case, result)
    is_warm = language in ("python", "javascript") and interface != "cli"  # a one-off run has nothing to start ahead of
    assert {result["warm"] for result in results} == {is_warm}


@pytest.mark.parametrize("policy", ["default", "strict"])
@pytest.mark.parametrize("manifest", MANIFESTS.values(), ids=list(MANIFESTS))
def test_each_language_passes_its_self_test(box, manifest, policy):
    result = box.run(manifest.self_test.code, manifest.aliases[0].upper(), policy=policy)
    assert (result.status, result.stdout, result.stderr) == ("SUCCESS", manifest.self_test.stdout, "")
    assert result.language == manifest.name


@pytest.mark.parametrize("manifest", MANIFESTS.values(), ids=list(MANIFESTS))
def test_a_source_saved_on_windows_runs_the_same(box, manifest):
    saved = "\ufeff" + f"\n{manifest.self_test.code}\n\n".replace("\n", "\r\n")
    assert box.run(saved, manifest.name).stdout == manifest.self_test.stdout


@pytest.mark.parametrize("manifest", MANIFESTS.values(), ids=list(MANIFESTS))
def test_a_source_whose_lines_end_in_cr_alone_runs_the_same(box, manifest):
    comment = {"python": "#", "bash": "#", "r": "#", "wasm": ";;"}.get(manifest.name, "//") + " first"
    saved = f"{comment}\n{manifest.self_test.code}\n".replace("\n", "\r")
    assert box.run(saved, manifest.name).stdout == manifest.self_test.stdout
