"""Where a case expects something else than of the native jail, or cannot be asked. docs/backends.md has each text."""

from typing import Literal, NamedTuple

# A container is under runc, Kata or any other runtime but gVisor.
Kind = Literal["native", "container", "gvisor", "wasm", "wasm-unjailed"]

DOCKER: tuple[Kind, ...] = ("container", "gvisor")
WASM: tuple[Kind, ...] = ("wasm", "wasm-unjailed")


class Difference(NamedTuple):
    kinds: tuple[Kind, ...]
    text: str


UNNAMED_CALLS = Difference(DOCKER, "A forbidden call kills only its caller, and is not named.")
OWN_SIGSYS = Difference(DOCKER, "A program that sends itself SIGSYS is taken for a violation.")
DISK_FOR_EACH_FOLDER = Difference(DOCKER, "Each scratch folder may hold `disk_bytes`.")
DAEMONS_NAMESPACES = Difference(DOCKER, "The namespaces are the daemon's, and the user namespace may be its host's.")
LOOPBACK_UP = Difference(DOCKER, "Loopback is up, though no network socket can be made.")

UNKNOWN_CALLS = Difference(("gvisor",), "A forbidden call that gVisor does not know gets ENOSYS.")
ONE_ERRNO = Difference(("gvisor",), "A harmless probe of a socket family gets EPERM.")
NO_INODE_LIMIT = Difference(("gvisor",), "Only memory limits the number of files.")
OWN_PROC = Difference(("gvisor",), "`/proc` is gVisor's own, with fewer files and fields.")

WASI_ONLY = Difference(WASM, "WASI has no processes, threads, signals, users, system calls, `/dev` or `/proc`.")
NO_SOCKETS = Difference(WASM, "Making a socket is an error in the program, and not a violation.")

READ_ONLY_WORKSPACE = Difference(("wasm-unjailed",), "The workspace is read-only, and there is no `/tmp`.")
NO_CPU_SHARE = Difference(("wasm-unjailed",), "A program is not slowed to its share of a core.")
SAMPLED_MEMORY = Difference(("gvisor", "wasm-unjailed"), "Memory is read at intervals, so the peak is approximate.")
