"""Compose reads the file, and says what it would start."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.needs import need

DEPLOY = Path(__file__).parents[2] / "deploy"


@pytest.fixture
def folder(tmp_path):
    """Nothing of this checkout's own .env is read or written."""
    need(shutil.which("docker-compose"), "the tools that `make test-deploy` installs")
    for name in ("compose.yaml", "up"):
        shutil.copy(DEPLOY / name, tmp_path)
    return tmp_path


def config(folder):
    env = {"PATH": os.environ["PATH"], "DOCKER_HOST": f"unix://{folder}/none", "DOCKER_CONFIG": str(folder)}
    return subprocess.run(["docker-compose", "config", "--format=json"], cwd=folder, env=env, capture_output=True)


def make_secrets(folder):
    """`up` writes them before it first calls Compose, and stops when that fails."""
    assert subprocess.run([folder / "up", "false"]).returncode == 1
    return (folder / ".env").read_text()


def test_there_is_no_default_password(folder):
    refused = config(folder)
    assert refused.returncode != 0 and b"run make up" in refused.stderr


def test_secrets_are_random_private_and_made_once(folder):
    first = make_secrets(folder)
    assert make_secrets(folder) == first
    assert (folder / ".env").stat().st_mode & 0o777 == 0o600
    assert len({line.partition("=")[2] for line in first.split() if len(line) > 48}) == 2


def test_only_the_server_is_published_and_only_the_worker_has_capabilities(folder):
    make_secrets(folder)
    project = json.loads(config(folder).stdout)
    services = project["services"]
    published = [(name, port["host_ip"]) for name, service in services.items() for port in service.get("ports", ())]
    assert published == [("server", "127.0.0.1")]
    assert [name for name, service in services.items() if service.get("cap_add")] == ["worker"]
    for service in services.values():
        assert service["read_only"] and service["cap_drop"] == ["ALL"] and not service.get("privileged")
    assert list(services["worker"]["environment"]) == ["REDIS_URL"]
    assert list(services["worker"]["networks"]) == ["queue"] and project["networks"]["queue"]["internal"]
