"""The AppArmor profile, the systemd unit and the hardening list, on a kernel and an init that have all three."""

import json
import re
import sys

import pytest

from tests.vm.host import CHECKOUT
from tests.vm.scripts import PATIENT, outcomes, python, stockade_run

CONFINED = "export STOCKADE_APPARMOR_PROFILE=stockade-jail\n"
LOAD = "apparmor_parser --replace deploy/apparmor/stockade-jail"
# With no docker command in reach, which is slow to emulate.
HARDENING = f"PATH={sys.prefix}/bin stockade doctor --host --json || true"

ORDINARY = """
import multiprocessing, os, socket, subprocess, threading
for folder in ("/workspace", "/tmp", "/dev/shm"):
    os.mkdir(f"{folder}/a")
    open(f"{folder}/a/b", "w").close()
    os.link(f"{folder}/a/b", f"{folder}/c")
with multiprocessing.Pool(1) as pool, socket.socket(socket.AF_UNIX) as listener:
    listener.bind("/tmp/socket")
    assert pool.map(abs, [-1]) == [1]
subprocess.run("cat /proc/self/attr/current >/dev/stdout; echo >/dev/null", shell=True, check=True)
try:
    open("/proc/self/timerslack_ns", "w")
except PermissionError:
    print("denied")
"""
ASK = python("""
import json, sys, time, urllib.request
def run(code):
    request = json.dumps({"language": "python", "code": code}).encode()
    return json.load(urllib.request.urlopen("http://127.0.0.1:8080/api/v1/execute", request))["status"]
for _ in range(1500):
    try:
        urllib.request.urlopen("http://127.0.0.1:8080/readyz")
        break
    except OSError:
        time.sleep(1)
print(run("b'x' * (200 << 20)"), run("pass"))
""")


@pytest.mark.parametrize(
    "action",
    [
        "exec 3<>/dev/udp/127.0.0.1/9",
        "mkdir -p /tmp/point && mount -t tmpfs none /tmp/point",
        "touch /tmp/owned && chown tester /tmp/owned",
        "echo >/etc/written",
    ],
    ids=["network", "mount", "capability", "write"],
)
def test_the_profile_alone_stops_root(systemd_guest, action):
    systemd_guest.check(f"{LOAD}; aa-exec -p stockade-jail -- touch /tmp/scratch")
    assert systemd_guest.run(f"aa-exec -p stockade-jail -- bash -c '{action}'").exit_code != 0
    systemd_guest.check(action)


@pytest.mark.parametrize("user", ["root", "tester"])
def test_a_run_is_under_the_profile_and_ordinary_work_goes_on(systemd_guest, user):
    systemd_guest.check(LOAD)
    label, denied = systemd_guest.check(CONFINED + stockade_run(ORDINARY), user).splitlines()
    assert "stockade-jail" in label and label.endswith("(enforce)") and denied == "denied"


def test_nothing_runs_under_a_profile_that_only_complains(systemd_guest):
    systemd_guest.check(f"{LOAD} --complain --skip-cache")
    refusal = systemd_guest.run(CONFINED + stockade_run("print(45)"))
    assert (refusal.exit_code, refusal.stdout) == (125, "") and "not loaded and enforcing" in refusal.stderr


def test_the_unit_serves_outlives_a_run_that_is_out_of_memory_and_stops_cleanly(systemd_guest):
    systemd_guest.check(f"""
        useradd --system stockade
        ln -s {sys.prefix} /opt/stockade
        cp deploy/systemd/stockade@.service /etc/systemd/system/
        echo '{PATIENT.removeprefix("export ")}' >/etc/stockade.env
        echo STOCKADE_TOOLCHAINS_NODE=/too/slow/to/emulate >>/etc/stockade.env
        if [[ "{sys.prefix} {sys.base_prefix}" =~ (^| )/(root|home)/ ]]; then
            sed -i s/ProtectHome=yes/ProtectHome=read-only/ /etc/systemd/system/stockade@.service
        fi
        if [[ "{CHECKOUT}" =~ ^(/var)?/tmp/ ]]; then
            sed -i '/^PrivateTmp/a BindReadOnlyPaths={CHECKOUT}' /etc/systemd/system/stockade@.service
        fi
        systemctl daemon-reload
        systemctl start stockade@serve
    """)
    assert systemd_guest.check(ASK) == "MEMORY_LIMIT_EXCEEDED SUCCESS\n"
    state = "systemctl show stockade@serve --value -p NRestarts -p Result"
    assert sorted(systemd_guest.check(f"systemctl stop stockade@serve; {state}").split()) == ["0", "success"]


def test_the_workers_capabilities_make_a_jail_in_a_container_with_a_read_only_cgroup(systemd_guest):
    compose, pod = (
        re.search(r"add: \[(.*)]", (CHECKOUT / "deploy" / name).read_text())[1]
        for name in ("compose.yaml", "kubernetes/worker.yaml")
    )
    assert compose == pod
    capabilities = ",".join(f"+{name.lower()}" for name in compose.split(", "))
    container = f"""
        umount /sys/fs/cgroup && mount -t cgroup2 none /sys/fs/cgroup && mount -o remount,bind,ro /sys/fs/cgroup
        mount -t tmpfs none /run
        exec setpriv --no-new-privs --bounding-set=-all,{capabilities} deploy/docker/start-worker run --timeout 60s -
    """
    scope = "systemd-run --quiet --scope -p Delegate=yes unshare --cgroup --mount"
    assert systemd_guest.check(f"{scope} sh -ec '{container}' <<<'print(45)'") == "45\n"


def test_a_cpu_that_is_too_old_for_wasmtime_is_named(systemd_guest):
    refusal = systemd_guest.run(stockade_run("(module)", "--language wasm"))
    assert refusal.exit_code == 125 and "needs SSE4.1" in refusal.stderr


def test_the_hardening_list_follows_the_host_and_its_advice_leaves_the_jail_working(systemd_guest):
    systemd_guest.check("sysctl kernel.unprivileged_userns_clone=1 kernel.yama.ptrace_scope=0")
    report = systemd_guest.check(HARDENING)
    watched = ("user namespaces", "ptrace", "security module", "swap", "data disk")
    assert [outcomes(report)[name] for name in watched] == ["failed", "failed", "ok", "ok", "failed"]
    assert outcomes(systemd_guest.check(HARDENING, "tester"))["user namespaces"] == "absent"
    for check in json.loads(report)["checks"]:
        systemd_guest.check(check["detail"].partition("Run: sudo ")[2])
    after = outcomes(systemd_guest.check(f"export STOCKADE_DATA_DIR=/run/data\n{HARDENING}"))
    assert {after[name] for name in watched} == {"ok"}
    assert systemd_guest.check(stockade_run("print(45)")) == "45\n"
