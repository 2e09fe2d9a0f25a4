"""Pieces of Bash that the guest's tests share."""

import json
import re
import shlex

# Emulation is many times slower than the presets allow for.
PATIENT = "export STOCKADE_LIMITS_DEFAULT_WALL_TIME_MS=60000\n"


def stockade_run(code, flags=""):
    return f"stockade run --timeout 60s {flags} - <<<{shlex.quote(code)}"


def python(code):
    return f"python -c {shlex.quote(code)}"


def alone_in(cgroup, command):
    """The command runs as the only process of a cgroup that exists."""
    return f"(echo $BASHPID >{cgroup}/cgroup.procs; exec {command})"


def fix_command(message):
    """The command that a remedy tells its reader to type, less the languages that are slow to emulate."""
    return re.search(r"[Rr]un: (.* doctor --fix)$", message, re.MULTILINE)[1] + " --language bash"


def outcomes(report):
    return {check["name"]: check["outcome"] for check in json.loads(report)["checks"]}


def full_suite(guest, language, env="", cgroup=""):
    """As an ordinary user."""
    command = f"{PATIENT}{env} stockade doctor --full --json --language {language}"
    checks = json.loads(guest.check(command, "tester", cgroup=cgroup))["checks"]
    assert {check["outcome"] for check in checks} == {"ok"}
    assert sum(check["kind"] == "case" for check in checks) > 15


RUN_45 = stockade_run("print(45)")
LIBRARY_45 = python("""
import stockade
before = open("/proc/self/cgroup").read()
print(stockade.run("print(45)", limits=stockade.Limits(wall_time_ms=60_000)).stdout, end="")
assert open("/proc/self/cgroup").read() == before, "the library moved its caller"
""")
