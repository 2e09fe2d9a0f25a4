"""The template: a single-threaded process that forks one jail for each plan. It never sees a payload."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import _socket
import gc
import marshal
import os
import sys
import time

from . import linux, lockdown, messages
from .plans import JailPlan, TemplatePlan

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn

    from .interpreter import Interpreter


def resume(link_fd: int, plan_fd: int) -> NoReturn:
    """Go on from the launcher, in the jail's own Python."""
    from .interpreter import Interpreter

    plan = TemplatePlan(**marshal.loads(os.pread(plan_fd, messages.MAX_BYTES, 0)))
    os.close(plan_fd)
    os.close(int(os.path.basename(sys.path.pop(0))))
    try:
        linux.set_default_thread_stack(8 * 2**20)
        interpreter = Interpreter(plan.preload, plan.heavy)
        require_one_thread()
    except Exception as error:
        if plan.heavy:
            os.write(link_fd, messages.UNSUITABLE + repr(error).encode())
        messages.report_failure(link_fd, error)
        os._exit(1)
    serve(_socket.socket(fileno=link_fd), plan, interpreter)


def require_one_thread() -> None:
    """A fork would have none of the threads that an import has started. Those that are ending get a moment."""
    for _ in range(100):
        if len(os.listdir("/proc/self/task")) == 1:
            return
        time.sleep(0.005)
    raise RuntimeError("a preloaded module has started a thread")


def serve(link: _socket.socket, plan: TemplatePlan, interpreter: Interpreter | None = None) -> NoReturn:
    try:
        cloner = linux.Cloner()
        own_pid_namespace = os.open("/proc/self/ns/pid", os.O_RDONLY)
        harden(plan)
    except Exception as error:
        messages.report_failure(link.fileno(), error)
        os._exit(1)
    gc.collect()
    gc.freeze()
    link.send(b"%d" % (interpreter.own_bytes if interpreter else 0))
    networks: dict[int, int] = {}
    while True:
        packed, fds = messages.receive(link, 8192)
        if not packed:
            os._exit(0)
        jail = JailPlan(**marshal.loads(packed))
        try:
            if jail.seat not in networks:
                networks[jail.seat] = new_network_namespace()
            init_pidfd, in_jail = fork_init_and_program(cloner, jail, fds[-1], own_pid_namespace)
        except Exception as error:
            messages.report_failure(fds[0], error)
            os._exit(1)
        if in_jail:
            link.detach()
            be_jail(jail, fds, init_pidfd, networks[jail.seat], plan.last_capability, interpreter)
        for fd in (init_pidfd, *fds):
            os.close(fd)


def harden(plan: TemplatePlan) -> None:
    """Set what every init and every jail inherits."""
    # An init has no handlers, so that nothing in its jail can signal it, and it reaps orphans by ignoring them.
    _signal.signal(_signal.SIGINT, _signal.SIG_DFL)
    _signal.signal(_signal.SIGCHLD, _signal.SIG_IGN)
    linux.prctl(linux.PR_SET_DUMPABLE, 0)
    linux.prctl(linux.PR_SET_SECUREBITS, linux.SECBIT_NO_SETUID_FIXUP)
    linux.prctl(linux.PR_SET_NO_NEW_PRIVS, 1)
    linux.setrlimit(linux.RLIMIT_CORE, plan.core_bytes, plan.core_bytes)
    linux.seccomp(plan.allow_list)


def new_network_namespace() -> int:
    """It has only a loopback device, which is down."""
    linux.unshare(linux.CLONE_NEWNET)
    return os.open("/proc/self/ns/net", os.O_RDONLY)


def fork_init_and_program(cloner: linux.Cloner, jail: JailPlan, cgroup_fd: int, own_namespace: int) -> tuple[int, bool]:
    """PID 1 ignores default signals, so it is a sleeper and the program is PID 2."""
    linux.unshare(linux.CLONE_NEWPID)
    init_pidfd = cloner.sleeper(jail.seat)
    if cloner.fork(cgroup_fd if jail.cgroup_v2 else None) == 0:
        return init_pidfd, True
    linux.setns(own_namespace, linux.CLONE_NEWPID)
    return init_pidfd, False


def be_jail(
    plan: JailPlan, fds: list[int], init_pidfd: int, network_fd: int, last_capability: int, python: Interpreter | None
) -> NoReturn:
    control_fd, streams, cgroup_fds = fds[0], fds[1 : 1 + plan.streams], fds[1 + plan.streams :]
    try:
        listener = lockdown.lock_down(plan, cgroup_fds, network_fd, last_capability)
        _signal.signal(_signal.SIGCHLD, _signal.SIG_DFL)
        if python:
            linux.set_default_thread_stack(plan.stack_bytes)
            python.get_ready(plan.rehearse)
        handles = [init_pidfd, linux.pidfd_open(os.getpid()), listener, os.open(".", os.O_RDONLY)]
        if not python:  # which announces its exit ahead of any teardown
            handles.append(os.open("/proc/self/ns/mnt", os.O_RDONLY))
        hand_over(control_fd, handles)
        # A process group reaches across PID namespaces.
        os.setsid()
        lockdown.keep_only_descriptors([*streams, control_fd])
        control_fd = len(streams)
        lockdown.apply_rlimits(plan.rlimits)
        if plan.ahead_argv:
            execute(plan.ahead_argv, plan.ahead_env, plan.exec_key)
        if plan.get_ready:
            __import__(plan.get_ready).get_ready()
            os.write(control_fd, messages.READY)
        argv, env = wait_for_start(control_fd)
        if not python:
            os.set_inheritable(control_fd, False)
            execute(argv, env, plan.exec_key)
        if messages.PIPED in env:
            take_stdout(control_fd)
        script = python.open_script(argv, control_fd)
    except Exception as error:
        try:
            messages.report_failure(control_fd, error)
        finally:
            os._exit(127)
    raise script


def hand_over(control_fd: int, fds: list[int]) -> None:
    control = _socket.socket(_socket.AF_UNIX, _socket.SOCK_SEQPACKET, 0, control_fd)
    try:
        messages.send(control, messages.READY, fds)
    finally:
        control.detach()


def take_stdout(control_fd: int) -> None:
    control = _socket.socket(_socket.AF_UNIX, _socket.SOCK_SEQPACKET, 0, control_fd)
    try:
        _, (pipe,) = messages.receive(control, len(messages.READY))
    finally:
        control.detach()
    os.dup2(pipe, 1)
    os.close(pipe)


def wait_for_start(control_fd: int) -> tuple[list[str], dict[str, str]]:
    return messages.unpack_start(os.read(control_fd, messages.MAX_BYTES))


def execute(argv: list[str], env: dict[str, str], key: int) -> NoReturn:
    try:
        if key:
            linux.execve(argv, env, key)
        os.execve(argv[0], argv, env)
    except OSError as error:
        if os.path.isabs(argv[0]) or not os.path.isfile(argv[0]):
            raise
        # The file is of the program's own making, so it is to blame. The code is a shell's.
        os.write(2, f"{argv[0]}: cannot be executed: {os.strerror(error.errno or 0)}\n".encode())
        os._exit(126)
