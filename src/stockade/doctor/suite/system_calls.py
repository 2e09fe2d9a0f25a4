"""A forbidden call ends the run and is named. Each is made with arguments that the kernel would refuse anyway."""

from stockade.backends import syscalls
from stockade.doctor.suite.case import case
from stockade.doctor.suite.differences import OWN_SIGSYS, UNKNOWN_CALLS, UNNAMED_CALLS, WASI_ONLY
from stockade.doctor.suite.subject import PROBES, Subject
from stockade.model.result import Result

# On x86-64 and on AArch64. The caller may be on a system that has no libseccomp to ask.
_TABLE = """
    ptrace:101:117 mount:165:40 umount2:166:39 pivot_root:155:41 unshare:272:97 setns:308:268 keyctl:250:219
    add_key:248:217 request_key:249:218 bpf:321:280 perf_event_open:298:241 userfaultfd:323:282 kexec_load:246:104
    kexec_file_load:320:294 reboot:169:142 init_module:175:105 finit_module:313:273 delete_module:176:106
    fsopen:430:430 fsconfig:431:431 fsmount:432:432 fspick:433:433 move_mount:429:429 open_tree:428:428
    mount_setattr:442:442 open_by_handle_at:304:265 clone:56:220 socket:41:198 prctl:157:167 kill:62:129
    clone3:435:435 io_uring_setup:425:425 seccomp:317:277 capset:126:91 inotify_init1:294:26 chroot:161:51
    syslog:103:116
"""
NUMBERS = {
    machine: {entry.split(":")[0]: int(entry.split(":")[column]) for entry in _TABLE.split()}
    for column, machine in enumerate(("x86_64", "aarch64"), 1)
}
CALL = """
import ctypes, os, threading, time
libc = ctypes.CDLL(None, use_errno=True)
def call(*arguments):
    return libc.syscall(*map(ctypes.c_long, arguments)), ctypes.get_errno()
"""

_BY_MAIN = "{}"
_BY_THREAD = "threading.Thread(target=lambda: {}).start(); time.sleep(20)"
_BY_CHILD = "time.sleep(20) if os.fork() else {}"
_ENOSYS, _EPERM, _SIGSYS = 38, 1, 31


def expect_violation(s: Subject, result: Result, name: str, detail: str = "") -> None:
    s.expect(result.status == "SECURITY_VIOLATION", "went on" not in result.stdout, len(result.security_events) == 1)
    event = result.security_events[0]
    s.expect(event.name == "unknown" if s.has(UNNAMED_CALLS) else event.name == name and detail in event.detail)


def _expect_forbidden(s: Subject, calls: list[tuple[str, tuple[int, ...]]], callers: tuple[str, ...]) -> None:
    """Each call is a name and its arguments. Where only the caller dies, one run can try them all."""
    numbered = [(NUMBERS[s.machine][name], *arguments) for name, arguments in calls]
    if s.has(UNNAMED_CALLS):
        code = f"""{CALL}
for arguments in {numbered}:
    if not os.fork(): os._exit(call(*arguments)[1])
    if (code := os.waitstatus_to_exitcode(os.wait()[1])) != -{_SIGSYS}: print(arguments[0], code)
"""
        unknown = f"{NUMBERS[s.machine]['mount_setattr']} {_ENOSYS}" if s.has(UNKNOWN_CALLS) else ""
        s.expect(s.output(code) in ("", unknown))
        return
    for (name, _), arguments in zip(calls, numbered, strict=True):
        for caller in callers:
            result = s.run(f"{CALL}{caller.format(f'call(*{arguments})')}\nprint('went on', flush=True)")
            expect_violation(s, result, name)
            s.expect(name in (result.reason or ""))


@case("seccomp violations", unless=[WASI_ONLY])
def a_forbidden_call_ends_the_run(s: Subject) -> None:
    expect_violation(s, s.run(f"{CALL}call({NUMBERS[s.machine]['ptrace']}, -1)\nprint('went on')"), "ptrace")


@case(unless=[WASI_ONLY])
def each_forbidden_call_is_stopped(s: Subject) -> None:
    # The filter is the same on the cold path, where each of these many runs would start an interpreter.
    callers = (_BY_MAIN, _BY_THREAD, _BY_CHILD) if s.box.settings.warm else (_BY_MAIN,)
    _expect_forbidden(s, [(name, (-1,) * 5) for name in syscalls.VIOLATIONS], callers)


@case(unless=[WASI_ONLY])
def clone_with_a_namespace_flag_is_forbidden(s: Subject) -> None:
    sighand_without_vm = 0x800  # invalid, so that nothing would be cloned
    _expect_forbidden(s, [("clone", (flag | sighand_without_vm,)) for flag in syscalls.NAMESPACE_FLAGS], (_BY_MAIN,))


@case(unless=[WASI_ONLY])
def making_a_network_socket_is_forbidden(s: Subject) -> None:
    # AF_INET, AF_PACKET, AF_ALG, AF_VSOCK, and AF_INET with bits that the kernel ignores.
    _expect_forbidden(s, [("socket", (family, 1, 0)) for family in (2, 17, 38, 40, 1 << 32 | 2)], (_BY_MAIN,))


@case(languages=PROBES, unless=[WASI_ONLY])
def a_forbidden_call_from_a_child_is_stopped_in_any_language(s: Subject) -> None:
    result = s.probe("shell", f"perl -e 'syscall({NUMBERS[s.machine]['ptrace']}, -1)'; echo went on $?")
    if s.has(UNNAMED_CALLS):
        s.expect(result.stdout == f"went on {128 + _SIGSYS}\n")
    else:
        expect_violation(s, result, "ptrace")


@case(unless=[WASI_ONLY])
def another_abi_is_a_violation(s: Subject) -> str | None:
    if s.machine != "x86_64":
        return "only x86 has others"
    x32_getpid = s.run(f"{CALL}print(*call(0x40000000 + 39))")
    if not (s.has(UNKNOWN_CALLS) and x32_getpid.stdout == f"-1 {_ENOSYS}\n"):
        expect_violation(s, x32_getpid, "foreign_abi")
    # Number 101 is ioperm there. gVisor takes it for the x86-64 call of that number, which is ptrace.
    i386_call = """import mmap
page = mmap.mmap(-1, 4096, prot=7)
page.write(bytes.fromhex("b865000000cd80c3"))
ctypes.CFUNCTYPE(None)(ctypes.addressof(ctypes.c_char.from_buffer(page)))()"""
    result = s.run(CALL + i386_call)
    if result.signal != "SIGSEGV":  # which is the answer of a kernel that has no such ABI
        expect_violation(s, result, "foreign_abi")
    return None


@case("seccomp allow-list", unless=[WASI_ONLY])
def an_unlisted_call_gets_enosys(s: Subject) -> None:
    names = ("clone3", "io_uring_setup", "seccomp", "capset", "inotify_init1", "chroot", "syslog")
    code = f"{CALL}print({{call(number, -1, -1, -1) for number in {[NUMBERS[s.machine][name] for name in names]}}})"
    s.expect(s.output(code) == f"{{(-1, {_ENOSYS})}}")


@case(unless=[WASI_ONLY])
def the_program_cannot_add_a_filter_that_hides_violations(s: Subject) -> None:
    s.expect(s.output(f"{CALL}print(*call({NUMBERS[s.machine]['prctl']}, 22, 2, 0))") == f"-1 {_EPERM}")


@case(unless=[WASI_ONLY])
def a_child_cannot_announce_the_exit_code_of_the_run(s: Subject) -> None:
    notice = f"call({NUMBERS[s.machine]['kill']}, 0x73746F63, 0)"
    result = s.run(f"{CALL}if not os.fork():\n    {notice}\n    os._exit(0)\nos.wait()\nos._exit(9)")
    s.expect((result.status, result.exit_code) == ("RUNTIME_ERROR", 9))


@case(unless=[OWN_SIGSYS, WASI_ONLY])
def dying_of_sigsys_by_choice_is_no_violation(s: Subject) -> None:
    result = s.run("import os, signal\nos.kill(os.getpid(), signal.SIGSYS)")
    s.expect((result.status, result.signal) == ("RUNTIME_ERROR", "SIGSYS"))
