"""The systemd guest behaves as a machine that someone has logged in to."""

import re

import pytest

PRINT_OWN_CGROUP = "cut -d: -f3 /proc/self/cgroup"


def test_systemd_is_init_and_no_unit_has_failed(systemd_guest):
    assert systemd_guest.check("cat /proc/1/comm") == "systemd\n"
    assert systemd_guest.check("systemctl list-units --failed --no-legend") == ""


def test_the_guest_does_not_pass_for_a_container(systemd_guest):
    assert systemd_guest.run("systemd-detect-virt --container").stdout == "none\n"


@pytest.mark.parametrize("user", ["root", "tester"])
def test_a_run_is_a_login_session(systemd_guest, user):
    cgroup = systemd_guest.check(PRINT_OWN_CGROUP, user=user)
    assert re.fullmatch(r"/user\.slice/user-\d+\.slice/session-\w+\.scope\n", cgroup)


def test_tester_cannot_write_the_cgroup_of_the_session(systemd_guest):
    outcome = systemd_guest.run(f"mkdir /sys/fs/cgroup$({PRINT_OWN_CGROUP})/mine", user="tester")
    assert "Permission denied" in outcome.stderr


@pytest.mark.parametrize(("user", "manager"), [("root", "--system"), ("tester", "--user")])
def test_a_scope_is_delegated_with_cpu_memory_and_pids(systemd_guest, user, manager):
    inside = f"cd /sys/fs/cgroup$({PRINT_OWN_CGROUP}) && mkdir mine && cat cgroup.controllers"
    controllers = systemd_guest.check(f"systemd-run {manager} --scope -p Delegate=yes sh -c '{inside}'", user=user)
    assert {"cpu", "memory", "pids"} <= set(controllers.split())
