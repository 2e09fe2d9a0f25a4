"""On cgroup v1 a frozen process outlives even SIGKILL. This thaws the jails of a supervisor that has died."""

import subprocess

_SCRIPT = 'trap "" HUP INT TERM; read -r _; for state in "$1"/*/freezer.state; do echo THAWED > "$state"; done'


def start_thawer(freezer_folder: str) -> "subprocess.Popen[bytes]":
    """It acts when its stdin closes. The keepers' lifelines close then too, so what it thaws is being killed."""
    return subprocess.Popen(
        ["/bin/sh", "-c", _SCRIPT, "stockade-thawer", freezer_folder],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        cwd="/",
        env={},
        start_new_session=True,
    )
