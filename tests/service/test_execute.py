import base64
import json
import re
import uuid
from datetime import UTC, datetime, timedelta

import jsonschema
import pytest
from openapi_spec_validator import validate

from tests.apart import own_server, sleeping

EXECUTE = "/api/v1/execute"
VALID = {"language": "python", "code": "print(45)"}


def test_the_answer_has_the_fields_of_the_contract(server):
    result = server.execute("print(45)", tenant_id="demo", task_id="one")
    expected = {
        "tenant_id": "demo",
        "task_id": "one",
        "language": "python",
        "status": "SUCCESS",
        "exit_code": 0,
        "stdout": "45\n",
        "stderr": "",
        "stdout_truncated": False,
        "stderr_truncated": False,
        "signal": None,
        "reason": None,
        "security_events": [],
        "compile": None,
        "files": [],
    }
    assert {name: result[name] for name in expected} == expected
    assert uuid.UUID(result["id"]).version == 4
    assert result["created_at"].endswith("Z")
    assert abs(datetime.now(UTC) - datetime.fromisoformat(result["created_at"])) < timedelta(minutes=5)
    assert min(result["wall_time_ms"], result["peak_memory_bytes"]) > 0
    assert min(result["cpu_time_user_ms"], result["cpu_time_system_ms"]) >= 0


def test_every_input_reaches_the_program(server):
    fields = {"stdin": "é", "files": {"d/f": "F"}, "args": ["a"], "env": {"E": "e"}, "limits": {"pids": 9}}
    result = server.execute("cat - d/f; echo $1$E; exit 3", "sh", preset="benchmark", **fields)
    assert (result["status"], result["stdout"], result["language"]) == ("RUNTIME_ERROR", "éFae\n", "bash")
    assert (result["limits"]["pids"], result["limits"]["wall_time_ms"]) == (9, 30_000)


def test_bytes_travel_as_base64(server):
    data = base64.b64encode(bytes(range(256))).decode()
    assert server.execute("cat", "bash", stdin={"base64": data}, output_encoding="base64")["stdout"] == data
    assert server.execute(r"printf 'a\377\0'", "bash")["stdout"] == "a\ufffd\0"


def test_a_body_from_a_windows_editor_or_a_bare_curl(server):
    body = b"\xef\xbb\xbf" + json.dumps(VALID, indent=1).replace("\n", "\r\n").encode()
    response = server.http.post(EXECUTE, content=body, headers={"Content-Type": "application/x-www-form-urlencoded"})
    assert response.json()["stdout"] == "45\n"


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"{",
        b"{'a': 1}",
        b'{"language": 1, ',
        b'{"language": "sh", "code": "\xff"}',
        b'{"language":"sh","code":""} x',
        b"[" * 100_000,
    ],
    ids=lambda body: repr(body[:20]),
)
def test_malformed_json_gets_400(server, body):
    response = server.http.post(EXECUTE, content=body)
    assert (response.status_code, "JSON" in response.json()["detail"]) == (400, True)


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"language": "cobol"}, "cobol"),
        ({"code": None}, "code"),
        ({"stdn": ""}, "stdn"),
        ({"stdin": {"base64": "*"}}, "base64"),
        ({"preset": "fast"}, "preset"),
        ({"limits": {"wall_time_ms": 0}}, "wall_time_ms"),
        ({"limits": {"memory_bytes": 2**33}}, "ceiling"),
        ({"limits": {"memory_bytes": 2**70}}, "value"),
        ({"files": {"../x": ""}}, r"\.\./x"),
        ({"env": {"A": "\0"}}, "NUL"),
        ({"tenant_id": ""}, "tenant_id"),
    ],
    ids=str,
)
def test_a_wrong_value_gets_422_and_is_named(server, fields, named):
    response = server.http.post(EXECUTE, json=VALID | fields)
    assert response.status_code == 422
    assert re.search(named, response.json()["detail"])


@pytest.mark.parametrize("body", [[], "text", {}, {"code": ""}])
def test_json_that_is_no_request_gets_422(server, body):
    assert server.http.post(EXECUTE, json=body).status_code == 422


@pytest.fixture(scope="module")
def small_server():
    with own_server(STOCKADE_SLOTS="1", STOCKADE_SLOT_WAIT_MS="100", STOCKADE_MAX_BODY_BYTES="2048") as server:
        yield server


@pytest.mark.parametrize("chunked", [False, True])
@pytest.mark.parametrize(("size", "status_code"), [(2048, 200), (2049, 413)])
def test_too_large_a_body_gets_413(small_server, chunked, size, status_code):
    body = json.dumps(VALID).ljust(size).encode()
    response = small_server.http.post(EXECUTE, content=iter([body[:999], body[999:]]) if chunked else body)
    assert (response.status_code, "max_body_bytes" in response.text) == (status_code, status_code == 413)


def test_no_free_slot_gets_503_with_retry_after(small_server):
    with sleeping(lambda code: small_server.execute(code, limits={"wall_time_ms": 120_000})):
        response = small_server.http.post(EXECUTE, json=VALID)
        assert small_server.http.get("/healthz").status_code == 200
    assert (response.status_code, response.headers["Retry-After"].isdigit()) == (503, True)
    assert small_server.execute("print(45)")["stdout"] == "45\n"


@pytest.mark.parametrize(
    ("headers", "status_code"),
    [
        ({"Host": "localhost:1"}, 200),
        ({"Host": "[::1]"}, 200),
        ({"Host": "localhost:1", "Origin": "http://localhost:1"}, 200),
        ({"Host": "site.example"}, 403),
        ({"Host": "127.0.0.1.site.example"}, 403),
        ({"Host": "site.example", "Origin": "http://site.example"}, 403),
        ({"Origin": "http://site.example"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
    ],
    ids=str,
)
def test_a_foreign_host_or_origin_is_refused(server, headers, status_code):
    """Only the headers name other hosts. Every request goes to the test's own server."""
    assert server.http.post(EXECUTE, json=VALID, headers=headers).status_code == status_code


@pytest.mark.parametrize("body", [json.dumps(VALID), "{", "{}", json.dumps(VALID | {"language": "none"})])
def test_the_express_lane_answers_as_the_framework_does(server, body):
    def answer(**headers):
        response = server.http.post(EXECUTE, content=body, headers=headers)
        fields = {name: value for name, value in response.json().items() if name in ("stdout", "status", "detail")}
        return response.status_code, set(response.headers), response.headers["Content-Type"], [*response.json()], fields

    assert answer() == answer(Origin=server.url)  # an Origin sends it the long way


def test_health_and_languages(server):
    assert [server.http.get(path).status_code for path in ("/healthz", "/readyz", "/no", EXECUTE)] == [
        200,
        200,
        404,
        405,
    ]
    available = {info["name"] for info in server.http.get("/api/v1/languages").json() if info["available"]}
    assert {"python", "javascript", "bash"} <= available


def test_the_openapi_document_is_valid_and_true(server):
    document = server.http.get("/openapi.json").json()
    validate(document)
    operation = document["paths"][EXECUTE]["post"]
    assert {"200", "400", "413", "422", "503"} <= set(operation["responses"])

    def fits(value, part):
        schema = part["content"]["application/json"]["schema"] | {"components": document["components"]}
        return jsonschema.Draft202012Validator(schema).is_valid(value)

    assert fits(VALID | {"stdin": {"base64": ""}}, operation["requestBody"])
    assert not fits({"code": ""}, operation["requestBody"])
    assert fits(server.execute("import socket; socket.socket()"), operation["responses"]["200"])
