"""tests/vm changes the kernel's switches, and sees the list follow."""

import json
import os
import subprocess

import pytest

from stockade.doctor.hardening import docker_checks
from tests.serving import STOCKADE

INFO = {"LiveRestoreEnabled": False, "LoggingDriver": "json-file", "SecurityOptions": None, "DockerRootDir": "/"}


def failed(info, file):
    return {check.name for check in docker_checks(INFO | info, str(file)) if check.outcome == "failed"}


def test_the_list_is_checked_and_the_exit_code_follows_it(tmp_path):
    env = os.environ | {"DOCKER_HOST": f"unix://{tmp_path}/none", "STOCKADE_DATA_DIR": "/dev/shm/not/made/yet"}
    done = subprocess.run([*STOCKADE, "doctor", "--host", "--json"], env=env, capture_output=True)
    outcomes = {check["name"]: check["outcome"] for check in json.loads(done.stdout)["checks"]}
    assert list(outcomes) == ["user namespaces", "ptrace", "security module", "swap", "data disk", "docker"]
    assert (outcomes["docker"], outcomes["data disk"]) == ("absent", "ok")
    assert done.returncode == ("failed" in outcomes.values())


def test_a_daemon_as_it_is_installed_fails(tmp_path):
    assert failed({}, tmp_path / "none") >= {"no-new-privileges", "live-restore", "log rotation"}


@pytest.mark.parametrize(
    ("info", "configured"),
    [
        ({"SecurityOptions": ["name=no-new-privileges"], "LoggingDriver": "local"}, {}),
        ({}, {"no-new-privileges": True, "log-opts": {"max-size": "10m"}}),
    ],
)
def test_a_hardened_daemon_passes(tmp_path, info, configured):
    (tmp_path / "daemon.json").write_text(json.dumps(configured))
    assert not failed(info | {"LiveRestoreEnabled": True, "DockerRootDir": "/dev/shm"}, tmp_path / "daemon.json")


def test_a_broken_daemon_file_is_named(tmp_path):
    (tmp_path / "daemon.json").write_text("{")
    [check] = docker_checks(INFO, str(tmp_path / "daemon.json"))
    assert check.outcome == "failed" and "daemon.json is not JSON" in check.detail
