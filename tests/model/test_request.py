import uuid

import msgspec
import pytest

from stockade import InvalidRequest, Request, Result, Status
from stockade.model.documents import RequestDocument, ResultDocument
from stockade.model.result import new_id
from stockade.model.runner import to_request


@pytest.mark.parametrize(
    "path", ["", "/etc/x", "../x", "a/../x", "./a", "a//b", "a/", "a\0", "x" * 256, "a/" * 600 + "a", 5]
)
def test_a_path_outside_the_workspace_is_refused(path):
    with pytest.raises(InvalidRequest, match="path"):
        Request("", files={path: ""})


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"code": None}, "code must be str or bytes"),
        ({"stdin": 5}, "stdin must be str or bytes"),
        ({"files": {"a": 1}}, "the file 'a'"),
        ({"files": ["a"]}, "files must be a dict"),
        ({"files": dict.fromkeys(map(str, range(1001)), "")}, "the most is 1000"),
        ({"args": "a b"}, "args must be a list"),
        ({"args": ["a\0"]}, "NUL"),
        ({"args": ["x" * 70_000]}, "the most is 65536"),
        ({"env": {"A": 1}}, "must be a string"),
        ({"env": {"A=B": ""}}, "name of an environment variable"),
    ],
)
def test_a_wrong_value_is_named(fields, message):
    with pytest.raises(InvalidRequest, match=message):
        Request(**{"code": "", **fields})


def test_options_fill_in_what_a_dict_leaves_out():
    assert to_request({"code": "x", "language": "js"}, "bash", stdin="in") == Request("x", "js", "in")


def test_options_beside_a_request_are_refused_and_not_dropped():
    with pytest.raises(InvalidRequest, match="stdin"):
        to_request(Request("x"), stdin="in")


def test_ids_are_random_uuids():
    ids = {new_id() for _ in range(200)}
    assert len(ids) == 200
    assert all(str(uuid.UUID(text)) == text and uuid.UUID(text).version == 4 for text in ids)


def test_json_carries_bytes_as_base64():
    body = b'{"language": "sh", "code": {"base64": "/w=="}, "files": {"a": {"base64": "AA=="}, "b": "text"}}'
    request = msgspec.json.decode(body, type=RequestDocument).to_request()
    assert (request.code, request.files) == (b"\xff", {"a": b"\0", "b": "text"})
    result = Result(tenant_id="t", language="bash", status=Status.SUCCESS, stdout_bytes=b"\xff")
    assert (ResultDocument.of(result).stdout, ResultDocument.of(result, "base64").stdout) == ("\ufffd", "/w==")
