"""Starts a template: the outer namespaces, their keeper, the root, and then the jail's own Python.

Every jail's PID namespace lies inside the keeper's. The keeper exits when the supervisor's end of the lifeline closes,
for whatever reason, and the kernel then kills the template and every jail.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import _socket
import marshal
import os

from . import linux, lockdown, messages, rootfs, template
from .plans import TemplatePlan

_BOOT = (
    "import sys; sys.version_info < (3, 11) and sys.exit('a Python before 3.11 needs STOCKADE_WARM=false'); "
    "sys.path.insert(0, '/proc/self/fd/{}'); import inside.template; inside.template.resume({}, {})"
)


def main(link_fd: int, lifeline_fd: int) -> None:
    link = _socket.socket(fileno=link_fd)
    try:
        packed, _ = messages.receive(link)
        plan = TemplatePlan(**marshal.loads(packed))
        reset_signals()
        if os.geteuid() != 0:
            own_user_namespace(plan)
        fork_keeper_and_template(link, lifeline_fd)
        code_fd = os.open(os.path.dirname(os.path.dirname(__file__)), os.O_PATH)
        isolate()
        rootfs.enter(plan)
        if plan.python:
            become_jail_python(plan, link_fd, code_fd)
        os.close(code_fd)
    except Exception as error:
        messages.report_failure(link_fd, error)
        os._exit(1)
    template.serve(link, plan)


def reset_signals() -> None:
    """What the caller ignored or blocked (nohup, a shell's background job) would otherwise reach every program."""
    for number in _signal.valid_signals() - {_signal.SIGKILL, _signal.SIGSTOP}:
        _signal.signal(number, _signal.SIG_DFL)
    linux.block_signals(False)


def own_user_namespace(plan: TemplatePlan) -> None:
    """Give an ordinary user the capabilities to build jails, and keep them across the exec.

    UID 0 stays unmapped, so that the /proc files of a process that is not dumpable belong to nobody in here.
    """
    lockdown.enter_user_namespace()
    linux.capset((2 << plan.last_capability) - 1)
    for capability in range(plan.last_capability + 1):
        linux.prctl(linux.PR_CAP_AMBIENT, linux.PR_CAP_AMBIENT_RAISE, capability)


def fork_keeper_and_template(link: _socket.socket, lifeline_fd: int) -> None:
    """Returns in the template alone."""
    cloner = linux.Cloner()
    linux.unshare(linux.CLONE_NEWPID)
    if cloner.fork() == 0:
        link.close()
        os.closerange(0, 3)
        os.read(lifeline_fd, 1)
        os._exit(0)
    os.close(lifeline_fd)
    if cloner.fork():
        os._exit(0)
    messages.send(link, messages.READY, [own_pidfd := linux.pidfd_open(os.getpid())])
    os.close(own_pidfd)


def isolate() -> None:
    linux.unshare(linux.CLONE_NEWNS | linux.CLONE_NEWUTS | linux.CLONE_NEWIPC | linux.CLONE_NEWNET)
    linux.sethostname("stockade")
    # Once is enough: a jail cannot add a key, and a keyring for each would run into the user's key quota.
    linux.join_new_session_keyring()
    os.umask(0o022)
    if os.geteuid() == 0:
        os.setgroups([])


def become_jail_python(plan: TemplatePlan, link_fd: int, code_fd: int) -> None:
    """An exec from inside the root, so that no path or mapping of the process leads back to the host's mounts."""
    assert plan.python
    plan_fd = linux.memfd_create("plan")
    os.write(plan_fd, plan.pack())
    for fd in (link_fd, code_fd, plan_fd):
        os.set_inheritable(fd, True)
    # The exec leaves this much room below the stack, and no later limit can add to it.
    linux.setrlimit(linux.RLIMIT_STACK, plan.stack_bytes, plan.stack_bytes)
    os.execve(plan.python, [plan.python, "-c", _BOOT.format(code_fd, link_fd, plan_fd)], plan.env)
