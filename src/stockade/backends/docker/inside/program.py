"""The agent's fork, from its lock-down to the program's first instruction."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import ctypes
import os

from stockade.backends.docker.inside.plan import Plan
from stockade.backends.native.inside import linux, lockdown, messages, template

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn

    from stockade.backends.native.inside.interpreter import Interpreter

SET_UP_FAILED = 127


def become_program(plan: Plan, streams: list[int], control_fd: int) -> NoReturn:
    try:
        os.setsid()
        lockdown.keep_only_descriptors([*streams, control_fd])
        control_fd = len(streams)
        linux.prctl(linux.PR_SET_DUMPABLE, 1)
        lockdown.volunteer_for_oom_kill()
        python = None if plan.preload is None else warm_python(plan)
        lockdown.apply_rlimits(plan.rlimits)
        linux.seccomp(plan.guard)
        if not python:
            for number in (_signal.SIGPIPE, _signal.SIGXFSZ):  # which Python ignores
                _signal.signal(number, _signal.SIG_DFL)
        if plan.ahead_argv:
            template.execute(plan.ahead_argv, plan.env, plan.exec_key)
        os.write(control_fd, messages.READY)
        argv, env = template.wait_for_start(control_fd)
        if not python:
            os.set_inheritable(control_fd, False)
            template.execute(argv, env, plan.exec_key)
        script = python.open_script(argv, control_fd)
    except Exception as error:
        try:
            messages.report_failure(control_fd, error)
        finally:
            os._exit(SET_UP_FAILED)
    raise script


def warm_python(plan: Plan) -> Interpreter:
    from stockade.backends.native.inside.interpreter import Interpreter

    # Docker and the image have added variables of their own.
    os.environ.clear()
    os.environ.update(plan.env)
    python = Interpreter(plan.preload or [], [], leave=ctypes.PyDLL(None).exit)
    python.get_ready(plan.rehearse)
    return python
