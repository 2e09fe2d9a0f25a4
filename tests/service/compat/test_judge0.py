import asyncio
import base64
import io
import json
import shutil
import zipfile

import judge0
import pytest
from judge0_client import Judge0Client, MultiFileSubmission

from tests.listening import listening
from tests.needs import need
from tests.waiting import wait_until


def post(server, code="print(45)", query="wait=true&fields=*", headers=None, **fields):
    body = {"source_code": code, "language_id": 71, **fields}
    return server.http.post(f"/submissions/?{query}", json=body, headers=headers)


def judged(server, *args, **fields):
    response = post(server, *args, **fields)
    assert response.status_code == 201, response.text
    return response.json()


def zipped(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for path, content in files.items():
            archive.writestr(path, content)
    return base64.encodebytes(buffer.getvalue()).decode()


def test_the_official_client_runs_a_batch_of_test_cases(keyed):
    server, keys = keyed
    client = judge0.Client(endpoint=server.url, headers={"X-Auth-Token": keys["ann"]})
    cases = [("a b!", "A B!"), ("é?", "É?"), ("no!", "no!")]
    done = judge0.run(client=client, source_code="print(input().upper())", language=judge0.PYTHON, test_cases=cases)
    assert [str(each.status) for each in done] == ["Accepted", "Accepted", "Wrong Answer"]
    assert judge0.run(client=client, source_code="echo hi!", language=judge0.BASH).stdout == "hi!\n"
    assert (client.get_language(71).source_file, len(client.get_statuses())) == ("script.py", 14)
    assert len(server.http.get("/config_info", params={"X-Auth-Token": keys["ann"]}).json()) == 39


def test_the_asynchronous_client_runs_multi_file_programs(keyed):
    server, keys = keyed

    async def run(files):
        async with Judge0Client(base_url=server.url, auth_token=keys["ann"], timeout=120) as client:
            assert (await client.get_about()).version == (await client.get_workers())[0].queue == "1.13.1"
            token = (await client.create_submission(MultiFileSubmission(additional_files=files, stdin="in"))).token
            while (found := await client.get_submission(token)).status.id < 3:
                await asyncio.sleep(0.05)
            return found.status.id, found.compile_output, found.stdout

    assert asyncio.run(run({"compile": "echo built | tee made", "run": "cat made -"})) == (3, "built\n", "built\nin")
    assert asyncio.run(run({"compile": "echo bad >&2; false", "run": "echo ran"})) == (6, "bad\n", None)


@pytest.mark.parametrize(
    ("code", "fields", "expected"),
    [
        ("print(45)", {}, {"status_id": 3, "stderr": None, "message": None, "exit_code": 0, "cpu_time_limit": "5.0"}),
        ("print('a  \\r\\nb\\n')", {"expected_output": "a\nb"}, {"status_id": 3}),
        ("print(' a')", {"expected_output": "a"}, {"status_id": 4}),
        ("pass", {"expected_output": ""}, {"status_id": 4, "stdout": None}),
        ("exit(2)", {}, {"status_id": 11, "exit_code": 2, "message": "Exited with error status 2"}),
        ("import os; os.abort()", {}, {"status_id": 10, "exit_code": 134, "exit_signal": 6}),
        ("while True: pass", {"cpu_time_limit": "0.1"}, {"status_id": 5, "message": "Time limit exceeded"}),
        ("import time; time.sleep(9)", {"wall_time_limit": 1}, {"message": "Time limit exceeded (wall clock)"}),
        ("b'x' * 10**8", {"memory_limit": 32000.0}, {"status_id": 11, "exit_code": 137, "exit_signal": None}),
        ("print('x' * 1025)", {"max_file_size": 1, "expected_output": "x" * 1024}, {"status_id": 8}),
        ("import socket; socket.socket()", {}, {"status_id": 12}),
        ("print(1); exit('2')", {"redirect_stderr_to_stdout": True}, {"stdout": "1\n2\n", "stderr": None}),
        ("import sys; print(sys.argv[1:])", {"command_line_arguments": "'a b' $c;"}, {"stdout": "['a b', 'c']\n"}),
        ("import d.m", {"additional_files": zipped({"d/m.py": "print(7)", "script.py": "1/0"})}, {"stdout": "7\n"}),
    ],
)
def test_verdicts(server, code, fields, expected):
    reply = judged(server, code, **fields)
    assert {name: reply[name] for name in expected} == expected


def test_compiler_options_and_compile_errors(server):
    need(shutil.which("gcc"), "gcc")
    code = "int main(void) { return N; }"
    failed = judged(server, code, language_id=50)
    assert (failed["status_id"], failed["time"], failed["exit_code"]) == (6, None, None)
    assert "undeclared" in failed["compile_output"]
    assert [judged(server, code, language_id=50, compiler_options=f"-DN={n}")["exit_code"] for n in (3, 4)] == [3, 4]


def test_base64_is_forgiving_going_in_and_wrapped_coming_out(server):
    code = base64.b64encode(b"import os; os.write(1, b'\\xff' * 50)").decode().rstrip("=")
    reply = judged(server, code[:8] + "\r\n" + code[8:], query="wait=true&base64_encoded=true")
    assert reply["stdout"] == "/" * 60 + "\n//////8=\n"
    as_text = server.http.get(f"/submissions/{reply['token']}")
    assert (as_text.status_code, "base64_encoded=true" in as_text.json()["error"]) == (400, True)
    assert server.http.get(f"/submissions/{reply['token']}?fields=exit_code").json() == {"exit_code": 0}


def test_a_form_body(server):
    form = {"source_code": "print(input())", "language_id": "71", "stdin": "a&b", "enable_network": "false"}
    assert server.http.post("/submissions?wait=true", data=form).json()["stdout"] == "a&b\n"


def test_a_batch_keeps_its_order_and_its_faults(server):
    batch = [{"source_code": "print(1)", "language_id": 71}, {"source_code": "x", "language_id": 999}, 5]
    response = server.http.post("/submissions/batch", json={"submissions": batch})
    good, bad, worse = response.json()
    assert (response.status_code, bad) == (201, {"language_id": ["language with id 999 doesn't exist"]})
    assert set(worse) == {"language_id", "source_code"}
    found = server.http.get(f"/submissions/batch?tokens=none,{good['token']}&fields=token").json()
    assert found == {"submissions": [None, good]}
    for items, status_code in (([], 400), (batch * 7, 400), (batch[1:], 422)):
        assert server.http.post("/submissions/batch", json={"submissions": items}).status_code == status_code


def test_a_callback_gets_the_submission_in_base64(keyed):
    server, keys = keyed
    with listening((200, {}, b"")) as (port, heard):
        url = f"http://127.0.0.1:{port}/done"
        token = judged(server, query="", headers={"X-Auth-Token": keys["ann"]}, callback_url=url)["token"]
        sent = json.loads(wait_until(lambda: heard)[0].body)
    assert (sent["token"], sent["stdout"], sent["status"]["id"]) == (token, "NDUK\n", 3)


@pytest.mark.parametrize(
    ("field", "value", "message"),
    [
        ("source_code", " ", "can't be blank"),
        ("enable_network", True, "enabling network is not allowed"),
        ("cpu_time_limit", 61, "must be less than or equal to 60.0"),
        ("cpu_time_limit", "nan", "must be greater than or equal to 0"),
        ("memory_limit", 1, "must be greater than or equal to 2048"),
        ("stack_limit", [], "is not a number"),
        ("stdin", {}, "must be a string"),
        ("compiler_options", "-O", "setting compiler options is only allowed for compiled languages"),
        ("command_line_arguments", "x" * 513, "is too long"),
        ("callback_url", "nowhere", "a webhook's URL must be"),
        ("additional_files", "bm90IGEgemlw", "is not a zip archive"),
        pytest.param("additional_files", zipped({"../x": ""}), "the path '../x'", id="outside"),
        pytest.param("additional_files", zipped({"x": bytes(11 << 20)}), "must hold at most", id="large"),
    ],
)
def test_a_fault_is_named_by_its_field(server, field, value, message):
    response = post(server, **{field: value})
    assert (response.status_code, list(response.json())) == (422, [field])
    assert response.json()[field][0].startswith(message)


def test_keys_tenants_and_quotas_apply(keyed):
    server, keys = keyed
    ann, small, full = ({"X-Auth-Token": keys[tenant]} for tenant in ("ann", "small", "full"))
    for refused in (post(server), server.http.get("/languages"), server.http.get("/about")):
        assert (refused.status_code, refused.content) == (401, b"")
    capped = judged(server, headers=small)
    assert (capped["status_id"], capped["memory_limit"], capped["wall_time_limit"]) == (3, 65536, "2.0")
    assert server.http.get(f"/submissions/{capped['token']}", headers=ann).status_code == 404
    assert server.http.delete(f"/submissions/{capped['token']}", headers=small).status_code == 403
    assert post(server, query="wait=true&fields=x", headers=ann).json() == {"error": "invalid fields: [x]"}
    refused = post(server, headers=full)
    assert (refused.status_code, refused.json()) == (503, {"error": "queue is full"})
