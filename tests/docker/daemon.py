"""A private Docker daemon, which leaves nothing on the host."""

import contextlib
import json
import os
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import psutil

from tests.waiting import wait_until

RUNSC_FLAGS = ["--network=none", "--platform=ptrace", "--oci-seccomp"]
_RUNTIMES = {
    "runsc": RUNSC_FLAGS,
    "runsc-without-seccomp": [flag for flag in RUNSC_FLAGS if flag != "--oci-seccomp"],
}
# In namespaces of its own, so that the host's /run, /opt and interfaces stay as they are.
_APART = [
    "unshare",
    "--mount",
    "--net",
    "sh",
    "-ec",
    'mount -t tmpfs run /run; mount -t tmpfs opt /opt; exec "$@"',
    "-",
]
_OFFLINE = ["--bridge=none", "--iptables=false", "--ip6tables=false", "--ip-forward=false", "--ip-masq=false"]
_CGROUPS = Path("/sys/fs/cgroup")


def docker(*words, **options):
    """The client, which talks to the daemon that `running_daemon` has named."""
    command = ["docker", "--host", os.environ["DOCKER_HOST"], *map(str, words)]
    return subprocess.run(command, **{"check": True, "capture_output": True, "text": True, "timeout": 240, **options})


@contextlib.contextmanager
def running_daemon(parent="/var/tmp"):
    """Sets DOCKER_HOST while it runs."""
    own = dict(line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().splitlines())
    cgroup = f"{own.get('memory', own.get('')).rstrip('/')}/stockade-test-docker-{os.getpid()}"
    with tempfile.TemporaryDirectory(prefix="dockerd-", dir=parent) as folder, contextlib.ExitStack() as stack:
        for name, value in {"DOCKER_HOST": f"unix://{folder}/socket", "DOCKER_CONFIG": f"{folder}/client"}.items():
            stack.callback(_set_variable, name, os.environ.get(name))
            _set_variable(name, value)
        stack.callback(_remove_cgroups, cgroup, _missing_parents(cgroup))
        with open(f"{folder}/log", "w") as log:
            daemon = subprocess.Popen(
                [*_in_leaf(cgroup), *_command(folder, cgroup)], stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        stack.callback(daemon.wait, 120)
        stack.callback(daemon.terminate)
        while docker("version", check=False).returncode:
            assert daemon.poll() is None, Path(folder, "log").read_text()[-2000:]
            time.sleep(0.1)
        stack.callback(_remove_containers)
        yield


@contextlib.contextmanager
def stalled_daemon():
    """The one that `running_daemon` has started keeps its connections and answers nothing."""
    pid = int(Path(os.environ["DOCKER_HOST"].removeprefix("unix://")).with_name("pid").read_text())
    os.kill(pid, signal.SIGSTOP)
    try:
        wait_until(lambda: psutil.Process(pid).status() == psutil.STATUS_STOPPED)
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def _in_leaf(cgroup):
    """On v2 the daemon learns what limits there are from its own cgroup, and the root one shows none for swap."""
    if _hierarchies() != [_CGROUPS]:
        return []
    leaf = Path(f"{_CGROUPS}{cgroup}/daemon")
    leaf.mkdir(parents=True)
    (leaf.parent / "cgroup.subtree_control").write_text("+cpu +memory +pids")
    return ["sh", "-ec", 'echo $$ >"$0"; exec "$@"', leaf / "cgroup.procs"]


def _command(folder, cgroup):
    config = {
        "runtimes": {name: {"path": "/usr/bin/runsc", "runtimeArgs": flags} for name, flags in _RUNTIMES.items()},
        "exec-opts": ["native.cgroupdriver=cgroupfs"],
        "deprecated-key-path": f"{folder}/key.json",
    }
    Path(folder, "daemon.json").write_text(json.dumps(config))
    places = {"config-file": "daemon.json", "data-root": "data", "exec-root": "x", "pidfile": "pid"}
    flags = [f"--{flag}={folder}/{name}" for flag, name in places.items()]
    return [*_APART, "/usr/sbin/dockerd", *flags, *_OFFLINE, "-H", os.environ["DOCKER_HOST"], "--cgroup-parent", cgroup]


def _set_variable(name, value):
    os.environ.pop(name, None) if value is None else os.environ.update({name: value})


def _remove_containers():
    if containers := docker("ps", "--all", "--quiet").stdout.split():
        docker("rm", "--force", *containers, check=False)


def _hierarchies():
    return [_CGROUPS] if (_CGROUPS / "cgroup.controllers").exists() else [*{p.resolve() for p in _CGROUPS.iterdir()}]


def _missing_parents(cgroup):
    """Docker copies the path into every v1 hierarchy."""
    return [path for root in _hierarchies() for path in Path(f"{root}{cgroup}").parents if not path.exists()]


def _remove_cgroups(cgroup, parents):
    made = [folder for root in _hierarchies() for folder, _, _ in os.walk(f"{root}{cgroup}", topdown=False)]
    for folder in (*made, *parents):
        with contextlib.suppress(OSError):  # it was never made, or another daemon uses it too
            os.rmdir(folder)
