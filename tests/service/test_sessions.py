import asyncio
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

import stockade
from tests.deployment import Deployment, bearer
from tests.waiting import wait_until

SESSIONS = "/api/v1/sessions"
CONFIG = "[tenants.bob]\nsessions = 1\nceiling = { wall_time_ms = 20_000, memory_bytes = 100_000_000 }"
CONFIG += "\n[tenants.cy]\nsession_memory_bytes = 157_286_400"


@pytest.fixture(scope="module")
def keyed(tmp_path_factory):
    site = Deployment(tmp_path_factory.mktemp("keyed"), CONFIG)
    keys = {tenant: site.key(tenant) for tenant in ("ann", "bob", "cy")}
    with site.serve() as server:
        yield server, keys, site


def test_a_session_over_http(server):
    opened = server.http.post(SESSIONS, json={"language": "python"}).json()
    limits, session = opened["limits"], f"{SESSIONS}/{opened['id']}"
    assert (limits["memory_bytes"], limits["disk_bytes"], limits["wall_time_ms"]) == (2**30, 2**28, 60_000)
    assert server.http.put(f"{session}/files/in/é 1.html", content=b"<b>").status_code == 204
    server.http.post(f"{session}/execute", json={"code": "page = open('in/é 1.html').read()"})
    result = server.http.post(f"{session}/execute", json={"code": "print(page); len(page)"}).json()
    assert (result["status"], result["stdout"], result["value"]) == ("SUCCESS", "<b>\n", "3")
    file = server.http.get(f"{session}/files/in/é 1.html")
    assert (file.content, file.headers["content-type"]) == (b"<b>", "application/octet-stream")
    assert server.http.get(f"{session}/files").json()["files"] == [{"path": "in/é 1.html", "size_bytes": 3}]
    assert server.http.get(f"{session}/files/%2E%2E/etc/passwd").status_code == 422
    assert server.http.post(f"{session}/execute", json={"code": "", "limits": {"pids": 2}}).status_code == 422
    assert server.http.delete(session).status_code == 204
    assert server.http.post(f"{session}/execute", json={"code": "1"}).status_code == 404


def test_the_clients(server):
    with stockade.Client(server.url) as client, client.session("bash", files={"a": b"\xff"}) as session:
        session.upload("b?#%41", "é")
        assert session.execute("cat a b* | tee c").stdout_bytes == session.download("c") == b"\xff\xc3\xa9"
        assert [file.path for file in session.files().files] == ["a", "b?#%41", "c"]
        assert session.execute("exit 3").session_ended
        with pytest.raises(stockade.NotFound):
            session.execute("true")

    async def use():
        async with stockade.AsyncClient(server.url) as client, client.session("js") as session:
            await session.execute("let x = 45")
            return (await session.execute("x")).value

    assert asyncio.run(use()) == "45"


def test_a_session_is_its_tenant_s_alone(keyed):
    server, keys, _ = keyed
    with stockade.Client(server.url, keys["ann"]) as client, client.session() as session:
        routes = ["POST /execute", "POST /interrupt", "GET /files", "GET /files/a", "PUT /files/a", "DELETE "]
        for method, path in (route.split(" ") for route in routes):
            for headers, status_code in ((bearer(keys["bob"]), 404), ({}, 401)):
                url = f"{SESSIONS}/{session.id}{path}"
                assert server.http.request(method, url, json={"code": ""}, headers=headers).status_code == status_code
        assert server.http.get(SESSIONS, headers=bearer(keys["bob"])).json() == []
        assert [row["id"] for row in server.http.get(SESSIONS, headers=bearer(keys["ann"])).json()] == [session.id]


def test_quotas_and_ceilings_hold(keyed):
    server, keys, _ = keyed
    with stockade.Client(server.url, keys["bob"], patience_s=0) as client:
        with client.session() as session:
            assert (session.info.limits.wall_time_ms, session.info.limits.memory_bytes) == (20_000, 10**8)
            assert session.execute("1", limits=stockade.Limits(wall_time_ms=9_000)).limits.wall_time_ms == 9_000
            with pytest.raises(stockade.InvalidRequest, match="ceiling"):
                session.execute("1", limits=stockade.Limits(wall_time_ms=30_000))
            with pytest.raises(stockade.OverQuota, match="1 sessions"):
                client.session()
        client.session().close()


def test_a_tenant_s_sessions_cannot_hold_more_memory_than_its_quota(keyed):
    server, keys, _ = keyed
    limits, grow = stockade.Limits(memory_bytes=100 << 20), "kept = b'x' * (70 << 20)"
    with stockade.Client(server.url, keys["cy"], patience_s=0) as client, ThreadPoolExecutor() as threads:
        sessions = [client.session(limits=limits) for _ in range(3)]
        calls = [threads.submit(session.execute, grow) for session in sessions]
        errors = [call.exception() for call in calls]
        assert sorted(type(error).__name__ for error in errors) == ["NoneType", "OverQuota", "OverQuota"]
        large, small = sessions[errors.index(None)], sessions[errors.index(None) - 1]
        small.upload("a", bytes(30 << 20))
        with pytest.raises(stockade.OverQuota, match="session_memory_bytes"):
            small.upload("b", bytes(60 << 20))
        with stockade.Client(server.url, keys["ann"]) as other, other.session() as unaffected:
            assert unaffected.execute("1").ok
        large.close()
        assert small.execute("1").ok


def test_each_call_is_audited_even_if_its_caller_leaves(keyed):
    server, keys, site = keyed
    with stockade.Client(server.url, keys["ann"]) as client, client.session() as session:
        session.execute("x = 45; import socket; socket.socket()")
        with pytest.raises(httpx.ReadTimeout):
            body = {"code": "while True: pass"}
            server.http.post(f"{SESSIONS}/{session.id}/execute", json=body, headers=bearer(keys["ann"]), timeout=1)
        assert session.execute("x").value == "45"

    def statuses():
        return [row["status"] for row in site.audit() if row["task_id"] == session.id]

    wait_until(lambda: len(statuses()) == 3)
    assert sorted(statuses()) == ["RUNTIME_ERROR", "SECURITY_VIOLATION", "SUCCESS"]


def test_a_session_expires_when_idle_and_not_while_it_works(tmp_path):
    with Deployment(tmp_path, "session_idle_s = 2").serve() as server, stockade.Client(server.url) as client:
        session = client.session()
        assert not session.execute("import time; time.sleep(2.5)").session_ended
        time.sleep(2)
        wait_until(lambda: server.http.get(SESSIONS).json() == [])
        with pytest.raises(stockade.NotFound, match="idle for 2 s"):
            session.execute("1")
