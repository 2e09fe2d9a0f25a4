"""One build: from a definition to a folder that holds the root, the image and their records."""

import hashlib
import os
import shutil
import subprocess
import tarfile
import tempfile
from typing import NamedTuple

import msgspec

from stockade.images import debian, layer, oci, sbom
from stockade.images.definition import Definition, Lock, Package
from stockade.model.errors import HostError, InvalidRequest

_OUTPUTS = {"rootfs", "image.tar", "config.json", "lock.json", "sbom.cdx.json"}
_OCI_ARCHITECTURES = {"amd64", "arm64"}


class Built(NamedTuple):
    tag: str
    id: str
    size_bytes: int
    unpinned: list[Package]  # installed, though not in that version among the pins


def build(definition: Definition, folder: str, pins: list[Package], strict: bool) -> Built:
    """With `strict`, every package must be pinned. An earlier build is replaced only once the new one is whole."""
    try:
        os.makedirs(folder, exist_ok=True)
        if others := set(os.listdir(folder)) - _OUTPUTS:
            raise InvalidRequest(f"{folder} holds {min(others)!r}, which is not part of a build; name another folder")
        with tempfile.TemporaryDirectory(prefix=".building-", dir=os.path.dirname(os.path.abspath(folder))) as work:
            built = _build_in(work, definition, pins, strict)
            for name in _OUTPUTS:
                if name == "rootfs" and os.path.exists(f"{folder}/{name}"):
                    os.rename(f"{folder}/{name}", f"{work}/old")
                shutil.move(f"{work}/{name}", f"{folder}/{name}")
    except OSError as error:
        raise HostError(f"cannot build into {folder}: {error}") from None
    return built


def _build_in(work: str, definition: Definition, pins: list[Package], strict: bool) -> Built:
    tag, raw_path, layer_path = f"stockade:{definition.name}", f"{work}/raw.tar", f"{work}/layer.tar"
    debian.bootstrap(definition.suite, definition.sources, definition.packages, pins, raw_path)
    with tarfile.open(raw_path) as raw:
        lock = Lock(
            suite=definition.suite,
            sources=definition.sources,
            languages=definition.languages,
            asked=definition.packages,
            packages=debian.installed(raw),
        )
        unpinned = off_the_pins(lock.packages, pins)
        if strict and unpinned:
            raise HostError(
                f"the build does not match its lock: it got {listed(unpinned)}. If Debian has dropped the locked "
                "versions, name a snapshot of its archive with --source"
            )
        release = raw.extractfile("./etc/debian_version")
        assert release
        records = {
            "lock.json": msgspec.json.format(msgspec.json.encode(lock)) + b"\n",
            "sbom.cdx.json": sbom.cyclonedx(tag, lock, release.read().decode().strip()),
        }
        layer.harden(raw, definition.drop, {f"usr/share/stockade-{n}": d for n, d in records.items()}, layer_path)
    os.unlink(raw_path)
    size_bytes = os.path.getsize(layer_path)
    if definition.most_bytes and size_bytes > definition.most_bytes:
        raise HostError(f"{tag} came to {size_bytes} bytes, and may have {definition.most_bytes}")
    (architecture,) = {package.architecture for package in lock.packages} & _OCI_ARCHITECTURES
    labels = {"stockade.languages": ",".join(definition.languages)}
    records["config.json"] = oci.write_archive(layer_path, tag, architecture, labels, f"{work}/image.tar")
    for name, data in records.items():
        with open(f"{work}/{name}", "wb") as file:
            file.write(data)
    os.mkdir(f"{work}/rootfs")
    subprocess.run(["tar", "--extract", "--same-permissions", "-f", layer_path, "-C", f"{work}/rootfs"], check=True)
    return Built(tag, f"sha256:{hashlib.sha256(records['config.json']).hexdigest()}", size_bytes, unpinned)


def off_the_pins(packages: list[Package], pins: list[Package]) -> list[Package]:
    """A pin holds for any architecture."""
    pinned = {(pin.name, pin.version) for pin in pins}
    return [package for package in packages if (package.name, package.version) not in pinned]


def listed(packages: list[Package]) -> str:
    return ", ".join(f"{package.name} {package.version}" for package in packages)
