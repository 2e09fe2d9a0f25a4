"""The containment suite on cgroup v2, in each way that Stockade can come by a cgroup."""

import re

import pytest

from tests.vm.scripts import PATIENT

# Compilers and the JVM are too slow under emulation.
INTERPRETED = "not (c- or cpp- or go- or java- or r- or rust-)"
# One language on each path. The filter and the other runtimes do not depend on who made the jail.
LAYERS = "python-warm or bash-cold"


def run_suite(guest, selection, user="root", cgroup="", env=""):
    command = f"CI=true CONTAINMENT_SLOWNESS=4 {env} pytest tests/containment -q --tb=short -k '{selection}'"
    report = guest.check(PATIENT + command, user, timeout=1500, cgroup=cgroup)
    assert int(re.search(r"(\d+) passed", report)[1]) > 50, report


pytestmark = pytest.mark.timeout(1800)


def test_as_root(plain_guest):
    run_suite(plain_guest, INTERPRETED)


def test_as_a_user_with_a_delegated_subtree(plain_guest):
    subtree = plain_guest.delegate_cgroup()
    run_suite(plain_guest, LAYERS, "tester", f"{subtree}/shell", f"STOCKADE_CGROUP={subtree}")


def test_as_a_user_logged_in_under_systemd(systemd_guest):
    run_suite(systemd_guest, LAYERS, "tester")
