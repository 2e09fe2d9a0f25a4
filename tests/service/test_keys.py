import hashlib
import json

import pytest

from tests.deployment import Deployment, bearer, program
from tests.waiting import wait_until

EXECUTE = "/api/v1/execute"


@pytest.fixture(scope="module")
def keyed(tmp_path_factory):
    site = Deployment(tmp_path_factory.mktemp("keyed"), 'allowed_origins = ["https://app.example"]')
    keys = {tenant: site.key(tenant) for tenant in ("ann", "bob")}
    with site.serve() as server:
        yield server, keys, site


def test_a_key_works_at_once_closes_the_server_and_can_be_revoked(tmp_path, database_env):
    site = Deployment(tmp_path, **database_env)
    with site.serve() as server:

        def status(headers=None):
            return server.http.post(EXECUTE, json=program(), headers=headers).status_code

        assert status() == 200
        key = site.key("ann")
        assert status(bearer(key) | {"Host": "stockade.example"}) == 200
        assert status() == 401
        (listed,) = json.loads(site.command("keys", "list", "--json"))
        assert listed["key_hash"] == hashlib.sha256(key.encode()).hexdigest()
        site.command("keys", "revoke", listed["id"])
        wait_until(lambda: status(bearer(key)) == 401)
        assert status() == 401
        assert "revoked" in site.command("keys", "list")
        assert key not in server.log.read_text()
    assert not any(key.encode() in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())


def test_the_key_decides_the_tenant(keyed):
    server, keys, _ = keyed
    answer = server.http.post(EXECUTE, json=program(tenant_id="bob"), headers=bearer(keys["ann"]))
    assert answer.json()["tenant_id"] == "ann"


def test_a_key_may_be_a_basic_password_or_a_lone_user_name(keyed):
    server, keys, _ = keyed
    for auth in (("anyone", keys["bob"]), (keys["bob"], "")):
        assert server.http.post(EXECUTE, json=program(), auth=auth).json()["tenant_id"] == "bob"


@pytest.mark.parametrize("value", ["Bearer stk_wrong", "Bearer", "Basic !", "Basic /w==", "Digest x", b"Bearer \xff"])
def test_a_wrong_key_is_refused(keyed, value):
    answer = keyed[0].http.post(EXECUTE, json=program(), headers={"Authorization": value})
    assert (answer.status_code, answer.headers["WWW-Authenticate"]) == (401, 'Bearer realm="Stockade"')


def test_every_route_but_the_probes_needs_a_key(keyed):
    server = keyed[0]
    paths = server.http.get("/openapi.json").json()["paths"]
    answers = {
        path: server.http.request(method, path, headers={"Host": "stockade.example"}).status_code
        for path, operations in paths.items()
        if path.startswith("/api/v1/") or path == "/metrics"
        for method in operations
    }
    assert len(answers) >= 5 and set(answers.values()) == {401}, answers
    assert server.http.get("/readyz", headers={"Host": "stockade.example"}).status_code == 200


def test_a_tenant_sees_only_its_own_audit_rows(keyed):
    server, keys, _ = keyed
    run = server.http.post(EXECUTE, json=program(), headers=bearer(keys["ann"])).json()["id"]
    assert server.http.get(f"/api/v1/audit/{run}", headers=bearer(keys["ann"])).json()["id"] == run
    assert server.http.get(f"/api/v1/audit/{run}", headers=bearer(keys["bob"])).status_code == 404
    page = server.http.get("/api/v1/audit?tenant_id=ann", headers=bearer(keys["bob"])).json()
    assert run not in [row["id"] for row in page["runs"]]


def test_only_listed_origins_may_call(keyed):
    server, keys, _ = keyed

    def call(origin):
        return server.http.post(EXECUTE, json=program(), headers=bearer(keys["ann"]) | {"Origin": origin})

    assert call("https://other.example").status_code == 403
    assert call("https://app.example").headers["Access-Control-Allow-Origin"] == "https://app.example"
    asking = {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "authorization"}
    preflight = server.http.options(EXECUTE, headers=asking | {"Origin": "https://app.example"})
    assert "authorization" in preflight.headers["Access-Control-Allow-Headers"].lower()


@pytest.mark.parametrize("header", ["X-Forwarded-For", "Forwarded", "X-Real-IP", "Via"])
def test_keyless_use_is_refused_through_a_proxy(server, header):
    assert server.http.post(EXECUTE, json=program(), headers={header: "127.0.0.1"}).status_code == 403


def test_another_address_gets_a_key_that_is_shown_once(tmp_path, capfd):
    site = Deployment(tmp_path)
    with site.serve("--host", "0.0.0.0") as server:
        key = capfd.readouterr().out.strip()
        assert server.http.post(EXECUTE, json=program()).status_code == 401
    with site.serve("--host", "0.0.0.0") as server:
        assert capfd.readouterr().out == ""
        assert server.http.post(EXECUTE, json=program(), headers=bearer(key)).status_code == 200


def test_nothing_runs_until_the_keys_are_known(tmp_path, postgres):
    site = Deployment(tmp_path, POSTGRES_URL=postgres.new_database())
    postgres.stop()
    with site.serve() as server:
        try:
            assert server.http.post(EXECUTE, json=program()).status_code == 503
        finally:
            postgres.start()
        wait_until(lambda: server.http.post(EXECUTE, json=program()).status_code == 200)


def test_bad_arguments_name_their_cause(keyed):
    site = keyed[2]
    assert "no such key" in site.command("keys", "revoke", "0123", exit_code=125)
    assert "a tenant is" in site.command("keys", "create", "two\nlines", exit_code=125)
