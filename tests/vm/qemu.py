"""The QEMU process behind a guest."""

import socket
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tests.vm.host import find_tool
from tests.vm.kernel import Kernel

KERNEL_ARGUMENTS = (
    "console=ttyS0",
    "quiet",
    "panic=-1",
    "mitigations=off",
    # QEMU caches translated code by address, so with random addresses it translates each new process afresh.
    "norandmaps",
    # On a busy host the kernel would take the emulated timers for broken ones.
    "no_timer_check",
    "tsc=reliable",
)


@contextmanager
def running_qemu(kernel: Kernel, initramfs: Path, console: Path) -> Iterator[socket.socket]:
    """Start the machine, and yield the host's end of its virtio port."""
    host_end, guest_end = socket.socketpair()
    with host_end:
        with guest_end, console.open("wb") as log:
            process = subprocess.Popen(
                _command(kernel, initramfs, guest_end.fileno()),
                pass_fds=[guest_end.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        try:
            yield host_end
        finally:
            process.kill()
            process.wait()


def _command(kernel: Kernel, initramfs: Path, port_fd: int) -> list[str | Path]:
    return [
        # The machine stops even if the tests are killed outright.
        *(find_tool("setpriv"), "--pdeathsig", "KILL"),
        find_tool("qemu-system-x86_64"),
        # Nested KVM can hang although /dev/kvm exists; emulation works everywhere.
        # With one CPU, QEMU needs no barriers or atomic instructions, and two guests can run side by side.
        *("-accel", "tcg,thread=single", "-cpu", "qemu64", "-smp", "1", "-m", "3G"),
        *("-nodefaults", "-no-reboot", "-display", "none", "-nic", "none", "-serial", "stdio"),
        *("-kernel", kernel.image, "-initrd", initramfs, "-append", " ".join(KERNEL_ARGUMENTS)),
        *("-virtfs", "local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap"),
        *("-chardev", f"socket,id=port,fd={port_fd}"),
        *("-device", "virtio-serial-pci,max_ports=2", "-device", "virtserialport,chardev=port,nr=1"),
    ]
