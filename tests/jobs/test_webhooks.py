import asyncio
import json
import socket
import ssl
from datetime import UTC, datetime

import psutil
import pytest
import standardwebhooks
import trustme

from stockade import Request
from stockade.jobs.addresses import Reach
from stockade.jobs.webhooks import Webhooks
from stockade.settings import Settings
from stockade.store.job_records import Order, StoredJob
from tests.deployment import Deployment, job, program, submit
from tests.listening import listening
from tests.waiting import wait_until

OK = (204, {}, b"")
ALLOW_LOOPBACK = 'webhook_networks = ["127.0.0.1"]'


def test_a_webhook_is_signed_and_retried_and_follows_no_redirect(tmp_path):
    redirect = (307, {"Location": "/elsewhere"}, b"")
    with listening(redirect, OK) as (port, heard), Deployment(tmp_path, ALLOW_LOOPBACK).serve() as server:
        job_id = submit(server, program(webhook_url=f"http://localhost:{port}/hook?token=private", tenant_id="ann"))
        wait_until(lambda: len(heard) == 2)
        assert [(call.path, call.headers["Host"]) for call in heard] == [
            ("/hook?token=private", f"localhost:{port}")
        ] * 2

        def verify(tenant):
            secret = server.http.get("/api/v1/webhook-secret", params={"tenant_id": tenant}).json()["secret"]
            return standardwebhooks.Webhook(secret).verify(heard[1].body, dict(heard[1].headers))

        assert verify("ann")["result"] == job(server, job_id)["result"]
        with pytest.raises(standardwebhooks.WebhookVerificationError):
            verify("bob")
        assert "private" not in server.log.read_text()


def test_a_certificate_is_checked_against_the_name_in_the_url(tmp_path):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("localhost").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    site = Deployment(tmp_path, ALLOW_LOOPBACK, SSL_CERT_FILE=str(tmp_path / "ca.pem"))
    with listening(OK, tls=tls) as (port, heard), site.serve() as server:
        wrong = submit(server, program(webhook_url=f"https://127.0.0.1:{port}/wrong"))
        submit(server, program(webhook_url=f"https://localhost:{port}/right"))
        wait_until(lambda: heard and f"webhook of job {wrong} failed" in server.log.read_text())
    assert [call.path for call in heard] == ["/right"]


def test_an_undelivered_webhook_survives_a_restart(tmp_path):
    site = Deployment(tmp_path, ALLOW_LOOPBACK)
    with listening((500, {}, b"")) as (port, heard):
        with site.serve() as server:
            job_id = submit(server, program(webhook_url=f"http://127.0.0.1:{port}/"))
            wait_until(lambda: heard)
        heard.clear()
        with site.serve():
            assert json.loads(wait_until(lambda: heard)[0].body)["id"] == job_id


def test_results_do_not_pile_up_in_memory_behind_a_silent_receiver(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent, Deployment(tmp_path, ALLOW_LOOPBACK).serve() as server:
        url, process = f"http://127.0.0.1:{silent.getsockname()[1]}/", psutil.Process(server.process.pid)

        def finish(count, size_bytes):
            for _ in range(count):
                body = program(f"print('x' * {size_bytes})", webhook_url=url, limits={"output_bytes": 8 << 20})
                assert job(server, submit(server, body), wait=60)["state"] == "done"
            return process.memory_info().rss

        finish(200, 1)  # these take every turn for two minutes
        before = finish(5, 4 << 20)
        assert finish(25, 4 << 20) - before < 60 << 20


@pytest.mark.parametrize(
    "host", ["127.0.0.1", "localhost", "LOCALHOST.", "2130706433", "0x7f.1", "[::1%25lo]", "[::ffff:127.0.0.1]"]
)
def test_loopback_is_refused_however_it_is_spelled(server, host):
    with listening(OK) as (port, _):
        answer = server.http.post("/api/v1/jobs", json=program(webhook_url=f"http://{host}:{port}/"))
    assert answer.status_code == 422 and "webhook_networks" in answer.text


def test_a_name_is_judged_by_its_address_at_delivery(caplog):
    with listening(OK) as (port, heard):
        order = Order(Request("pass"), webhook_url=f"http://localhost:{port}/")
        done = StoredJob(id="j", state="done", created_at=datetime.now(UTC), order=order, key_hash=None, owner=None)
        webhooks = Webhooks(Settings(), lambda tenant: asyncio.sleep(0, "whsec_AAAA"))
        asyncio.run(webhooks.deliver("default", lambda: asyncio.sleep(0, done)))
    assert not heard and "is refused" in caplog.text


NOT_PUBLIC = [
    "0.0.0.0",
    "10.1.2.3",
    "100.64.0.1",
    "127.0.0.2",
    "169.254.169.254",
    "172.16.0.1",
    "192.0.0.192",
    "192.168.1.1",
    "198.18.0.1",
    "224.0.0.1",
    "240.0.0.1",
    "255.255.255.255",
    "168.63.129.16",
    "::",
    "::1",
    "::10.0.0.1",
    "::ffff:10.0.0.1",
    "64:ff9b::a00:1",
    "64:ff9b:1::1",
    "2002:7f00:1::",
    "2001::1",
    "fc00::1",
    "fd00:ec2::254",
    "fe80::1%eth0",
    "fec0::1",
    "ff0e::1",
]


def test_only_public_addresses_and_listed_networks_are_in_reach():
    assert [address for address in NOT_PUBLIC if Reach([]).allows(address)] == []
    assert all(map(Reach([]).allows, ["8.8.8.8", "2606:4700::1111", "::ffff:8.8.8.8", "64:ff9b::808:808"]))
    assert list(filter(Reach(["10.0.0.0/8"]).allows, NOT_PUBLIC)) == ["10.1.2.3", "::ffff:10.0.0.1"]
