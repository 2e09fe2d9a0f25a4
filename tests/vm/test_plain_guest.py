"""The plain guest is the machine that the other tests take it for."""

import sys
import uuid
from pathlib import Path

import pytest

from tests.vm.host import CHECKOUT


def test_a_run_returns_its_exit_code_and_both_outputs(plain_guest):
    assert plain_guest.run("echo héllo; echo oops >/dev/stderr; exit 3", user="tester") == (3, "héllo\n", "oops\n")


def test_long_scripts_and_outputs_arrive_whole(plain_guest):
    text = "0123456789" * 30_000
    assert plain_guest.check(f"echo -n {text}") == text


def test_a_slow_script_times_out_and_the_guest_carries_on(plain_guest):
    with pytest.raises(TimeoutError, match="begun"):
        plain_guest.run("echo begun; sleep 600", timeout=2)
    assert plain_guest.check("echo alive") == "alive\n"


def test_a_background_process_does_not_hold_up_the_reply(plain_guest):
    pid = plain_guest.check("tail -f /dev/null & echo $!")
    plain_guest.check(f"kill {pid}")


def test_cgroup_v2_offers_cpu_memory_and_pids(plain_guest):
    assert plain_guest.check("stat -f -c %T /sys/fs/cgroup") == "cgroup2fs\n"
    assert plain_guest.check("cat /sys/fs/cgroup/cgroup.subtree_control") == "cpu memory pids\n"


def test_loopback_is_the_only_interface(plain_guest):
    assert plain_guest.check("ls /sys/class/net") == "lo\n"


def test_tester_uses_the_checkout_and_its_environment(plain_guest):
    script = "id -un; pwd; python -c 'import msgspec, sys; print(sys.prefix)'; node -p '6 * 7'"
    assert plain_guest.check(script, user="tester").splitlines() == ["tester", str(CHECKOUT), sys.prefix, "42"]


def test_tester_makes_a_user_namespace_and_mounts_in_it(plain_guest):
    script = "unshare --map-root-user --mount --pid --fork --mount-proc sh -c 'echo $(id -u) $$'"
    assert plain_guest.check(script, user="tester") == "0 1\n"


def test_tester_limits_memory_in_a_delegated_subtree(plain_guest):
    subtree = plain_guest.delegate_cgroup()
    script = f"""
        cd {subtree}
        echo '+cpu +memory +pids' >cgroup.subtree_control
        mkdir small
        echo 8M >small/memory.max
        (echo $BASHPID >small/cgroup.procs; exec dd if=/dev/zero of=/dev/null bs=64M count=1) || true
        grep -w oom_kill small/memory.events
    """
    assert plain_guest.check(script, user="tester", cgroup=f"{subtree}/caller") == "oom_kill 1\n"


def test_tester_makes_no_cgroup_elsewhere(plain_guest):
    assert "Permission denied" in plain_guest.run("mkdir /sys/fs/cgroup/mine", user="tester").stderr


def test_an_apparmor_profile_is_loaded_and_enforced(plain_guest):
    plain_guest.check("""
        cp /bin/cat /usr/local/bin/confined-cat
        echo 'profile confined /usr/local/bin/confined-cat { file, deny /etc/passwd r, }' >/etc/apparmor.d/confined
        apparmor_parser --replace /etc/apparmor.d/confined
        confined-cat /etc/group
    """)
    assert "Permission denied" in plain_guest.run("confined-cat /etc/passwd").stderr


def test_writes_and_changed_modes_stay_in_the_guest(plain_guest):
    new_files = [folder / f"guest-{uuid.uuid4()}" for folder in (Path("/etc"), Path("/usr/local"), CHECKOUT)]
    existing = Path(__file__)
    before = existing.read_bytes(), existing.stat().st_mode
    for path in new_files:
        assert plain_guest.check(f"echo new >'{path}'; cat '{path}'") == "new\n"
    plain_guest.check(f"echo '# changed' >>'{existing}'; chmod 777 '{existing}'")
    assert not any(path.exists() for path in new_files)
    assert (existing.read_bytes(), existing.stat().st_mode) == before
