"""What the engine asks of a backend, and the raw facts that it gets back."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from typing import Literal, NamedTuple, Protocol, runtime_checkable

from msgspec import Struct

from stockade.model.result import SecurityEvent
from stockade.model.session import Listing

WORKSPACE = "/workspace"
STDOUT, STDERR = 1, 2
SIGKILL = 9  # a jail's signals are Linux's, whatever system the supervisor is on

Pairs = tuple[tuple[str, str], ...]
OnExec = Literal["allow", "violation", "error"]
OutputHandler = Callable[[int, bytes], None]


class Toolchain(Struct, frozen=True, kw_only=True, cache_hash=True):
    """What a jail needs in its root beyond the system's own folders. All of it is read-only."""

    paths: Pairs = ()  # where each is in the jail, and where on the host
    shared: Pairs = ()  # likewise, for folders of our own that may gain files while jails see them
    hidden: tuple[str, ...] = ()  # folders below those paths that are shown empty
    files: Pairs = ()  # path and text
    links: Pairs = ()  # path and target
    probed_sockets: tuple[str, ...] = ()  # families that get an error and not a verdict
    hide_affinity: bool = False  # asking which of the host's CPUs may be used gets ENOSYS
    stamp: str = ""  # changes when what lies behind the paths does
    needs_jail: bool = True  # false if it runs requests only as WebAssembly


class Image(Struct, frozen=True):
    """A root that only the backend can look into."""

    name: str
    id: str
    programs: dict[str, list[str]]  # what each of the globs that were asked about has matched


class Forked(Struct, frozen=True, kw_only=True, cache_hash=True):
    """The jail is a fork of this Python, with these modules loaded, and runs the program itself."""

    python: str
    preload: tuple[str, ...]
    heavy: tuple[str, ...] = ()  # loaded if they are installed, and counted towards the jail's memory
    env: Pairs


class StartedAhead(Struct, frozen=True, kw_only=True, cache_hash=True):
    """The jail starts this runtime, which says on descriptor 3 that it is ready and then waits there."""

    argv: tuple[str, ...]
    env: Pairs


class JailSpec(Struct, frozen=True, kw_only=True, cache_hash=True):
    """All that is fixed when a jail is made. It holds nothing of a request's payload."""

    toolchain: Toolchain
    warm: Forked | StartedAhead | None = None
    memory_bytes: int
    cpu_cores: float
    pids: int
    open_files: int
    disk_bytes: int
    on_exec: OnExec = "allow"  # what starting a second program leads to
    channel: bool = False  # the program gets a stream socket as descriptor 3
    get_ready: str | None = None  # a preloaded module whose `get_ready()` a forked jail calls before it waits
    freezable: bool = False
    soft_network: bool = False  # a network call fails, is noted if the backend can see it, and the jail lives on
    costly: bool = False  # it takes much memory while it waits, and so is not kept waiting for long
    once: bool = False  # no other like it is expected, so nothing is kept waiting


class Usage(Struct, frozen=True):
    """What a jail has used since its program started."""

    cpu_user_ns: int
    cpu_system_ns: int
    peak_memory_bytes: int
    out_of_memory: bool  # the kernel killed a process because of the jail's own limit
    starved_of_memory: bool  # the kernel killed a process because of a limit outside the jail


class Ending(Struct, frozen=True, kw_only=True):
    """How a jail's program ended."""

    exit_code: int | None = None
    signal: int | None = None
    usage: Usage
    security_events: list[SecurityEvent] = []
    failure: str | None = None  # what went wrong on our side


class JailFailed(Exception):
    """One jail could not be made or started. The next may well be."""


class Unsuitable(Exception):
    """This spec's warm start cannot work here. A plainer one may."""


class Collected(NamedTuple):
    files: dict[str, bytes]
    complete: bool


class Input(Protocol):
    """The writing end of a program's stdin. What the program does not read is dropped."""

    def write(self, data: bytes) -> None: ...

    async def drain(self) -> None: ...

    def close(self) -> None:
        """Send the end of the input, after what has been written."""


class Jail(Protocol):
    """A live jail, for one program. Its holder must close it."""

    @property
    def stdin(self) -> Input: ...

    @property
    def channel(self) -> int | None:
        """Our end of the program's descriptor 3. It belongs to the jail."""

    @property
    def ended(self) -> asyncio.Future[Ending]:
        """Done when nothing in the jail can run any more and all its output has been handed over."""

    def put(self, files: Mapping[str, bytes], executable: bool = False) -> None:
        """Write files into the workspace, before the start."""

    def start(self, argv: Sequence[str], env: Mapping[str, str], on_output: OutputHandler) -> None:
        """Start the program. A warm jail gets the script and its arguments, without the interpreter."""

    async def collect(self, globs: Sequence[str], most_files: int, most_bytes: int) -> Collected:
        """The regular files of the workspace that match, once the jail has ended or while it is frozen."""

    def usage(self) -> Usage: ...

    def runnable_threads(self, enough: int) -> int:
        """How many threads want a CPU at this instant. The count stops at `enough`."""

    def freeze(self, frozen: bool) -> None:
        """Freezing also hands over the output that has been written, though in a container only by `settle`."""

    def signal(self, number: int) -> bool:
        """Signal the program's process group. False if the program has ended, or cannot be signalled."""

    def kill(self) -> None: ...

    def close(self) -> None: ...


@runtime_checkable
class SessionJail(Jail, Protocol):
    """A jail that can hold a session. A backend whose jails lack these has no sessions."""

    @property
    def alive(self) -> bool: ...

    def memory_bytes(self) -> int:
        """What it uses now."""

    def take_refusals(self) -> list[SecurityEvent]:
        """The network calls that have failed since this was last asked."""

    async def settle(self) -> None:
        """After a freeze, wait until the output and the usage up to then have arrived."""

    async def upload(self, path: str, content: bytes) -> None:
        """Write or replace a file while it is frozen, following no link."""

    async def listing(self, most_files: int) -> Listing: ...


@runtime_checkable
class PipingJail(Protocol):
    """A jail whose forked Python can print straight into the stdin of another jail of its backend."""

    def pipe_to(self, reader: Jail) -> None:
        """Before the start. Its stdout is then not handed over, and nothing else may be written to that stdin."""


class Backend(Protocol):
    @property
    def name(self) -> str:
        """What results give as their `backend`."""

    async def jail(self, spec: JailSpec) -> Jail:
        """A fresh jail. Raises HostError where the host lacks a layer, and JailFailed on a passing fault."""

    async def close(self) -> None: ...
