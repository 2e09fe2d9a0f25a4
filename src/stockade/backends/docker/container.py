"""What Docker is asked to create for a jail. No setting takes any of it away."""

import json
import math
import secrets
from typing import Any

from stockade.backends.docker import seccomp
from stockade.backends.docker.daemon import Daemon
from stockade.backends.identity import HOSTNAME, USER
from stockade.backends.protocol import WORKSPACE, Forked, JailSpec
from stockade.model.limits import MIB

LABEL = "stockade.jail"
AGENT_FOLDER = "/.stockade/agent"

_BOOT = f"import sys; sys.path.insert(0, {AGENT_FOLDER!r}); import stockade.backends.docker.inside.agent as a; a.main()"
_AGENT_BYTES, _GVISOR_BYTES = 6 * MIB, 64 * MIB
_AGENT_FILES = 32
_GVISOR_THREADS, _GVISOR_THREADS_EACH = 256, 4
# Linux's numbers for the limits, whatever system the supervisor is on.
_RLIMIT_NPROC, _RLIMIT_NOFILE = 6, 7


def configuration(spec: JailSpec, daemon: Daemon, image: str) -> dict[str, Any]:
    forked = spec.warm if isinstance(spec.warm, Forked) else None
    profile = seccomp.profile(daemon.machine, spec.toolchain.probed_sockets, daemon.gvisor, spec.soft_network)
    scratch = f"nosuid,nodev,mode=1777,size={spec.disk_bytes},nr_inodes={1024 + spec.disk_bytes // 4096}"
    ulimits = {
        "nofile": max(spec.open_files, _AGENT_FILES),
        "stack": spec.memory_bytes,
        "core": 1,  # a piped handler ignores 0
        "memlock": 65_536,
        "msgqueue": 0,
        "nice": 0,
        "rtprio": 0,
    }
    return {
        "Image": image,
        "Entrypoint": [forked.python] if forked else ["python3", "-I", "-S"],
        "Cmd": ["-c", _BOOT],
        "Env": [f"{name}={value}" for name, value in (forked.env if forked else ())],
        "User": USER,
        "Hostname": HOSTNAME,
        "WorkingDir": WORKSPACE,
        "Labels": {LABEL: "1"},
        "Healthcheck": {"Test": ["NONE"]},
        "Tty": False,
        "OpenStdin": True,
        "StdinOnce": True,  # so the agent sees the end of its input when the supervisor dies
        "HostConfig": {
            "Runtime": daemon.runtime,
            "Init": False,
            "NetworkMode": "none",
            "IpcMode": "private",
            "CgroupnsMode": "private",
            "ExtraHosts": [f"{HOSTNAME}:127.0.0.1"],
            "ReadonlyRootfs": True,
            "Tmpfs": {WORKSPACE: f"exec,{scratch}", "/tmp": f"noexec,{scratch}", "/dev/shm": f"noexec,{scratch}"},
            "Memory": _container_bytes(spec, daemon),
            "MemorySwap": _container_bytes(spec, daemon),
            "CpuPeriod": 100_000,
            "CpuQuota": max(1000, round(spec.cpu_cores * 100_000)),
            # gVisor's own threads count outside, and the program's are limited inside.
            "PidsLimit": _GVISOR_THREADS + _GVISOR_THREADS_EACH * spec.pids if daemon.gvisor else spec.pids + 1,
            "Ulimits": [{"Name": name, "Soft": value, "Hard": value} for name, value in ulimits.items()],
            "CapDrop": ["ALL"],
            "SecurityOpt": [
                "no-new-privileges",
                f"seccomp={json.dumps(profile)}",
                *([f"apparmor={daemon.apparmor_profile}"] if daemon.apparmor_profile else []),
            ],
            "LogConfig": {"Type": "none"},
        },
    }


def plan(spec: JailSpec, daemon: Daemon, awaited: bool) -> dict[str, Any]:
    """The fields of the agent's `Plan`."""
    forked = spec.warm if isinstance(spec.warm, Forked) else None
    # Our own exec wipes the key from the jail. A forked Python keeps its memory, and so never gets one.
    exec_key = 0 if spec.on_exec == "allow" or forked else secrets.randbits(63) | 1
    # Linux counts processes by UID across all containers, and gVisor within one.
    rlimits = {_RLIMIT_NOFILE: spec.open_files} | ({_RLIMIT_NPROC: spec.pids + 1} if daemon.gvisor else {})
    return {
        "memory_bytes": spec.memory_bytes,
        "container_bytes": _container_bytes(spec, daemon),
        "cpus": math.ceil(spec.cpu_cores),
        "gvisor": daemon.gvisor,
        "apparmor_profile": daemon.apparmor_profile,
        "rlimits": [(kind, value, value) for kind, value in rlimits.items()],
        "guard": seccomp.guard(daemon.machine, spec.toolchain.hide_affinity, spec.on_exec, exec_key),
        "exec_key": exec_key,
        "channel": spec.channel,
        "preload": forked and ([] if awaited else list(forked.preload)),
        "rehearse": not awaited,
        "ahead_argv": list(getattr(spec.warm, "argv", ())),
        "env": dict(spec.warm.env) if spec.warm else {},
    }


def _container_bytes(spec: JailSpec, daemon: Daemon) -> int:
    return spec.memory_bytes + (_GVISOR_BYTES if daemon.gvisor else _AGENT_BYTES)
