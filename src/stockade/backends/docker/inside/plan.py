"""What the agent is told before it forks the program. It holds nothing of a request."""

from __future__ import annotations


class Plan:
    memory_bytes: int
    container_bytes: int
    cpus: int
    gvisor: bool
    apparmor_profile: str | None
    rlimits: list[tuple[int, int, int]]
    guard: bytes
    exec_key: int
    channel: bool
    preload: list[str] | None  # None unless the fork is to run a Python program itself
    rehearse: bool
    ahead_argv: list[str]
    env: dict[str, str]

    def __init__(self, **fields: object) -> None:
        vars(self).update(fields)
