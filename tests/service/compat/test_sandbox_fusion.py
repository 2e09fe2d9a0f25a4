import base64
import shutil
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest
import requests
import sandbox_fusion
from sandbox_fusion import RunCodeRequest

from tests.needs import need


def run_code(server, code, language="python", **fields):
    request = RunCodeRequest(code=code, language=language, **fields)
    return sandbox_fusion.run_code(request, endpoint=server.url, max_attempts=1)


def as_verl(url, code, stdin):
    """The case's output, or why verl would have failed it."""
    limits = {"compile_timeout": 10, "run_timeout": 10, "memory_limit_MB": 1024}
    body = {"code": code, "stdin": stdin, "language": "python", "files": {}, "fetch_files": [], **limits}
    response = requests.post(url, json=body, timeout=240)
    reply = response.json()
    passed = response.ok and reply["status"] == "Success" and reply["run_result"]["status"] == "Finished"
    return reply["run_result"]["stdout"].rstrip("\n") if passed else response.text


@pytest.mark.parametrize(("tenant", "callers"), [("ann", 128), ("small", 8)])
def test_simultaneous_verl_callers_with_the_key_in_the_url_see_no_false_failure(keyed, tenant, callers):
    server, keys = keyed
    url, together = server.url.replace("//", f"//:{keys[tenant]}@") + "/run_code", Barrier(callers)

    def call(number):
        together.wait()
        if tenant == "ann":
            return as_verl(url, "n = int(input()); sum(range(10**6)); print(n * n)", f"{number}\n")
        body = {"code": f"print({number} ** 2, end='')", "language": "python"}  # this tenant has one run at a time
        return requests.post(url, json=body, timeout=240).json()["run_result"]["stdout"]

    with ThreadPoolExecutor(callers) as pool:
        assert list(pool.map(call, range(callers))) == [str(number**2) for number in range(callers)]
    assert server.http.post("/run_code", json={"code": "", "language": "python"}).status_code == 401


def test_files_go_in_and_come_out(server):
    files = {"./main.py": base64.b64encode(b"N = 4").decode(), "skipped": None}
    code = "import main; open('[a].txt', 'w').write(input() * main.N)"
    reply = run_code(server, code, stdin="x", files=files, fetch_files=["./[a].txt", "missing"])
    assert (reply.status, reply.message, reply.compile_result) == ("Success", "", None)
    assert reply.files == {"./[a].txt": base64.b64encode(b"xxxx").decode()}
    assert server.http.get("/v1/ping").json() == "pong"


@pytest.mark.parametrize(
    ("code", "timeout_s", "expected"),
    [
        ("print(1); exit(3)", 10, ("Finished", 3, "1\n")),
        ("import os; os.abort()", 10, ("Finished", -6, "")),
        ("import time; time.sleep(60)", 0.2, ("TimeLimitExceeded", None, "")),
        ("import socket; socket.socket()", 10, ("Finished", -9, "")),
    ],
)
def test_how_a_run_fails(server, code, timeout_s, expected):
    reply = run_code(server, code, run_timeout=timeout_s)
    run = reply.run_result
    assert (reply.status, (run.status, run.return_code, run.stdout)) == ("Failed", expected)


def test_a_failed_compile_has_no_run(server):
    need(shutil.which("g++"), "g++")
    reply = run_code(server, "int main() { oops }", "cpp")
    assert (reply.status, reply.compile_result.return_code, reply.run_result) == ("Failed", 1, None)
    assert "oops" in reply.compile_result.stderr


def test_javas_assertions_are_on(server):
    need(shutil.which("javac"), "a JDK")
    reply = run_code(server, "public class Main { public static void main(String[] a) { assert 1 > 2; } }", "java")
    assert reply.status == "Failed"
    assert reply.run_result.stderr.startswith('Exception in thread "main" java.lang.AssertionError')


def test_a_missing_pytest_is_our_error_and_no_failed_test(server):
    reply = server.http.post("/run_code", json={"code": "def test_it(): pass", "language": "pytest"}).json()
    assert (reply["status"], "packages add python pytest" in reply["message"]) == ("SandboxError", True)


@pytest.mark.parametrize(
    ("fields", "place"),
    [
        ({"language": "c"}, "language"),
        ({"code": None}, "code"),
        ({"run_timeout": 10**6}, "run_timeout"),
        ({"run_timeout": "inf"}, "run_timeout"),
        ({"memory_limit_MB": 10**6}, "memory_limit_MB"),
        ({"files": {"a": "x"}}, "files"),
    ],
)
def test_bad_input_names_its_field(server, fields, place):
    response = server.http.post("/run_code", json={"code": "", "language": "python", **fields})
    assert (response.status_code, response.json()["detail"][0]["loc"]) == (422, ["body", place])
