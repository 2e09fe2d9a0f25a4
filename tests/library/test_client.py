import asyncio
import os
import socket
import ssl
import subprocess
import sys

import pytest
import trustme
from msgspec.structs import asdict

import stockade
from tests.deployment import Deployment
from tests.listening import listening
from tests.serving import STOCKADE

ECHO = "import sys; sys.stdout.buffer.write(sys.stdin.buffer.read() + open('d/f', 'rb').read()); exit(3)"


@pytest.fixture
def client(server):
    with stockade.Client(server.url) as opened:
        yield opened


def test_a_remote_result_is_the_library_s(client, box):
    options = {"stdin": b"\xff\0", "files": {"d/f": "\u00e9"}, "task_id": "t", "limits": stockade.Limits(pids=9)}
    local, remote = (asdict(runner.run(ECHO, **options)) for runner in (box, client))
    varying = {"id", "created_at", "wall_time_ms", "cpu_time_user_ms", "cpu_time_system_ms", "peak_memory_bytes"}
    assert {name for name in local if local[name] != remote[name]} <= varying
    assert remote["stdout_bytes"] == b"\xff\0\xc3\xa9"
    assert client.languages() == box.languages()


def test_a_compiled_program_and_its_files_come_back(client):
    code = '#include <stdio.h>\nint main() { fputc(getchar(), fopen("out", "w")); }'
    result = client.compile(code, "c").run(b"\xff", collect=["out"])
    assert (result.compile.cached, result.files[0].content) == (True, b"\xff")


def test_map_keeps_the_order_across_batches(client):
    assert [int(result.stdout) for result in client.map(f"print({n})" for n in range(520))] == list(range(520))


@pytest.mark.parametrize("wrong", [{"language": "cobol"}, {"limits": stockade.Limits(pids=0)}])
def test_imap_gives_the_results_before_a_wrong_request_and_names_it(client, wrong):
    results = client.imap(["print(0)", {"code": "pass", **wrong}])
    assert next(results).stdout == "0\n"
    with pytest.raises(stockade.InvalidRequest, match="request 1"):
        next(results)


def test_jobs(client):
    assert client.job(client.submit("print(45)").id, wait_s=None).result.stdout == "45\n"
    slow = client.submit("import time; time.sleep(100)", limits=stockade.Limits(wall_time_ms=100_000))
    assert client.job(slow.id, wait_s=0.1).result is None
    assert client.cancel(slow.id).state == "cancelled"
    with pytest.raises(stockade.NotFound):
        client.job("nothing")


def test_the_async_twin(server):
    async def use():
        async with stockade.AsyncClient(server.url) as client:
            queued = await client.job((await client.submit("print(3)")).id, wait_s=None)
            return [await client.run("print(0)"), *await client.map(["print(1)", "print(2)"]), queued.result]

    assert [result.stdout for result in asyncio.run(use())] == ["0\n", "1\n", "2\n", "3\n"]


def test_retry_after_is_honoured_within_the_caller_s_patience():
    refusal = b'{"status_code": 429, "detail": "later"}'
    answers = (429, {"Retry-After": "1"}, refusal), (200, {}, b"[]"), (429, {"Retry-After": "500"}, refusal)
    with listening(*answers) as (port, heard), stockade.Client(f"127.0.0.1:{port}") as client:
        assert client.languages() == [] and heard[1].at - heard[0].at >= 1
        with pytest.raises(stockade.OverQuota, match="later") as raised:
            client.languages()
    assert (raised.value.retry_after_s, len(heard)) == (500, 3)


def test_a_run_that_may_have_happened_is_not_sent_again():
    with listening((502, {}, b"<html>")) as (port, heard), pytest.raises(stockade.Unavailable, match="502"):
        stockade.Client(f"http://127.0.0.1:{port}").run("pass")
    assert len(heard) == 1


def test_a_server_that_is_away_is_named():
    with socket.socket() as unused, pytest.raises(stockade.Unavailable, match=r"127\.0\.0\.1"):
        unused.bind(("127.0.0.1", 0))
        stockade.Client(f"http://127.0.0.1:{unused.getsockname()[1]}", patience_s=0.2).run("pass")


def test_the_library_and_the_command_follow_the_url(tmp_path):
    site = Deployment(tmp_path)
    key = site.key("ann")
    (tmp_path / "main.py").write_text("print(input()); exit(3)")
    with site.serve() as server:
        with pytest.raises(stockade.Unauthorized):
            stockade.Client(server.url).run("pass")
        env = os.environ | {"STOCKADE_URL": server.url, "STOCKADE_KEY": key}
        script = "import stockade; print(stockade.run('pass').tenant_id)"
        assert subprocess.check_output([sys.executable, "-c", script], env=env) == b"ann\n"
        command = [*STOCKADE, "run", "--url", server.url.replace("//", f"//:{key}@"), tmp_path / "main.py"]
        done = subprocess.run(command, input=b"hello", capture_output=True)
        assert (done.stdout, done.returncode) == (b"hello\n", 3)
    assert len(site.audit("--tenant", "ann")) == 2


def test_a_private_authority_is_trusted_on_loopback_too(tmp_path, monkeypatch):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    with listening((200, {}, b"[]"), tls=tls) as (port, _), stockade.Client(f"https://127.0.0.1:{port}") as client:
        assert client.languages() == []
