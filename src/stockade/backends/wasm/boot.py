"""The start of an unjailed process: it takes its limits, loads modules, and waits for its command.

Run as a script, with the standard library alone. Its arguments are its plan, as JSON.
"""

import ctypes
import importlib
import json
import os
import resource
import runpy
import signal
import sys
from typing import Any

_PR_SET_PDEATHSIG, _PR_SET_NO_NEW_PRIVS = 1, 38
_CHANNEL_FD = 3


def main(plan: dict[str, Any]) -> None:
    prctl = ctypes.CDLL(None).prctl
    prctl(_PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
    prctl(_PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    with open("/proc/self/oom_score_adj", "w") as score:
        score.write("1000")
    for kind, value in plan["rlimits"]:
        _, most = resource.getrlimit(kind)
        value = value if most == resource.RLIM_INFINITY else min(value, most)
        resource.setrlimit(kind, (value, value))
    os.dup2(plan["channel"], _CHANNEL_FD)
    os.close(plan["channel"])
    for name in plan["preload"]:
        importlib.import_module(name)
    if plan["get_ready"]:
        sys.modules[plan["get_ready"]].get_ready()
    # If the supervisor died before the prctl, these fail.
    os.write(plan["control"], b"ready")
    with open(plan["control"], "rb") as control:
        argv, env = json.load(control)
    if not plan["warm"]:
        os.execve(argv[0], argv, env)
    sys.argv[:] = argv
    runpy.run_path(argv[0], run_name="__main__")


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
