"""Checks the host around the jails: what makes an escape harder, and keeps a flood from filling a disk."""

import json
import os
import shutil
import subprocess
from collections.abc import Iterator, Mapping
from typing import Any, Literal

from stockade.doctor.examination import Check
from stockade.host import cgroups, remedies
from stockade.settings import Settings

DAEMON_FILE = "/etc/docker/daemon.json"

_CLONE_SWITCH, _COUNT_SWITCH = "kernel.unprivileged_userns_clone", "user.max_user_namespaces"
_PTRACE_SCOPE = "kernel.yama.ptrace_scope"
_DOCKER_PATIENCE_S = 30


def inspect_host(settings: Settings) -> Iterator[Check]:
    """What does not apply to this host is `absent`."""
    docker, trouble = _docker_info()
    yield _user_namespaces(settings, docker)
    yield _ptrace()
    yield _security_module()
    yield _swap()
    yield _quota("data disk", settings.data_folder)
    if docker:
        yield from docker_checks(docker, DAEMON_FILE)
    else:
        yield _check("docker", "failed" if _uses_docker(settings) else "absent", trouble)


def docker_checks(info: Mapping[str, Any], daemon_file: str) -> Iterator[Check]:
    """Docker's API does not tell its log options, nor before version 24 its no-new-privileges."""
    try:
        configured = json.loads(_read(daemon_file) or "{}")
    except ValueError as error:
        yield _check("docker", "failed", f"{daemon_file} is not JSON: {error}")
        return
    holds = {
        "no-new-privileges": "name=no-new-privileges" in _options(info) or configured.get("no-new-privileges"),
        "live-restore": info["LiveRestoreEnabled"],
    }
    for name, is_on in holds.items():
        yield _verdict(name, is_on, "on in Docker", f'off in Docker. Set "{name}": true in {daemon_file}')
    driver = info["LoggingDriver"]
    yield _verdict(
        "log rotation",
        driver != "json-file" or configured.get("log-opts", {}).get("max-size"),
        f"Docker's {driver} logs do not grow for ever",
        f'Docker\'s logs grow for ever. Set "log-driver": "local" in {daemon_file}',
    )
    yield _quota("docker disk", info["DockerRootDir"])


def _user_namespaces(settings: Settings, docker: Mapping[str, Any] | None) -> Check:
    """Under sudo, Stockade is taken to run as the user who called it."""
    name, options = "user namespaces", _options(docker or {})
    if _uses_docker(settings):
        needed = "name=rootless" in options
        switches = [_CLONE_SWITCH] if "name=userns" in options else [_CLONE_SWITCH, _COUNT_SWITCH]
    else:
        needed, switches = int(os.environ.get("SUDO_UID") or os.geteuid()) != 0, [_CLONE_SWITCH]
    if remedies.sysctl(remedies.APPARMOR_SYSCTL) == "1":
        return _check(name, "ok", "AppArmor allows them only to programs with a profile")
    if needed:
        return _check(name, "absent", f"an ordinary user's {settings.backend} backend needs them, so leave them on")
    if "0" in map(remedies.sysctl, (_CLONE_SWITCH, _COUNT_SWITCH)):
        return _check(name, "ok", "ordinary users cannot make them")
    if switch := next(filter(remedies.sysctl, switches), None):
        advice = f"any user can make them, and the {settings.backend} backend here does not need that"
        return _check(name, "failed", f"{advice}. Run: sudo sysctl {switch}=0")
    return _check(name, "absent", "this kernel cannot deny them to ordinary users alone")


def _ptrace() -> Check:
    scope = remedies.sysctl(_PTRACE_SCOPE)
    remedy = f"Run: sudo sysctl {_PTRACE_SCOPE}=2" if scope else "Boot a kernel with Yama"
    loose = f"a process can trace any other of its user. {remedy}"
    return _verdict("ptrace", scope not in (None, "0"), f"{_PTRACE_SCOPE} is {scope}", loose)


def _security_module() -> Check:
    apparmor = _read("/sys/module/apparmor/parameters/enabled") == "Y"
    return _verdict(
        "security module",
        apparmor or _read("/sys/fs/selinux/enforce") == "1",
        "AppArmor is on" if apparmor else "SELinux is enforcing",
        "AppArmor is off and SELinux is not enforcing. Turn on your distribution's",
    )


def _swap() -> Check:
    areas = [line.split()[0] for line in _read("/proc/swaps").splitlines()[1:]]
    exposed = f"code, output and keys can be paged out to {', '.join(areas)}. Run: sudo swapoff -a"
    return _verdict("swap", not areas, "off", exposed)


def _quota(name: str, folder: str) -> Check:
    path = os.path.realpath(folder) + "/"
    covering = [mount for mount in cgroups.mounts() if path.startswith(mount.point.rstrip("/") + "/")]
    mount = max(reversed(covering), key=lambda mount: len(mount.point))
    if any("quota" in option and option != "noquota" for option in mount.options):
        return _check(name, "ok", f"{folder} is on a file system with quotas")
    return _verdict(
        name,
        os.stat(mount.point).st_dev != os.stat("/").st_dev,
        f"{folder} is apart from the root file system",
        f"{folder} can fill the root file system. Give it a disk of its own, or a quota",
    )


def _docker_info() -> tuple[dict[str, Any] | None, str]:
    """What the daemon says of itself, or else why it is not known."""
    if not shutil.which("docker"):
        return None, "the docker command is not installed"
    try:
        asked = subprocess.run(
            ["docker", "info", "--format", "{{json .}}"], capture_output=True, text=True, timeout=_DOCKER_PATIENCE_S
        )
    except subprocess.TimeoutExpired:
        return None, f"the daemon did not answer within {_DOCKER_PATIENCE_S} s"
    info = json.loads(asked.stdout or "{}")
    if info.get("ServerVersion"):
        return info, ""
    return None, " ".join(info.get("ServerErrors") or asked.stderr.split()) or "no daemon answers"


def _uses_docker(settings: Settings) -> bool:
    return settings.backend not in ("native", "wasm")


def _options(info: Mapping[str, Any]) -> list[str]:
    return info.get("SecurityOptions") or []


def _read(path: str) -> str:
    return cgroups.read(path).strip() if os.access(path, os.R_OK) else ""


def _verdict(name: str, holds: object, if_so: str, if_not: str) -> Check:
    return _check(name, "ok", if_so) if holds else _check(name, "failed", if_not)


def _check(name: str, outcome: Literal["ok", "failed", "absent"], detail: str) -> Check:
    return Check("host", name, outcome, detail)
