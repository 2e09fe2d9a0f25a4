"""A cgroup v2 guest that sees the host's files, and runs scripts as root or as the ordinary user `tester`.

Its writes go to memory and vanish with it. It caches what it reads, so edit the host's files before it boots.
"""

import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, Literal, NamedTuple

from tests.vm.host import CHECKOUT, require_x86_64
from tests.vm.initramfs import build_initramfs
from tests.vm.kernel import fetch_kernel
from tests.vm.qemu import running_qemu

Mode = Literal["plain", "systemd"]
User = Literal["root", "tester"]

# Bounds for a hang. On a busy host an emulated guest gets a small part of a core.
HANG_S = 1800
BOOT_TIMEOUT_S = 600
REPLY_GRACE_S = 60
TIMEOUT_EXIT_CODE = 128 + signal.SIGKILL


class Outcome(NamedTuple):
    exit_code: int
    stdout: str
    stderr: str


class GuestLost(Exception):
    """The guest has stopped, or no longer answers."""


class Guest:
    def __init__(self, port: socket.socket, replies: BinaryIO, console: Path) -> None:
        self._port = port
        self._replies = replies
        self._console = console
        self._in_step = False
        self._read_line(BOOT_TIMEOUT_S)
        self._in_step = True

    def run(self, script: str, user: User = "root", timeout: float = HANG_S, cgroup: str = "") -> Outcome:
        """Run a Bash script in the checkout, with the virtual environment on PATH.

        Under systemd each run is a login session. In plain mode it starts in `cgroup`, a folder that is made if need
        be. After `timeout` seconds its process group is killed and TimeoutError is raised.
        """
        if not self._in_step:
            raise self._lost("never finished an earlier run")
        self._in_step = False
        body = script.encode()
        started = time.monotonic()
        self._port.sendall(f"{user} {timeout} {len(body)} {cgroup}\n".encode() + body)
        exit_code, *sizes = map(int, self._read_line(timeout + REPLY_GRACE_S).split())
        stdout, stderr = (self._replies.read(size).decode(errors="replace") for size in sizes)
        self._in_step = True
        if exit_code == TIMEOUT_EXIT_CODE and time.monotonic() - started >= timeout:
            raise TimeoutError(f"the script was killed after {timeout} s:\n{stdout}{stderr}")
        return Outcome(exit_code, stdout, stderr)

    def check(self, script: str, user: User = "root", timeout: float = HANG_S, cgroup: str = "") -> str:
        """Run a script in which every command must succeed, and return its output."""
        exit_code, stdout, stderr = self.run(f"set -eo pipefail\n{script}", user, timeout, cgroup)
        if exit_code != 0:
            raise AssertionError(f"the script exited with {exit_code}:\n{stdout}{stderr}")
        return stdout

    def delegate_cgroup(self) -> str:
        """In plain mode, give tester a new, empty subtree with cpu, memory and pids, and return its folder.

        The kernel lets tester move processes only within the subtree, so start runs in it or below it.
        """
        return self.check("""
            subtree=$(mktemp -d /sys/fs/cgroup/tester-XXXXXX)
            chmod 755 "$subtree"
            chown tester: "$subtree" "$subtree"/cgroup.{procs,subtree_control,threads}
            echo "$subtree"
        """).strip()

    def _read_line(self, timeout_s: float) -> bytes:
        self._port.settimeout(timeout_s)
        try:
            line = self._replies.readline()
        except OSError as error:
            raise self._lost(f"did not answer within {timeout_s} s ({error})") from error
        if not line:
            raise self._lost("has stopped")
        return line

    def _lost(self, reason: str) -> GuestLost:
        return GuestLost(f"the guest {reason}; its console ends:\n{self._console.read_text(errors='replace')[-4000:]}")


@contextmanager
def boot(mode: Mode) -> Iterator[Guest]:
    """Boot a fresh guest, whose init is a shell (plain) or systemd, and stop it on the way out."""
    require_x86_64()
    kernel = fetch_kernel()
    subprocess.run([sys.executable, CHECKOUT / "scripts/compile_bytecode.py"], check=True)
    with tempfile.TemporaryDirectory(prefix="stockade-guest-") as name:
        folder = Path(name)
        console = folder / "console.log"
        with (
            running_qemu(kernel, build_initramfs(kernel, mode, folder), console) as port,
            port.makefile("rb") as replies,
        ):
            yield Guest(port, replies, console)
