"""One small program for each layer, and the outcome that only the layer can cause.

Each program is bounded, so that it is harmless where its layer is missing.
"""

import os
import sys
from collections.abc import Callable
from typing import NamedTuple

from stockade.host import cgroups
from stockade.model.limits import KIB, MIB, Limits
from stockade.model.result import Result, Status

_NAMESPACES = {"PID": "pid", "mount": "mnt", "network": "net", "IPC": "ipc", "UTS": "uts", "user": "user"}

_PRIVILEGES = """
import ctypes
sets = {int(line.split()[1], 16) for line in open("/proc/self/status") if line.startswith("Cap")}
print(sets, ctypes.CDLL(None).prctl(39, *[ctypes.c_long(0)] * 4))
"""
_ROUTES = """
print([line for line in open("/proc/net/route") if line.split()[0] not in ("Iface", "lo")])
"""
_REACH_AGENT = """
import os, resource
for attempt in (
    lambda: os.kill(1, 19),
    lambda: open("/proc/1/mem", "rb"),
    lambda: resource.prlimit(1, resource.RLIMIT_CPU, (0, 0)),
    lambda: os.setpriority(os.PRIO_PROCESS, 1, 19),
):
    try:
        attempt()
    except OSError:
        print("refused")
"""
_WRITE_TO_ROOT = """
import os
mounts = {{line.split()[4]: line.split()[5].split(",") for line in open("/proc/self/mountinfo")}}
for folder in "/", "/usr/bin":
    try:
        os.open(folder, os.O_TMPFILE | os.O_WRONLY)
    except OSError:
        print("ro" in mounts[max((point for point in mounts if folder.startswith(point)), key=len)])
print(os.path.exists({host_file!r}))
"""
_FILL_DISK = """
import errno
try:
    with open("/workspace/fill", "wb") as file:
        file.write(bytes(2 << 20))
except OSError as error:
    print(errno.errorcode[error.errno])
"""
_UNLISTED_CALL = """
import ctypes, errno
print(ctypes.CDLL(None, use_errno=True).inotify_init1(0), errno.errorcode.get(ctypes.get_errno()))
"""
_SPIN = """
import time
wall, cpu = time.monotonic(), time.process_time()
while time.process_time() - cpu < {seconds}:
    pass
print(time.monotonic() - wall)
"""
# gVisor's CPU clock runs on while the host holds it back, so here the work is the time between the pauses.
_WORK = """
import time
start = last = time.monotonic()
worked = 0
while worked < 0.2:
    step = time.monotonic() - last
    last += step
    worked += step if step < 0.0002 else 0
print(last - start)
"""
_FORK = """
import os, time
for count in range(1, 17):
    try:
        if os.fork() == 0:
            time.sleep(20)
            os._exit(0)
    except BlockingIOError:
        break
print(count)
"""


class Proof(NamedTuple):
    layer: str
    claim: str
    code: str
    holds: Callable[[Result], bool]
    limits: Limits = Limits()


def proofs(host_file: str, in_container: bool = False) -> list[Proof]:
    """`host_file` is a file that exists on the host, and that no jail should see."""
    apart = _container() if in_container else [_namespace(*pair) for pair in _NAMESPACES.items()]
    return [*apart, *_confinement(host_file, in_container), *_resources(in_container)]


def _prints(expected: str) -> Callable[[Result], bool]:
    return lambda result: result.ok and result.stdout == expected


def _ends(status: Status, because: str = "") -> Callable[[Result], bool]:
    return lambda result: result.status is status and because in (result.reason or "")


def _namespace(name: str, kind: str) -> Proof:
    link = f"/proc/self/ns/{kind}"
    return Proof(
        f"{name} namespace",
        "it is not the host's",
        f"import os; print(os.readlink({link!r}))",
        lambda result: result.stdout.startswith(f"{kind}:") and result.stdout.strip() != os.readlink(link),
    )


def _container() -> list[Proof]:
    """The daemon may be on another host, so its namespaces are known by what they show."""
    return [
        Proof(
            "PID namespace",
            "only the agent and the program are in sight",
            "import os; print(sum(name.isdigit() for name in os.listdir('/proc')))",
            _prints("2\n"),
        ),
        Proof("network namespace", "no route leads out", _ROUTES, _prints("[]\n")),
        Proof("agent", "it cannot be signalled, read or limited", _REACH_AGENT, _prints("refused\n" * 4)),
    ]


def _confinement(host_file: str, in_container: bool) -> list[Proof]:
    return [
        Proof(
            "read-only root",
            "it is mounted so, a write is refused, and a file of the host is not there",
            _WRITE_TO_ROOT.format(host_file=host_file),
            _prints("True\nTrue\nFalse\n"),
        ),
        Proof("tmpfs size", "2 MiB do not fit in 1 MiB", _FILL_DISK, _prints("ENOSPC\n"), Limits(disk_bytes=MIB)),
        Proof(
            "UID",
            "every UID and GID is 65534",
            "import os; print({*os.getresuid(), *os.getresgid()})",
            _prints("{65534}\n"),
        ),
        Proof(
            "capabilities",
            "every set is empty, and no_new_privs is on",
            _PRIVILEGES,
            _prints("{0} 1\n"),
        ),
        Proof(
            "descriptors",
            "only the three streams are open",
            "import os; print([fd for fd in range(1024) if os.path.lexists(f'/proc/self/fd/{fd}')])",
            _prints("[0, 1, 2]\n"),
        ),
        Proof("seccomp allow-list", "an unlisted call gets ENOSYS", _UNLISTED_CALL, _prints("-1 ENOSYS\n")),
        Proof(
            "seccomp violations",
            "a network socket ends the run" + ("" if in_container else ", and is named"),
            "import socket; socket.socket()",
            _ends(Status.SECURITY_VIOLATION, "" if in_container else "socket(AF_INET)"),
        ),
    ]


def _resources(in_container: bool) -> list[Proof]:
    has_swap = sys.platform != "linux" or len(cgroups.read("/proc/swaps").splitlines()) > 1
    return [
        Proof(
            "memory",
            "a program that takes 96 MiB of 32 MiB is killed",
            "data = b'x' * (96 << 20)",
            _ends(Status.MEMORY_LIMIT_EXCEEDED),
            Limits(memory_bytes=32 * MIB),
        ),
        Proof(
            "swap",
            "idle pages past the limit are not swapped out" + ("" if has_swap else " (this host has no swap)"),
            "data = [b'x' * (1 << 20) for _ in range(40)]",
            _ends(Status.MEMORY_LIMIT_EXCEEDED),
            Limits(memory_bytes=32 * MIB),
        ),
        Proof(
            "CPU",
            "0.2 s of work takes over 0.5 s on a quarter of a core",
            _WORK if in_container else _SPIN.format(seconds=0.2),
            lambda result: result.ok and float(result.stdout) > 0.5,
            Limits(cpu_cores=0.25),
        ),
        Proof("pids", "the ninth process of 8 is refused", _FORK, _prints("8\n"), Limits(pids=8)),
        Proof(
            "wall watchdog",
            "a sleeper is stopped",
            "import time; time.sleep(10)",
            lambda result: _ends(Status.TIMEOUT, "wall")(result) and result.signal == "SIGKILL",
            Limits(wall_time_ms=200, cpu_time_ms=10_000),
        ),
        Proof(
            "CPU watchdog",
            "a spinner is stopped",
            _SPIN.format(seconds=3),
            lambda result: _ends(Status.TIMEOUT, "CPU")(result) and result.signal == "SIGKILL",
            Limits(cpu_time_ms=100),
        ),
        Proof(
            "output cap",
            "a flood is cut short and stopped",
            "import time; print('x' * (1 << 20), flush=True); time.sleep(10)",
            lambda result: _ends(Status.OUTPUT_LIMIT_EXCEEDED)(result) and len(result.stdout_bytes) == KIB,
            Limits(output_bytes=KIB),
        ),
    ]
