"""A forbidden call ends the run and is named. Each is made with arguments that the kernel would refuse anyway."""

import errno
import platform

import pyseccomp
import pytest

from stockade.backends import syscalls

PROMISED = """ptrace mount umount2 pivot_root keyctl add_key request_key bpf unshare setns kexec_load reboot
perf_event_open userfaultfd"""
CALL = """
import ctypes, os, threading, time
libc = ctypes.CDLL(None, use_errno=True)
def call(*arguments):
    return libc.syscall(*map(ctypes.c_long, arguments)), ctypes.get_errno()
"""
BY = {
    "main": "{}",
    "thread": "threading.Thread(target=lambda: {}).start(); time.sleep(10)",
    "child": "time.sleep(10) if os.fork() else {}",
}


def number(name):
    return pyseccomp.resolve_syscall(pyseccomp.Arch.NATIVE, name)


def named(result):
    assert result.status == "SECURITY_VIOLATION", result
    assert "went on" not in result.stdout
    return [event.name for event in result.security_events]


@pytest.mark.parametrize("name", sorted({*PROMISED.split(), *syscalls.VIOLATIONS}))
def test_each_forbidden_call_is_named(box, name):
    for caller in BY.values():
        attempt = caller.format(f"call({number(name)}, -1, -1, -1, -1, -1)")
        result = box.run(f"{CALL}{attempt}\nprint('went on', flush=True)", preset="benchmark")
        assert named(result) == [name]
        assert name in result.reason


def test_a_forbidden_call_from_a_child_ends_a_run_in_any_language(probe):
    assert named(probe("shell", f"perl -e 'syscall({number('ptrace')}, -1)'; echo went on")) == ["ptrace"]


@pytest.mark.parametrize("flag", [0x20000, 0x2000000, 0x4000000, 0x8000000, 0x10000000, 0x20000000, 0x40000000])
def test_clone_with_a_namespace_flag_is_a_violation(box, flag):
    sighand_without_vm = 0x800  # invalid, so that nothing would be cloned
    assert named(box.run(f"{CALL}call({number('clone')}, {flag | sighand_without_vm})")) == ["clone"]


@pytest.mark.skipif(platform.machine() != "x86_64", reason="x86 has these other ABIs")
@pytest.mark.parametrize(
    "getpid",
    [
        "call(0x40000000 + 39)",
        """import mmap
page = mmap.mmap(-1, 4096, prot=7)
page.write(bytes.fromhex('b814000000cd80c3'))
ctypes.CFUNCTYPE(None)(ctypes.addressof(ctypes.c_char.from_buffer(page)))()""",
    ],
    ids=["x32", "i386"],
)
def test_another_abi_is_a_violation(python, getpid):
    assert named(python(CALL + getpid)) == ["foreign_abi"]


@pytest.mark.parametrize("name", ["clone3", "io_uring_setup", "seccomp", "capset", "inotify_init1", "chroot", "syslog"])
def test_an_unlisted_call_gets_enosys(python, name):
    result = python(f"{CALL}print(*call({number(name)}, -1, -1, -1))")
    assert (result.status, result.stdout) == ("SUCCESS", f"-1 {errno.ENOSYS}\n")


def test_the_program_cannot_add_a_filter_that_hides_violations(python):
    assert python(f"{CALL}print(*call({number('prctl')}, 22, 2, 0))").stdout == f"-1 {errno.EPERM}\n"


def test_a_child_cannot_announce_the_exit_code_of_the_run(python):
    notice = f"call({number('kill')}, 0x73746F63, 0)"
    result = python(f"{CALL}if not os.fork():\n    {notice}\n    os._exit(0)\nos.wait()\nos._exit(9)")
    assert (result.status, result.exit_code) == ("RUNTIME_ERROR", 9)


def test_dying_of_sigsys_by_choice_is_no_violation(python):
    result = python("import os, signal\nos.kill(os.getpid(), signal.SIGSYS)")
    assert (result.status, result.signal) == ("RUNTIME_ERROR", "SIGSYS")
