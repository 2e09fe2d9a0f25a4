"""One small program for each layer, and the outcome that only the layer can cause.

Each program is bounded, so that it is harmless where its layer is missing.
"""

import os
from collections.abc import Callable
from typing import NamedTuple

from stockade.host import cgroups
from stockade.model.limits import KIB, MIB, Limits
from stockade.model.result import Result, Status

_NAMESPACES = {"PID": "pid", "mount": "mnt", "network": "net", "IPC": "ipc", "UTS": "uts", "user": "user"}

_STATUS = "status = dict(line.rstrip('\\n').split(':\\t', 1) for line in open('/proc/self/status') if ':\\t' in line)\n"
_WRITE_TO_ROOT = """
import errno, os
for folder in "/", "/usr/bin":
    try:
        os.open(folder, os.O_TMPFILE | os.O_WRONLY)
    except OSError as error:
        print(errno.errorcode[error.errno], bool(os.statvfs(folder).f_flag & os.ST_RDONLY))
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


def proofs(host_file: str) -> list[Proof]:
    """`host_file` is a file that exists on the host, and that no jail should see."""
    return [*(_namespace(*pair) for pair in _NAMESPACES.items()), *_confinement(host_file), *_resources()]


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


def _confinement(host_file: str) -> list[Proof]:
    return [
        Proof(
            "read-only root",
            "a write gets EROFS, and a file of the host is not there",
            _WRITE_TO_ROOT.format(host_file=host_file),
            _prints("EROFS True\nEROFS True\nFalse\n"),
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
            _STATUS + "print({int(status[key], 16) for key in status if key[:3] == 'Cap'}, status['NoNewPrivs'])",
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
            "a network socket ends the run, and is named",
            "import socket; socket.socket()",
            _ends(Status.SECURITY_VIOLATION, "socket(AF_INET)"),
        ),
    ]


def _resources() -> list[Proof]:
    has_swap = len(cgroups.read("/proc/swaps").splitlines()) > 1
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
            _SPIN.format(seconds=0.2),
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
