"""The kernel and C library calls that Python lacks, named as their manual pages name them.

A Python that was built to run on old systems, as conda's is, also lacks the calls for pidfds and memfds, and its
`os.closerange` tries every number in turn.
"""

from __future__ import annotations

import ctypes
import os
import struct
from ctypes import c_char_p, c_int, c_long, c_size_t, c_ulong, c_void_p

CLONE_VM = 0x100
CLONE_FS = 0x200
CLONE_FILES = 0x400
CLONE_PIDFD = 0x1000
CLONE_PARENT = 0x8000
CLONE_NEWTIME = 0x80
CLONE_NEWNS = 0x0002_0000
CLONE_CHILD_CLEARTID = 0x0020_0000
CLONE_CHILD_SETTID = 0x0100_0000
CLONE_NEWCGROUP = 0x0200_0000
CLONE_NEWUTS = 0x0400_0000
CLONE_NEWIPC = 0x0800_0000
CLONE_NEWUSER = 0x1000_0000
CLONE_NEWPID = 0x2000_0000
CLONE_NEWNET = 0x4000_0000
CLONE_INTO_CGROUP = 0x2_0000_0000

MS_RDONLY = 0x1
MS_NOSUID = 0x2
MS_NODEV = 0x4
MS_NOEXEC = 0x8
MS_REMOUNT = 0x20
MS_BIND = 0x1000
MS_REC = 0x4000
MS_PRIVATE = 0x4_0000
MNT_DETACH = 2
MOUNT_ATTR_RDONLY = 1
MOUNT_ATTR_NOSUID = 2
MOUNT_ATTR_NODEV = 4

PR_SET_DUMPABLE = 4
PR_CAPBSET_DROP = 24
PR_SET_SECUREBITS = 28
PR_SET_NO_NEW_PRIVS = 38
PR_GET_TID_ADDRESS = 40
PR_CAP_AMBIENT = 47
PR_CAP_AMBIENT_RAISE = 2
SECBIT_NO_SETUID_FIXUP = 4

P_PIDFD = 3

RLIMIT_STACK = 3
RLIMIT_CORE = 4

SECCOMP_FILTER_FLAG_NEW_LISTENER = 8

# No process has so high a number, so a `kill` of it is free to carry an exit code. Even Node can make that call.
EXIT_NOTICE_PID = 0x73746F63

_AT_FDCWD = -100
_AT_RECURSIVE = 0x8000
_MFD_CLOEXEC = 1
_SYS_PIDFD_SEND_SIGNAL, _SYS_PIDFD_OPEN, _SYS_CLONE3, _SYS_CLOSE_RANGE, _SYS_MOUNT_SETATTR = 424, 434, 435, 436, 442
_SYS_EXECVE, _SYS_MEMFD_CREATE = {"x86_64": (59, 319), "aarch64": (221, 279)}[os.uname().machine]
_SYS_PIVOT_ROOT, _SYS_KEYCTL, _SYS_SECCOMP, _SYS_SET_ROBUST_LIST, _SYS_GET_ROBUST_LIST = {
    "x86_64": (155, 250, 317, 273, 274),
    "aarch64": (41, 219, 277, 99, 100),
}[os.uname().machine]

# PyDLL keeps the interpreter lock across a call, as a fork must.
_libc = ctypes.PyDLL(None, use_errno=True)
_libc.unshare.argtypes = [c_int]
_libc.setns.argtypes = [c_int, c_int]
_libc.mount.argtypes = [c_char_p, c_char_p, c_char_p, c_ulong, c_char_p]
_libc.umount2.argtypes = [c_char_p, c_int]
_libc.sethostname.argtypes = [c_char_p, c_size_t]
_libc.prctl.argtypes = [c_int, c_ulong, c_ulong, c_ulong, c_ulong]
_libc.capset.argtypes = [c_char_p, c_char_p]
_libc.setrlimit.argtypes = [c_int, c_char_p]
_libc.clone.argtypes = [c_void_p, c_void_p, c_int, c_void_p, c_void_p]
_libc.sigprocmask.argtypes = [c_int, c_char_p, c_void_p]
_libc.fopen.argtypes = [c_char_p, c_char_p]
_libc.fopen.restype = c_void_p
_libc.fmemopen.argtypes = [c_char_p, c_size_t, c_char_p]
_libc.fmemopen.restype = c_void_p
_libc.fflush.argtypes = [c_void_p]
_libc.kill.argtypes = [c_int, c_int]
_libc.syscall.argtypes = [c_long] * 7
_libc.syscall.restype = c_long
_thread_attributes = ctypes.create_string_buffer(128)
_PAUSE = ctypes.cast(_libc.pause, c_void_p)

_python = ctypes.PyDLL(None)
_before_fork = _python.PyOS_BeforeFork
_after_fork_in_parent = _python.PyOS_AfterFork_Parent
_after_fork_in_child = _python.PyOS_AfterFork_Child

# These are called with no Python frame beneath them, so they have no wrappers.
PyRun_SimpleFileExFlags = _python.PyRun_SimpleFileExFlags
PyRun_SimpleFileExFlags.argtypes = [c_void_p, c_char_p, c_int, c_void_p]
Py_LeaveRecursiveCall = _python.Py_LeaveRecursiveCall
_python.PyThreadState_Get.restype = c_void_p
MAIN_THREAD_STATE = c_void_p(_python.PyThreadState_Get())
PyThreadState_EnterTracing = _python.PyThreadState_EnterTracing
PyThreadState_LeaveTracing = _python.PyThreadState_LeaveTracing


def _checked(result: int, call: str) -> int:
    if result < 0:
        number = ctypes.get_errno()
        raise OSError(number, f"{call}: {os.strerror(number)}")
    return result


def _syscall(call: str, number: int, *arguments: int | bytes) -> int:
    words = [_address(word) if isinstance(word, bytes) else word for word in arguments]
    return _checked(_libc.syscall(number, *words, *[0] * (6 - len(words))), call)


def _address(data: bytes) -> int:
    return c_void_p.from_buffer(c_char_p(data)).value or 0


def pidfd_open(pid: int) -> int:
    return _checked(_libc.syscall(_SYS_PIDFD_OPEN, pid, 0, 0, 0, 0, 0), "pidfd_open")


def pidfd_send_signal(pidfd: int, signal: int) -> None:
    _checked(_libc.syscall(_SYS_PIDFD_SEND_SIGNAL, pidfd, signal, 0, 0, 0, 0), "pidfd_send_signal")


def close_range(first: int, last: int) -> None:
    _checked(_libc.syscall(_SYS_CLOSE_RANGE, first, last, 0, 0, 0, 0), "close_range")


def memfd_create(name: str) -> int:
    return _syscall("memfd_create", _SYS_MEMFD_CREATE, name.encode(), _MFD_CLOEXEC)


def unshare(flags: int) -> None:
    _checked(_libc.unshare(flags), "unshare")


def setns(fd: int, kind: int) -> None:
    _checked(_libc.setns(fd, kind), "setns")


def mount(source: str, target: str, kind: str = "", flags: int = 0, options: str = "") -> None:
    result = _libc.mount(os.fsencode(source), os.fsencode(target), kind.encode(), flags, options.encode())
    _checked(result, f"mount {kind or 'bind'} on {target}")


def mount_setattr(path: str, attributes: int) -> None:
    """Set attributes on a mount and on every mount below it."""
    change = struct.pack("4Q", attributes, 0, 0, 0)
    _syscall("mount_setattr", _SYS_MOUNT_SETATTR, _AT_FDCWD, os.fsencode(path), _AT_RECURSIVE, change, len(change))


def umount2(target: str, flags: int) -> None:
    _checked(_libc.umount2(os.fsencode(target), flags), "umount2")


def pivot_root(new_root: str, put_old: str) -> None:
    _syscall("pivot_root", _SYS_PIVOT_ROOT, os.fsencode(new_root), os.fsencode(put_old))


def sethostname(name: str) -> None:
    _checked(_libc.sethostname(name.encode(), len(name)), "sethostname")


def prctl(option: int, first: int = 0, second: int = 0) -> None:
    _checked(_libc.prctl(option, first, second, 0, 0), "prctl")


def prctl_each(option: int, values: range) -> None:
    """The same for many values, in a loop that stays in C."""
    count = len(values)
    _checked(min(map(_libc.prctl, [option] * count, values, *[[0] * count] * 3)), "prctl")


def capset(mask: int) -> None:
    """Set the effective, permitted and inheritable capabilities."""
    version_3, low, high = 0x20080522, mask & 0xFFFF_FFFF, mask >> 32
    _checked(_libc.capset(struct.pack("Ii", version_3, 0), struct.pack("6I", *[low] * 3, *[high] * 3)), "capset")


def setrlimit(resource: int, soft: int, hard: int) -> None:
    _checked(_libc.setrlimit(resource, struct.pack("qq", soft, hard)), f"setrlimit {resource} to {soft}")


def set_default_thread_stack(size: int) -> None:
    """The C library takes this from the stack limit, but only once, as a program starts."""
    _libc.pthread_attr_init(_thread_attributes)
    _libc.pthread_attr_setstacksize(_thread_attributes, c_size_t(size))
    _libc.pthread_setattr_default_np(_thread_attributes)


def execve(argv: list[str], env: dict[str, str], key: int) -> None:
    """`key` goes in a register that the kernel ignores and a seccomp filter can see."""
    lists = argv, [f"{name}={value}" for name, value in env.items()]
    arrays = [(c_char_p * (len(words) + 1))(*map(str.encode, words)) for words in lists]
    _syscall(f"exec {argv[0]}", _SYS_EXECVE, argv[0].encode(), *map(ctypes.addressof, arrays), key)


def join_new_session_keyring() -> None:
    _syscall("keyctl", _SYS_KEYCTL, 1, 0)


def seccomp(program: bytes, flags: int = 0) -> int:
    """Load a compiled filter. Returns the listener, if the flags ask for one."""
    return _syscall("seccomp", _SYS_SECCOMP, 1, flags, struct.pack("HP", len(program) // 8, _address(program)))


def block_signals(blocked: bool) -> None:
    set_mask = 2
    _checked(_libc.sigprocmask(set_mask, (b"\xff" if blocked else b"\0") * 128, None), "sigprocmask")


def fopen(path: bytes) -> int:
    stream: int | None = _libc.fopen(path, b"rbe")
    return _checked(stream or -1, "fopen")


def fmemopen(data: bytes) -> int:
    stream: int | None = _libc.fmemopen(data, len(data), b"rb")
    return _checked(stream or -1, "fmemopen")


def keep_for_ever(thing: object) -> None:
    _python.Py_IncRef(ctypes.py_object(thing))


def type_modified(kind: type) -> None:
    _python.PyType_Modified(ctypes.py_object(kind))


def raise_at_exit(signal: int) -> None:
    """Have the C library raise a signal once the interpreter has shut down."""
    _libc["__cxa_atexit"](_libc["raise"], c_void_p(signal), None)


def announce_exit(code: int) -> None:
    """Offer the supervisor an exit code. If it accepts, this process is killed and the call never returns."""
    _libc.fflush(None)
    # A signal would withdraw the notice, and the supervisor takes a withdrawn one for a violation.
    block_signals(True)
    _libc.kill(EXIT_NOTICE_PID, code)
    block_signals(False)


class Cloner:
    """Starts processes whose parent is our own parent, so that the supervisor sees their exits first hand."""

    def __init__(self) -> None:
        # A raw clone bypasses the C library, which keeps the thread's id and its robust futex list at these places.
        tid_address, self._robust_head, self._robust_size = c_ulong(), c_long(), c_long()
        prctl(PR_GET_TID_ADDRESS, ctypes.addressof(tid_address))
        self._tid_address = tid_address.value
        places = ctypes.addressof(self._robust_head), ctypes.addressof(self._robust_size)
        _syscall("get_robust_list", _SYS_GET_ROBUST_LIST, 0, *places)
        self._pidfd = c_int()
        self._stacks: dict[int, ctypes.Array[ctypes.c_char]] = {}

    def fork(self, cgroup_fd: int | None = None) -> int:
        """Like `os.fork`, straight into a v2 cgroup if one is given."""
        flags = CLONE_PARENT | CLONE_CHILD_SETTID | CLONE_CHILD_CLEARTID | (CLONE_INTO_CGROUP if cgroup_fd else 0)
        arguments = struct.pack("11Q", flags, 0, self._tid_address, 0, 0, 0, 0, 0, 0, 0, cgroup_fd or 0)
        address = _address(arguments)
        _before_fork()
        pid: int = _libc.syscall(_SYS_CLONE3, address, len(arguments), 0, 0, 0, 0)
        if pid == 0:
            _libc.syscall(_SYS_SET_ROBUST_LIST, self._robust_head, self._robust_size, 0, 0, 0, 0)
            _after_fork_in_child()
            return 0
        _after_fork_in_parent()
        return _checked(pid, "clone3")

    def sleeper(self, seat: int) -> int:
        """Start a process that only calls `pause`, and return its pidfd. No two live ones may share a seat.

        It borrows our memory and descriptors, so nothing is copied to make it.
        """
        if seat not in self._stacks:
            self._stacks[seat] = ctypes.create_string_buffer(4096)
        top = (ctypes.addressof(self._stacks[seat]) + 4096) & ~15
        flags = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_PARENT | CLONE_PIDFD
        _checked(_libc.clone(_PAUSE, top, flags, None, ctypes.addressof(self._pidfd)), "clone")
        return self._pidfd.value
