"""Debian's kernel, unpacked into a cache and never installed."""

import fcntl
import lzma
import re
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from tests.vm.host import CHECKOUT, MissingOnHost, find_tool

METAPACKAGE = "linux-image-amd64"
MODULES = ("virtio_pci", "virtio_console", "9pnet_virtio", "9p", "overlay", "lzo-rle", "zram")
CACHE = CHECKOUT / ".cache/guest-kernel" / "+".join(MODULES)


@dataclass(frozen=True)
class Kernel:
    image: Path
    modules: Path
    """A folder of modules whose names sort in loading order."""


def fetch_kernel() -> Kernel:
    CACHE.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{CACHE}.lock", "w") as lock, tempfile.TemporaryDirectory(dir=CACHE.parent) as name:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not CACHE.exists():
            scratch = Path(name)
            _output_of("dpkg-deb", "--extract", _download(scratch), scratch / "tree")
            _keep_boot_files(scratch / "tree", scratch / "kept")
            (scratch / "kept").rename(CACHE)
    return Kernel(image=CACHE / "vmlinuz", modules=CACHE / "modules")


def _download(scratch: Path) -> Path:
    # The host's package lists may be absent, or name a kernel that the mirror has dropped. Private ones need no root.
    (scratch / "lists/partial").mkdir(parents=True)
    private = ("-o", f"Dir::State::Lists={scratch}/lists", "-o", f"Dir::Cache={scratch}")
    # One broken third-party source fails the update, so judge it by whether the kernel is listed afterwards.
    update = subprocess.run([find_tool("apt-get"), *private, "-qq", "update"], capture_output=True, text=True)
    listing = subprocess.run([find_tool("apt-cache"), *private, "depends", METAPACKAGE], capture_output=True, text=True)
    package = re.search(r"Depends: (linux-image-\S+)", listing.stdout)
    if not package:
        raise MissingOnHost(f"apt offers no {METAPACKAGE}; the guest needs a Debian amd64 host\n{update.stderr}")
    _output_of("apt-get", *private, "download", package[1], cwd=scratch)
    [archive] = scratch.glob("*.deb")
    return archive


def _keep_boot_files(tree: Path, kept: Path) -> None:
    [image] = tree.glob("boot/vmlinuz-*")
    version = image.name.removeprefix("vmlinuz-")
    (kept / "modules").mkdir(parents=True)
    shutil.copy(image, kept / "vmlinuz")

    base = tree if (tree / "lib/modules").exists() else tree / "usr"
    _output_of("depmod", "--basedir", base, version)
    plan = _output_of("modprobe", "--dirname", base, "--set-version", version, "--show-depends", "--all", *MODULES)
    for position, name in enumerate(dict.fromkeys(re.findall(r"^insmod (.+?\.ko(?:\.xz)?)\s", plan, re.MULTILINE))):
        module = Path(name)
        code = lzma.decompress(module.read_bytes()) if module.suffix == ".xz" else module.read_bytes()
        (kept / "modules" / f"{position:02}-{module.name.removesuffix('.xz')}").write_bytes(code)


def _output_of(tool: str, *arguments: str | Path, cwd: Path | None = None) -> str:
    return subprocess.run([find_tool(tool), *arguments], cwd=cwd, stdout=subprocess.PIPE, text=True, check=True).stdout
