"""The two filters of a container, both made from `syscalls`. Neither needs libseccomp on this side.

The profile is Docker's to load, and binds the agent too. The guard is loaded by the agent's fork. It holds what a
profile cannot say: exceptions to a call that is allowed, and what only the agent may do.
"""

import struct
from typing import Any

from stockade.backends import syscalls
from stockade.backends.protocol import OnExec
from stockade.backends.syscalls import Refusal

ARCHITECTURES = {"x86_64": "SCMP_ARCH_X86_64", "aarch64": "SCMP_ARCH_AARCH64"}

# These are Linux's numbers, whatever system the supervisor is on.
_FAMILIES = {
    "AF_UNIX": 1,
    "AF_INET": 2,
    "AF_INET6": 10,
    "AF_NETLINK": 16,
    "AF_ALG": 38,
    "AF_VSOCK": 40,
}
_EPERM, _EACCES, _ENOSYS, _EOPNOTSUPP, _EAFNOSUPPORT, _ENETUNREACH = 1, 13, 38, 95, 97, 101
_NUMBERS = {  # on x86-64 and on AArch64
    "execve": (59, 221),
    "execveat": (322, 281),
    "fcntl": (72, 25),
    "kill": (62, 129),
    "pidfd_open": (434, 434),
    "prctl": (157, 167),
    "prlimit64": (302, 261),
    "rt_sigqueueinfo": (129, 138),
    "rt_tgsigqueueinfo": (297, 240),
    "sched_getaffinity": (204, 123),
    "sched_setaffinity": (203, 122),
    "seccomp": (317, 277),
    "setpriority": (141, 140),
    "setrlimit": (160, 164),
    "tgkill": (234, 131),
    "tkill": (200, 130),
}
_AIMED_BY_PID = ("kill", "tkill", "tgkill", "rt_sigqueueinfo", "rt_tgsigqueueinfo", "pidfd_open", "sched_setaffinity")
_F_SETSIG, _SIGKILL, _SIGSTOP, _PRIO_USER = 10, 9, 19, 2
_SPARE_THE_AGENT = (
    *(Refusal(call, _EPERM, {0: 1}) for call in _AIMED_BY_PID),
    *(Refusal("fcntl", _EPERM, {1: _F_SETSIG, 2: number}) for number in (_SIGKILL, _SIGSTOP)),
    Refusal("setpriority", _EPERM, {1: 1}),
    Refusal("setpriority", _EPERM, {0: _PRIO_USER}),
    Refusal("seccomp", _ENOSYS),
)

_GVISOR_NAMES = ("pselect", "fstatat")  # what some of its versions call pselect6 and newfstatat

_LOAD, _JUMP_IF_EQUAL, _RETURN = 0x20, 0x15, 0x06
_ALLOW, _ERRNO, _KILL_PROCESS = 0x7FFF_0000, 0x0005_0000, 0x8000_0000
_FIRST_ARGUMENT = 16


def profile(machine: str, probed_sockets: tuple[str, ...], gvisor: bool, soft_network: bool) -> dict[str, Any]:
    allow, refuse = "SCMP_ACT_ALLOW", "SCMP_ACT_ERRNO"
    kill = "SCMP_ACT_KILL" if gvisor else "SCMP_ACT_KILL_PROCESS"  # gVisor can kill only the thread
    unix, probed = _FAMILIES["AF_UNIX"], {_FAMILIES[name] for name in probed_sockets}
    last = max({unix, *probed})
    network = {"action": refuse, "errnoRet": _ENETUNREACH} if soft_network else {}
    plain = [name for name in (*syscalls.ALLOWED, "seccomp") if name not in ("clone", "socket", "socketpair")]
    plain += _GVISOR_NAMES if gvisor else ()
    rules = [
        {"names": plain, "action": allow},
        {"names": syscalls.VIOLATIONS, "action": kill},
        _rule("clone", allow, "MASKED_EQ", sum(syscalls.NAMESPACE_FLAGS), valueTwo=0),
        *(_rule("clone", kill, "MASKED_EQ", flag, valueTwo=flag) for flag in syscalls.NAMESPACE_FLAGS),
        _rule("socket", allow, "EQ", unix),
        *(_rule("socket", refuse, "EQ", family) | {"errnoRet": _EAFNOSUPPORT} for family in sorted(probed)),
        *(_rule("socket", kill, "EQ", family) | network for family in range(unix + 1, last) if family not in probed),
        _rule("socket", kill, "GT", last) | network,
        _rule("socketpair", allow, "EQ", unix),
        _rule("socketpair", refuse, "NE", unix) | {"errnoRet": _EOPNOTSUPP},
    ]
    # With no tracer, and there can be none, this answers ENOSYS. gVisor makes every SCMP_ACT_ERRNO an EPERM, and the C
    # library then cannot start a thread.
    return {"defaultAction": "SCMP_ACT_TRACE", "architectures": [ARCHITECTURES[machine]], "syscalls": rules}


def guard(machine: str, hide_affinity: bool, on_exec: OnExec, exec_key: int) -> bytes:
    """Classic BPF. It need not look at the ABI, because the profile kills any but the native one."""
    rules = [(refusal, _ERRNO | refusal.errno) for refusal in (*syscalls.REFUSALS, *_SPARE_THE_AGENT)]
    if hide_affinity:
        rules.append((Refusal("sched_getaffinity", _ENOSYS), _ERRNO | _ENOSYS))
    if on_exec != "allow":
        answer = _KILL_PROCESS if on_exec == "violation" else _ERRNO | _EACCES
        without_key = Refusal("execve", _EACCES, differs=(3, exec_key) if exec_key else None)
        rules += [(Refusal("execveat", _EACCES), answer), (without_key, answer)]
    column = list(ARCHITECTURES).index(machine)
    code = [step for refusal, answer in rules for step in _compile(_NUMBERS[refusal.call][column], refusal, answer)]
    return b"".join(struct.pack("<HBBI", *step) for step in [*code, (_RETURN, 0, 0, _ALLOW)])


def _rule(call: str, action: str, comparison: str, value: int, **more: int) -> dict[str, Any]:
    condition = {"index": 0, "op": f"SCMP_CMP_{comparison}", "value": value, **more}
    return {"names": [call], "action": action, "args": [condition]}


def _compile(number: int, refusal: Refusal, answer: int) -> list[tuple[int, int, int, int]]:
    """Built from its end, so that each test knows how far away the next rule is."""
    code = [(_RETURN, 0, 0, answer)]
    if refusal.differs:
        index, value = refusal.differs
        offset = _FIRST_ARGUMENT + 8 * index
        low = [(_LOAD, 0, 0, offset), (_JUMP_IF_EQUAL, 0, 2, value & 0xFFFF_FFFF)]
        code = [*low, (_LOAD, 0, 0, offset + 4), (_JUMP_IF_EQUAL, 1, 0, value >> 32), *code]
    for offset, value in [*((_FIRST_ARGUMENT + 8 * i, value) for i, value in refusal.equals.items()), (0, number)]:
        code = [(_LOAD, 0, 0, offset), (_JUMP_IF_EQUAL, 0, len(code), value), *code]
    return code
