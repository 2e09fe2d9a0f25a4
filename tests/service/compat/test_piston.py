import asyncio
import json
import shutil
import subprocess
from pathlib import Path

import pytest
from ultra_piston import File, PistonClient

from tests.deployment import bearer
from tests.needs import need


def post(server, code="print(45)", language="python", headers=None, **fields):
    body = {"language": language, "version": "*", "files": [{"content": code}], **fields}
    return server.http.post("/api/v2/execute", json=body, headers=headers)


def execute(server, *args, **fields):
    response = post(server, *args, **fields)
    assert response.status_code == 200, response.text
    return response.json()


def test_ultra_piston_lists_and_runs_with_a_bare_key(keyed):
    server, keys = keyed
    client = PistonClient(base_url=f"{server.url}/api/v2/", api_key=keys["ann"], rate_limit=0.001)
    assert {"python", "javascript", "bash"} <= {runtime.language for runtime in client.get_runtimes()}
    assert "node" in {package.language for package in client.get_packages()}
    done = client.post_execute("py", "3.10.0", File(content="print(input() * 2)"), stdin="ab")
    assert (done.language, done.run.stdout, done.run.code, done.compile) == ("python", "abab\n", 0, None)
    (row,) = server.http.get("/api/v1/audit?limit=1", headers=bearer(keys["ann"])).json()["runs"]
    assert (row["tenant_id"], row["limits"]["wall_time_ms"]) == ("ann", 3000)


def test_piston_rspy(server):
    rspy = pytest.importorskip("piston_rspy", reason="it has no wheel for this Python")

    async def run():
        executor = rspy.Executor(language="bash", files=[rspy.File(name="a.sh", content="echo $1")], args=["x y"])
        return await rspy.Client.with_url(f"{server.url}/api/v2").execute(executor)

    assert asyncio.run(run()).run.output == "x y\n"


def test_the_npm_client(server, tmp_path):
    need(shutil.which("npm"), "npm")
    folder = shutil.copytree(Path(__file__).with_name("npm"), tmp_path / "npm")
    subprocess.run(["npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund"], cwd=folder, check=True)
    code = "console.log(process.argv.slice(2).join())"
    printed = subprocess.check_output(["node", "run.js", server.url, "javascript", code], cwd=folder)
    assert json.loads(printed)["run"]["stdout"] == "1,2,3\n"


@pytest.mark.parametrize(
    ("code", "fields", "expected"),
    [
        ("import sys; print(repr(sys.stdin.read()))", {}, {"stdout": "'\\n'\n", "code": 0, "status": None}),
        ("print(1); exit('no')", {}, {"output": "1\nno\n", "code": 1, "signal": None, "status": "RE"}),
        ("import os; os.abort()", {}, {"code": None, "signal": "SIGABRT", "status": "SG"}),
        ("while True: pass", {"run_cpu_time": 100}, {"code": None, "signal": "SIGKILL", "status": "TO"}),
        ("print('x' * 2000)", {}, {"stdout": "x" * 1024, "status": "OL", "message": "stdout length exceeded"}),
        ("exit('x' * 2000)", {}, {"code": None, "signal": "SIGKILL", "status": "EL"}),
        ("b'x' * 10**8", {"run_memory_limit": 30_000_000}, {"signal": "SIGKILL", "status": "SG"}),
        ("import socket; socket.socket()", {}, {"code": None, "status": "SG"}),
    ],
)
def test_how_a_run_ends(server, code, fields, expected):
    run = execute(server, code, **fields)["run"]
    assert {name: run[name] for name in expected} == expected


def test_files_in_each_encoding_and_a_first_file_that_is_not_the_entry(server):
    files = [
        {"name": "data/a", "content": "6869", "encoding": "hex"},
        {"name": "main", "content": "import lib; print(open('data/a').read(), open('b').read(), lib.N)"},
        {"name": "./b", "content": "eW8", "encoding": "base64"},
        {"name": "lib.py", "content": "N = 3", "encoding": "other"},
    ]
    assert execute(server, files=files)["run"]["stdout"] == "hi yo 3\n"


def test_every_source_goes_to_the_compiler_and_a_failure_is_copied_to_run(server):
    need(shutil.which("gcc"), "gcc")
    files = [{"name": "main", "content": "int f(void); int main(void) { return f(); }"}]
    broken = execute(server, language="c", files=files)
    assert broken["run"] == broken["compile"]
    assert (broken["compile"]["code"], "undefined reference" in broken["compile"]["output"]) == (1, True)
    whole = execute(server, language="gcc", files=[*files, {"content": "int f(void) { return 7; }"}])
    assert (whole["language"], whole["compile"]["code"], whole["run"]["code"]) == ("c", 0, 7)


@pytest.mark.parametrize("version", ["*", "3", "3.x", "3.10.0", "^3.9", ">=2", "2.7 || 3.12.0"])
def test_the_installed_version_answers_for_those_that_users_pin(server, version):
    assert execute(server, version=version)["version"].startswith("3.")


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"language": None}, "language is required as a string"),
        ({"version": 3}, "version is required as a string"),
        ({"files": {}}, "files is required as an array"),
        ({"files": [{}]}, "files[0].content is required as a string"),
        ({"language": "Python"}, "Python-* runtime is unknown"),
        ({"version": "2.7.18"}, "python-2.7.18 runtime is unknown"),
        ({"version": "99"}, "python-99 runtime is unknown"),
        ({"files": []}, "files must include at least one utf8 encoded file"),
        ({"run_timeout": "1"}, "If specified, run_timeout must be a number"),
        ({"run_timeout": 10**9}, "run_timeout cannot exceed the configured limit of 300000"),
        ({"compile_timeout": -1}, "compile_timeout must be non-negative"),
        ({"files": [{"name": "../x", "content": ""}]}, "the path '../x' must be relative"),
    ],
)
def test_refusals_are_in_pistons_words(server, fields, message):
    response = post(server, **fields)
    assert (response.status_code, response.json()["message"][: len(message)]) == (400, message)


def test_malformed_json_and_the_public_prefix(server):
    response = server.http.post("/api/v2/piston/execute", content="{")
    assert (response.status_code, "stack" in response.json()) == (400, True)


def test_a_key_matters_only_to_a_server_that_has_keys(server, keyed):
    assert post(server, headers={"Authorization": "from-the-old-host"}).status_code == 200
    for headers in ({}, {"Authorization": "from-the-old-host"}):
        refused = post(keyed[0], headers=headers)
        assert (refused.status_code, list(refused.json())) == (401, ["message"])


def test_pistons_defaults_are_capped_by_a_tenants_ceiling(keyed):
    server, keys = keyed
    assert execute(server, headers=bearer(keys["small"]))["run"]["stdout"] == "45\n"
    assert post(server, headers=bearer(keys["small"]), run_memory_limit=2**30).status_code == 400
