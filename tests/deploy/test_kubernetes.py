"""A real API server takes the manifests. It has no node, so nothing starts."""

import contextlib
import json
import shutil
import socket
import subprocess
from pathlib import Path

import pytest

from tests.needs import need
from tests.waiting import wait_until

DEPLOY = Path(__file__).parents[2] / "deploy"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextlib.contextmanager
def running(log, *command):
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.fixture(scope="module")
def kubectl(tmp_path_factory):
    need(shutil.which("kube-apiserver"), "the tools that `make test-deploy` installs")
    folder, port = tmp_path_factory.mktemp("cluster"), free_port()
    store, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    subprocess.run(["openssl", "genrsa", "-out", folder / "key"], check=True, capture_output=True)
    (folder / "tokens").write_text("token,admin,1,system:masters\n")
    (folder / "config").touch()
    etcd = [f"--data-dir={folder}/etcd", f"--listen-client-urls={store}", f"--advertise-client-urls={store}"]
    etcd += [f"--listen-peer-urls={peer}", f"--initial-advertise-peer-urls={peer}", f"--initial-cluster=default={peer}"]
    server = [f"--etcd-servers={store}", f"--cert-dir={folder}", f"--token-auth-file={folder}/tokens"]
    server += [f"--secure-port={port}", "--bind-address=127.0.0.1", "--advertise-address=127.0.0.1"]
    server += [f"--service-account-{name}-file={folder}/key" for name in ("key", "signing-key")]
    server += ["--service-account-issuer=test", "--endpoint-reconciler-type=none"]
    client = ["kubectl", f"--kubeconfig={folder}/config", f"--cache-dir={folder}/cache", "--token=token"]
    client += [f"--server=https://127.0.0.1:{port}", "--insecure-skip-tls-verify", "--namespace=stockade"]

    def call(*words):
        return subprocess.run([*client, *words], capture_output=True, text=True, timeout=120)

    with running(folder / "etcd.log", "etcd", *etcd), running(folder / "log", "kube-apiserver", *server) as process:
        wait_until(lambda: process.poll() is not None or call("get", "--raw=/readyz").returncode == 0, 200)
        assert process.poll() is None, (folder / "log").read_text()[-2000:]
        applied = call("apply", "--validate=strict", "--warnings-as-errors", "-k", DEPLOY / "kubernetes")
        assert applied.returncode == 0, applied.stderr
        yield call


def spec_of(kubectl, name):
    return json.loads(kubectl("get", name, "--output=json").stdout)["spec"]


def test_the_autoscaler_follows_a_metric_that_servers_export(kubectl):
    scaler = spec_of(kubectl, "hpa/worker")
    assert spec_of(kubectl, "{kind}/{name}".format(**scaler["scaleTargetRef"]))
    metric = scaler["metrics"][0]["external"]["metric"]["name"]
    assert any(f'"{metric}"' in path.read_text() for path in (DEPLOY.parent / "src/stockade/service").glob("*.py"))


def test_the_network_policy_and_the_service_select_the_pods(kubectl):
    worker, server = (
        spec_of(kubectl, name)["template"]["metadata"]["labels"] for name in ("deploy/worker", "sts/server")
    )
    assert spec_of(kubectl, "networkpolicy/worker")["podSelector"]["matchLabels"] == worker
    assert spec_of(kubectl, "service/stockade")["selector"] == server


def test_servers_meet_the_restricted_standard_and_workers_do_not(kubectl):
    assert kubectl("label", "namespace", "stockade", "pod-security.kubernetes.io/warn=restricted").returncode == 0

    def warned(name):
        return "would violate" in kubectl("rollout", "restart", name).stderr

    wait_until(lambda: warned("deploy/worker"))
    assert not warned("sts/server")
