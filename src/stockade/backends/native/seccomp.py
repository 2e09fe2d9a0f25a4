"""Compiles the system call lists into filters, and reads what the filters report.

A jail is under two. The long allow-list is loaded once, in the template, and inherited for free; it lets through what
the template needs and every violation, because its ENOSYS would outrank a notification. The short list of tripwires is
loaded by each jail, and reports or refuses those calls.
"""

import errno
import fcntl
import functools
import socket
import struct
from typing import Any, NamedTuple

from stockade.backends import syscalls
from stockade.backends.native.inside import linux
from stockade.backends.protocol import OnExec
from stockade.model.errors import HostError
from stockade.model.result import SecurityEvent

try:
    import pyseccomp
except RuntimeError:
    raise HostError("libseccomp is missing. Install it: sudo apt-get install libseccomp2") from None

VANISHED = SecurityEvent("syscall", "unknown", "a forbidden call, withdrawn before it could be read")

_EXIT_CALL = "kill"  # as `linux.announce_exit` makes it
_TEMPLATE_ONLY = ("clone3", "capset", "seccomp")
_INT = 0xFFFF_FFFF  # the kernel ignores the upper half of an int argument, and so must a rule
_NOTIF_RECV, _NOTIF_SEND = 0xC050_2100, 0xC018_2101
_NOTIFICATION = struct.Struct("QIIiIQ6Q")
_X32_BIT = 0x4000_0000


class Notification(NamedTuple):
    id: int
    thread: int
    number: int
    arch: int
    arguments: list[int]

    @property
    def is_exit_notice(self) -> bool:
        return (self.arch, self.number) == _exit_call()

    @property
    def exit_code(self) -> int:
        return self.arguments[1] & 0xFF

    def event(self) -> SecurityEvent:
        if self.arch != pyseccomp.system_arch() or self.number & _X32_BIT:
            return SecurityEvent("syscall", "foreign_abi", f"system call {self.number & ~_X32_BIT} of another ABI")
        name = pyseccomp.resolve_syscall(self.arch, self.number).decode()
        if name.startswith("execve"):
            return SecurityEvent("policy", "no_exec", f"{name} of another program")
        if name == "socket":
            family = next((f.name for f in socket.AddressFamily if f == self.arguments[0]), self.arguments[0])
            return SecurityEvent("syscall", name, f"socket({family})")
        return SecurityEvent("syscall", name, "clone with a namespace flag" if name == "clone" else name)


@functools.cache
def allow_list() -> bytes:
    rules = pyseccomp.SyscallFilter(pyseccomp.ERRNO(errno.ENOSYS))
    rules.set_attr(pyseccomp.Attr.ACT_BADARCH, pyseccomp.ALLOW)  # on to the tripwires, which report it
    rules.set_attr(pyseccomp.Attr.CTL_OPTIMIZE, 2)
    for name in (*syscalls.ALLOWED, *syscalls.VIOLATIONS, *_TEMPLATE_ONLY):
        _add(rules, pyseccomp.ALLOW, name)
    return _export(rules)


@functools.cache
def tripwires(probed_sockets: tuple[str, ...], hide_affinity: bool, on_exec: OnExec, exec_key: int) -> bytes:
    """Where it is not allowed, an exec goes through only with a key, if there is one, as its unused fourth argument."""
    rules = pyseccomp.SyscallFilter(pyseccomp.ALLOW)
    rules.set_attr(pyseccomp.Attr.ACT_BADARCH, pyseccomp.NOTIFY)
    for name in syscalls.VIOLATIONS:
        _add(rules, pyseccomp.NOTIFY, name)
    _add(rules, pyseccomp.NOTIFY, _EXIT_CALL, pyseccomp.Arg(0, pyseccomp.MASKED_EQ, _INT, linux.EXIT_NOTICE_PID))
    for flag in syscalls.NAMESPACE_FLAGS:
        _add(rules, pyseccomp.NOTIFY, "clone", pyseccomp.Arg(0, pyseccomp.MASKED_EQ, flag, flag))
    _add_socket_rules(rules, {socket.AddressFamily[name] for name in probed_sockets})
    for name in _TEMPLATE_ONLY:
        _add(rules, pyseccomp.ERRNO(errno.ENOSYS), name)
    _add_refusals(rules)
    if hide_affinity:
        _add(rules, pyseccomp.ERRNO(errno.ENOSYS), "sched_getaffinity")
    if on_exec != "allow":
        answer = pyseccomp.NOTIFY if on_exec == "violation" else pyseccomp.ERRNO(errno.EACCES)
        _add(rules, answer, "execveat")
        _add(rules, answer, "execve", *([pyseccomp.Arg(3, pyseccomp.NE, exec_key)] if exec_key else []))
    return _export(rules)


def receive(listener: int) -> Notification | None:
    """The pending notification. None if its caller was interrupted first."""
    buffer = bytearray(_NOTIFICATION.size)
    try:
        fcntl.ioctl(listener, _NOTIF_RECV, buffer)
    except FileNotFoundError:
        return None
    cookie, thread, _, number, arch, _, *arguments = _NOTIFICATION.unpack(buffer)
    return Notification(cookie, thread, number, arch, arguments)


def refuse(listener: int, notification: Notification, number: int) -> None:
    """Fail the call with an errno. There is no way here to let one go on."""
    try:
        fcntl.ioctl(listener, _NOTIF_SEND, struct.pack("QqiI", notification.id, 0, -number, 0))
    except FileNotFoundError:
        return  # its caller has died


@functools.cache
def _exit_call() -> tuple[int, int]:
    return pyseccomp.system_arch(), pyseccomp.resolve_syscall(pyseccomp.Arch.NATIVE, _EXIT_CALL)


def _add_socket_rules(rules: Any, probed: set[socket.AddressFamily]) -> None:
    """libseccomp allows one comparison for each argument, so the families up to the last special one are listed."""
    last = max({socket.AF_UNIX, *probed})
    for family in range(socket.AF_UNIX + 1, last + 1):
        action = pyseccomp.ERRNO(errno.EAFNOSUPPORT) if family in probed else pyseccomp.NOTIFY
        _add(rules, action, "socket", pyseccomp.Arg(0, pyseccomp.EQ, family))
    _add(rules, pyseccomp.NOTIFY, "socket", pyseccomp.Arg(0, pyseccomp.GT, last))
    _add(rules, pyseccomp.ERRNO(errno.EOPNOTSUPP), "socketpair", pyseccomp.Arg(0, pyseccomp.NE, socket.AF_UNIX))


def _add_refusals(rules: Any) -> None:
    for call, number, equals, differs in syscalls.REFUSALS:
        conditions = [pyseccomp.Arg(index, pyseccomp.MASKED_EQ, _INT, value) for index, value in equals.items()]
        conditions += [pyseccomp.Arg(differs[0], pyseccomp.NE, differs[1])] if differs else []
        _add(rules, pyseccomp.ERRNO(number), call, *conditions)


def _add(rules: Any, action: int, name: str, *conditions: Any) -> None:
    """A call that this architecture or this libseccomp lacks gets no rule, and so ENOSYS."""
    if pyseccomp.resolve_syscall(pyseccomp.Arch.NATIVE, name) >= 0:
        rules.add_rule(action, name, *conditions)


def _export(rules: Any) -> bytes:
    with open(linux.memfd_create("filter"), "rb") as file:
        rules.export_bpf(file)
        file.seek(0)
        return file.read()
