"""Under systemd, the supervisor gets a delegated scope of its own."""

import pytest

from tests.vm.scripts import LIBRARY_45, PATIENT, RUN_45, fix_command, full_suite, python

SCOPE_LIMITS = python("""
import glob, os, stockade
before = open("/proc/self/cgroup").read()
print(stockade.run("print(45)").stdout)
assert open("/proc/self/cgroup").read() == before, "the library moved its caller"
[supervisor] = open(f"/proc/self/task/{os.getpid()}/children").read().split()
scope = "/sys/fs/cgroup" + os.path.dirname(open(f"/proc/{supervisor}/cgroup").read().split(":")[2])
assert scope not in "/sys/fs/cgroup" + before and glob.glob(f"{scope}/stockade-jails-*")
for file in "memory.max", "cpu.max", "pids.max":
    print(open(f"{scope}/{file}").read())
""")


@pytest.mark.parametrize("user", ["root", "tester"])
def test_run_works_in_a_login_shell(systemd_guest, user):
    assert systemd_guest.run(f"XDG_RUNTIME_DIR=/run/user/1 {RUN_45}", user) == (0, "45\n", "")


def test_the_containment_suite_passes_in_a_login_shell(systemd_guest):
    full_suite(systemd_guest, "bash")


@pytest.mark.parametrize(("user", "manager"), [("root", "--system"), ("tester", "--user")])
def test_the_librarys_scope_has_the_callers_limits(systemd_guest, user, manager):
    limited = f"systemd-run {manager} --quiet --scope -p MemoryMax=1G -p CPUQuota=150% -p TasksMax=300"
    output = systemd_guest.check(f"{PATIENT}{limited} {SCOPE_LIMITS}", user)
    assert output.split() == ["45", str(2**30), "150000", "100000", "300"]


def test_a_service_with_delegate_needs_no_user_manager(systemd_guest):
    service = "systemd-run --quiet --wait --pipe --setenv=HOME=/tmp/home -p User=daemon -p Delegate=yes"
    assert systemd_guest.check(f"{service} {RUN_45}") == "45\n"


def test_the_printed_command_delegates_cpu_and_ends_nothing_of_the_users(systemd_guest):
    """As on Ubuntu 22.04, whose user managers get no cpu controller."""
    systemd_guest.check("""
        sed -i 's/^Delegate=.*/Delegate=pids memory/' /lib/systemd/system/user@.service
        systemctl stop user@0 "user@$(id -u tester)"
        systemctl daemon-reload
        systemctl start "user@$(id -u tester)"
    """)
    refusal = systemd_guest.run(RUN_45, "tester")
    assert refusal.exit_code == 125
    assert "systemd does not delegate the cpu controller" in refusal.stderr
    script = f"""
        systemd-run --user --unit=bystander sleep 600
        {fix_command(refusal.stderr)} >&2
        systemctl --user is-active bystander
        {LIBRARY_45}
    """
    assert systemd_guest.check(PATIENT + script, "tester") == "active\n45\n"


def test_the_printed_command_starts_a_user_manager_where_none_runs(systemd_guest):
    """As after `su`, or in a cron job."""
    systemd_guest.check("useradd --create-home nologin; echo 'nologin ALL=NOPASSWD: ALL' >/etc/sudoers.d/nologin")
    become = "setpriv --reuid nologin --regid nologin --init-groups env HOME=/home/nologin"
    refusal = systemd_guest.run(f"{become} {RUN_45}")
    assert "user manager, or its bus, is not running" in refusal.stderr
    assert "Every layer holds" in systemd_guest.check(f"{become} {fix_command(refusal.stderr)}")
    assert systemd_guest.check("loginctl show-user nologin --property Linger") == "Linger=yes\n"
