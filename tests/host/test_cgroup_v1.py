"""An ordinary user on cgroup v1, in cgroups below the test's own. The guest's tests cover v2."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import stockade
from stockade.host import cgroups
from tests.serving import STOCKADE

UID = 61_234
HOG = b"data = b'x' * (200 << 20)"

pytestmark = pytest.mark.skipif(os.geteuid() != 0 or cgroups.V2 in cgroups.places(), reason="needs root on cgroup v1")


@pytest.fixture
def delegated():
    places = cgroups.places()
    folders = {name: Path(places[name].folder, f"test-user-{os.getpid()}") for name in cgroups.V1_CONTROLLERS}
    for folder in set(folders.values()):
        folder.mkdir()
        os.chown(folder, UID, UID)
    yield folders
    for folder in set(folders.values()):
        folder.rmdir()  # fails if anything was left in it


def opening_the_way():
    """Commands that, in a private mount namespace, show our Python and source although a closed home holds them."""
    needed = {Path(path).resolve() for path in (sys.base_prefix, sys.prefix, Path(stockade.__file__).parent)}
    closed = {parent for path in needed for parent in path.parents if not parent.stat().st_mode & 0o001}
    for fd, path in enumerate(sorted(needed), 3):
        yield f"exec {fd}<{shlex.quote(str(path))}"
    for folder in ("/tmp", *sorted(closed)):
        yield f"mount -t tmpfs tmpfs {shlex.quote(str(folder))}"
    for fd, path in enumerate(sorted(needed), 3):
        yield f"mount --no-canonicalize --bind --mkdir /proc/self/fd/{fd} {shlex.quote(str(path))}"


def as_user(folders, *words, stdin=b""):
    joining = [f"echo $$ >{folder}/cgroup.procs" for folder in folders.values()]
    script = "\n".join([*opening_the_way(), *joining, f'exec setpriv --reuid {UID} --regid {UID} --clear-groups "$@"'])
    command = ["unshare", "--mount", "bash", "-ec", script, "-", *STOCKADE, *words]
    env = {"PATH": "/usr/bin:/bin", "HOME": "/tmp/home"}
    return subprocess.run(command, input=stdin, capture_output=True, env=env, cwd="/", timeout=200)


def test_a_user_with_cgroups_has_every_layer(delegated):
    done = as_user(delegated, "doctor", "--language", "python", "--language", "bash")
    assert done.returncode == 0, done


def test_a_user_without_cgroups_runs_nothing_and_gets_the_remedy():
    done = as_user({}, "run", "-", stdin=b"print(45)")
    assert (done.returncode, done.stdout) == (125, b"")
    assert f"Run: sudo {Path(sys.executable).with_name('stockade')} doctor --fix".encode() in done.stderr


@pytest.mark.parametrize(
    ("outer", "own", "status"),
    [("96M", "512M", "INTERNAL_ERROR"), ("150M", "140M", "INTERNAL_ERROR"), ("512M", "96M", "MEMORY_LIMIT_EXCEEDED")],
)
def test_the_limit_that_caused_a_kill_decides_whose_fault_it_is(delegated, outer, own, status):
    (delegated["memory"] / "memory.limit_in_bytes").write_text(outer)
    (delegated["memory"] / "memory.swappiness").write_text("0")
    done = as_user(delegated, "run", "--json", "--memory", own, "-", stdin=HOG)
    assert json.loads(done.stdout)["status"] == status
