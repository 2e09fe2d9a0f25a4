"""What a container promises where it differs from the native jail."""

import json
import os

import stockade
from stockade.backends import syscalls
from stockade.doctor.suite.system_calls import CALL, NUMBERS
from stockade.model.limits import MIB
from tests.docker.daemon import docker
from tests.waiting import wait_until

PATIENT = {"wall_time_ms": 60_000, "cpu_cores": 1}


def run(box, code, **limits):
    return box.run(code, limits={**PATIENT, **limits})


def running():
    return set(docker("ps", "--quiet", "--filter=label=stockade.jail").stdout.split())


def test_the_daemon_records_every_hardening_option(pytestconfig):
    before = running()
    with stockade.Sandbox(waiting_jails=1) as box:
        assert run(box, "pass").backend == "docker"
        found = wait_until(lambda: json.loads(docker("inspect", "-", *running() - before, check=False).stdout or "[]"))[
            0
        ]
    host = found["HostConfig"]
    assert (found["Config"]["User"], host["Runtime"]) == ("65534:65534", pytestconfig.option.runtime)
    assert (host["NetworkMode"], host["ReadonlyRootfs"], host["CapDrop"]) == ("none", True, ["ALL"])
    assert (host["LogConfig"]["Type"], host["Binds"], found["Mounts"]) == ("none", None, [])
    assert 128 * MIB < host["Memory"] == host["MemorySwap"] <= 192 * MIB
    assert (host["CpuQuota"], host["PidsLimit"] > 32) == (host["CpuPeriod"], True)
    assert {"noexec", "nosuid", f"size={16 * MIB}"} <= set(host["Tmpfs"]["/tmp"].split(","))
    assert host["SecurityOpt"][0] == "no-new-privileges"
    assert syscalls.VIOLATIONS in [rule["names"] for rule in json.loads(host["SecurityOpt"][1][8:])["syscalls"]]
    assert not running() - before


def test_an_orphans_forbidden_call_ends_the_run(box):
    orphan = f"time.sleep(0.1) if os.getppid() != 1 else call({NUMBERS[os.uname().machine]['ptrace']}, -1)"
    code = f"{CALL}if os.fork(): time.sleep(50)\nelif not os.fork():\n    for _ in range(300): {orphan}"
    assert run(box, code).status == "SECURITY_VIOLATION"


def test_the_strict_policy_allows_no_second_program(box):
    code = '#include <unistd.h>\nint main(void) { execl("/bin/true", "true", (char *)0); return 3; }'
    assert box.run(code, "c", policy="strict", limits=PATIENT).status == "SECURITY_VIOLATION"
    assert box.run(code, "c", limits=PATIENT).ok


def test_the_program_cannot_report_its_own_ending(box):
    """gVisor lets it open the agent's output, but it has no token."""
    code = """
import struct, sys, time
with open('/proc/1/fd/1', 'wb', 0) as link: link.write(struct.pack('!16sBIi?', bytes(16), 36, 5, 0, False))
time.sleep(30)
"""
    result = run(box, code)
    assert result.status == "SECURITY_VIOLATION" or "PermissionError" in result.stderr


def test_no_signal_stops_the_agent(box):
    code = """
import fcntl, os, signal
for target in 1, -1:
    for number in range(1, 32):
        try: os.kill(target, number)
        except OSError: pass
for number in signal.SIGKILL, signal.SIGSTOP:
    try: fcntl.fcntl(0, fcntl.F_SETSIG, number)
    except PermissionError: print('refused')
"""
    result = run(box, code)
    assert (result.status, result.stdout) == ("SUCCESS", "refused\n" * 2)


def test_cpu_time_counts_children_that_nobody_waits_for(box):
    code = """
import os, signal, time
signal.signal(signal.SIGCHLD, signal.SIG_IGN)
for _ in range(300):
    if not os.fork():
        while time.process_time() < 0.1: pass
        os._exit(0)
    try: os.wait()
    except ChildProcessError: pass
"""
    assert "CPU time" in run(box, code, cpu_time_ms=600).reason


def test_cpu_time_is_never_more_than_the_share_allows(box):
    code = "import time\nstart = time.monotonic()\nwhile time.monotonic() - start < 1: pass"
    result = run(box, code + "\nprint(time.monotonic() - start)", cpu_cores=0.4)
    assert 0 < result.cpu_time_user_ms + result.cpu_time_system_ms < 400 * float(result.stdout) + 300


def test_the_least_limits_leave_room_for_the_agent(box):
    least = {"memory_bytes": 4 * MIB, "pids": 1, "open_files": 8, "disk_bytes": 4096}
    result = box.run("echo hi", "bash", limits={**PATIENT, **least})
    assert (result.status, result.stdout) == ("SUCCESS", "hi\n")


def test_sigkill_is_not_taken_for_a_lack_of_memory(box):
    assert run(box, "import os\nos.kill(os.getpid(), 9)").status == "RUNTIME_ERROR"


def test_a_container_that_was_started_ahead_serves_one_run():
    code = (
        "import json, os\nprint(os.path.exists('/tmp/mark'), hasattr(json, 'mark'))\njson.mark = open('/tmp/mark', 'w')"
    )
    with stockade.Sandbox(waiting_jails=2) as box:
        assert {run(box, code).stdout for _ in range(4)} == {"False False\n"}


def test_a_program_is_given_live_input(box):
    reading, writing = os.pipe()
    os.write(writing, b"line\n")
    with open(reading, "rb") as stdin, open(writing, "wb"):
        assert box.run("print(input())", stdin=stdin, limits=PATIENT).stdout == "line\n"


def test_tests_can_call_a_solution_in_a_container_that_preloaded_nothing(box):
    assert box.reward("def f(x): return 2 * x", {"test_list": ["assert f(2) == 4"]}, time_limit=20) == 1
