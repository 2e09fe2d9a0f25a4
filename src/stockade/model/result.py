"""What came of a run."""

import os
from datetime import UTC, datetime
from enum import StrEnum
from typing import Literal

from msgspec import Struct, field

from stockade.model.limits import AppliedLimits
from stockade.model.request import Request

# Linux's, from number 1 on. A jail is Linux, whatever system its caller is on.
SIGNALS = """HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT CHLD CONT STOP TSTP TTIN TTOU
URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS""".split()  # noqa: SIM905


class Status(StrEnum):
    SUCCESS = "SUCCESS"
    RUNTIME_ERROR = "RUNTIME_ERROR"
    COMPILE_ERROR = "COMPILE_ERROR"
    TIMEOUT = "TIMEOUT"
    MEMORY_LIMIT_EXCEEDED = "MEMORY_LIMIT_EXCEEDED"
    OUTPUT_LIMIT_EXCEEDED = "OUTPUT_LIMIT_EXCEEDED"
    SECURITY_VIOLATION = "SECURITY_VIOLATION"
    INTERNAL_ERROR = "INTERNAL_ERROR"


class SecurityEvent(Struct, frozen=True):
    """Something forbidden that the run tried. `name` is the system call, or the rule of the policy."""

    kind: Literal["syscall", "policy"]
    name: str
    detail: str


class File(Struct, frozen=True):
    """A file that the program left in its workspace. In JSON its content is base64."""

    path: str
    media_type: str
    content: bytes


class Compilation(Struct, frozen=True, kw_only=True):
    """How the compiler fared under its own limits. If `cached`, this is from when it really ran."""

    status: Status
    exit_code: int | None
    stdout: str
    stderr: str
    wall_time_ms: int
    cpu_time_ms: int
    peak_memory_bytes: int
    cached: bool = False


def new_id() -> str:
    """A random UUID. Spelled out because the uuid module costs a short run several percent of its time."""
    digits = os.urandom(16).hex()
    variant = "89ab"[int(digits[16], 16) & 3]
    return f"{digits[:8]}-{digits[8:12]}-4{digits[13:16]}-{variant}{digits[17:20]}-{digits[20:]}"


class Verdict(Struct, frozen=True, kw_only=True):
    """The part of a result that is spelled the same in Python and in JSON."""

    id: str = field(default_factory=new_id)
    tenant_id: str
    task_id: str | None = None
    language: str
    status: Status
    reason: str | None = None
    exit_code: int | None = None
    signal: str | None = None
    stdout_truncated: bool = False
    stderr_truncated: bool = False
    wall_time_ms: int = 0
    cpu_time_user_ms: int = 0
    cpu_time_system_ms: int = 0
    peak_memory_bytes: int = 0
    fuel_used: int | None = None
    security_events: list[SecurityEvent] = []
    compile: Compilation | None = None
    files: list[File] = []
    files_truncated: bool = False
    limits: AppliedLimits | None = None
    backend: str | None = None
    warm: bool = False
    ended_first: bool = False  # before its partner did
    created_at: datetime = field(default_factory=lambda: datetime.now(UTC))


class Result(Verdict, frozen=True, kw_only=True):
    """The verdict on a run, and its output as the program wrote it."""

    stdout_bytes: bytes = b""
    stderr_bytes: bytes = b""
    partner: "Result | None" = None

    @property
    def stdout(self) -> str:
        return self.stdout_bytes.decode(errors="replace")

    @property
    def stderr(self) -> str:
        return self.stderr_bytes.decode(errors="replace")

    @property
    def ok(self) -> bool:
        return self.status is Status.SUCCESS


def our_fault(cause: str) -> str:
    return f"Stockade failed, not the program: {cause}."


def internal_error(request: Request, cause: str) -> Result:
    """The result of a run that was lost through our own fault."""
    return Result(
        tenant_id=request.tenant,
        task_id=request.task_id,
        language=request.language,
        status=Status.INTERNAL_ERROR,
        reason=our_fault(cause),
    )
