"""Installs Debian packages into a tar file, and reads back which ones it holds."""

import email
import os
import shlex
import shutil
import subprocess
import tarfile
from pathlib import Path

from stockade.images.definition import Package
from stockade.model.errors import HostError

_WITHOUT_MANUALS = (
    "path-exclude=/usr/share/info/*",
    "path-exclude=/usr/share/locale/*",
    "path-exclude=/usr/share/doc/*",
    "path-include=/usr/share/doc/*/copyright",
    "force-unsafe-io",
)
# Every file gets this time, so that the same packages give the same image. Python's bytecode is then checked by hash.
_EPOCH = "1700000000"


def preferences(pins: list[Package]) -> str:
    """apt takes a pinned version if any source has it, and otherwise the newest.

    The other packages of the same source are held too, since they tend to need exactly that version.
    """
    stanza = "Package: {}\nPin: version {}\nPin-Priority: 1001\n\n"
    own = [stanza.format(package.name, package.version) for package in pins]
    return "".join(dict.fromkeys(own + [stanza.format(f"src:{package.source}", package.version) for package in pins]))


def bootstrap(suite: str, sources: list[str], packages: list[str], pins: list[Package], target: str) -> None:
    """apt checks each package against the archive's signed index."""
    if not shutil.which("mmdebstrap"):
        raise HostError(
            "building an image needs Linux and mmdebstrap: sudo apt-get install mmdebstrap debian-archive-keyring"
        )
    pins_path = Path(target).with_suffix(".pins")
    pins_path.write_text(preferences(pins))
    command = [
        "mmdebstrap",
        "--variant=essential",
        "--format=tar",
        f"--include={','.join(packages)}",
        *(f"--dpkgopt={option}" for option in _WITHOUT_MANUALS),
        f"--setup-hook=upload {shlex.quote(str(pins_path))} /etc/apt/preferences.d/stockade",
        "--",
        suite,
        target,
        *sources,
    ]
    env = os.environ | {"SOURCE_DATE_EPOCH": _EPOCH}
    done = subprocess.run(command, env=env, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    if done.returncode:
        said = "\n".join(done.stdout.decode(errors="replace").splitlines()[-15:])
        raise HostError(f"mmdebstrap failed with exit code {done.returncode}:\n{said}")


def installed(tar: tarfile.TarFile) -> list[Package]:
    status = tar.extractfile("./var/lib/dpkg/status")
    assert status
    records = map(email.message_from_string, status.read().decode().strip().split("\n\n"))
    return sorted(
        Package(r["Package"], r["Version"], r["Architecture"], r.get("Source", r["Package"]).split()[0])
        for r in records
    )
