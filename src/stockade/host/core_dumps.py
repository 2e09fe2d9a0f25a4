"""The core size limit under which nothing of a jail is dumped."""

import contextlib
import resource

from stockade.host import remedies
from stockade.model.errors import HostError


def make_room() -> bool:
    """Raise a hard limit of 0, as sudo leaves it, if we may. Returns whether a limit of 1 can now be set."""
    if resource.getrlimit(resource.RLIMIT_CORE)[1] == 0:
        with contextlib.suppress(ValueError):
            resource.setrlimit(resource.RLIMIT_CORE, (0, 1))
    return resource.getrlimit(resource.RLIMIT_CORE)[1] != 0


def limit_bytes() -> int:
    """A piped handler ignores a limit of 0, but honours 1. For a file, either will do."""
    if make_room():
        return 1
    if (remedies.sysctl("kernel.core_pattern") or "").startswith("|"):
        raise HostError(
            "the hard limit on core size is 0, and under it the kernel would pipe a jail's memory to the host's crash "
            "handler. Run in this shell: sudo prlimit --pid $$ --core=0:1 (in a service, set LimitCORE=0:1)"
        )
    return 0
