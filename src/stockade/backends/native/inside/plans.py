"""What the supervisor tells a template. Plans travel as marshalled dicts, and only in that direction."""

from __future__ import annotations

import marshal

NOBODY = 65534


class Plan:
    def __init__(self, **fields: object) -> None:
        self.__dict__.update(fields)

    def pack(self) -> bytes:
        return marshal.dumps(self.__dict__, 4)


class TemplatePlan(Plan):
    """The root that a template builds and the filters that its jails get."""

    binds: list[tuple[str, str]]  # path in the jail, path on the host
    overlays: list[tuple[str, str]]
    hidden: list[str]
    files: list[tuple[str, str]]
    links: list[tuple[str, str]]
    allow_list: bytes
    python: str | None  # the interpreter to fork jails from; None where they only exec
    preload: list[str]
    heavy: list[str]
    stack_bytes: int  # the most that any jail may ask for
    env: dict[str, str]
    core_bytes: int
    last_capability: int


class JailPlan(Plan):
    """One jail. Its descriptors come in this order: control, stdio (and the channel), cgroup."""

    seat: int  # no two live jails of a template share one; it picks the network namespace
    host_uid: int | None  # None as an ordinary user, who has only one
    disk_bytes: int
    cpus: int
    rlimits: list[tuple[int, int, int]]
    stack_bytes: int
    apparmor_profile: str | None
    tripwires: bytes
    exec_key: int
    streams: int
    soft_network: bool
    cgroup_v2: bool
    rehearse: bool  # worth it only if no request is waiting for the jail
    get_ready: str | None
    ahead_argv: list[str]
    ahead_env: dict[str, str]
