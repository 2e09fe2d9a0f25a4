"""An image's package list, as the CycloneDX document that scanners read."""

from urllib.parse import quote

import msgspec

from stockade.images.definition import Lock


def cyclonedx(name: str, lock: Lock, debian_version: str) -> bytes:
    components = [
        {
            "type": "library",
            "name": package.name,
            "version": package.version,
            "purl": f"pkg:deb/debian/{quote(package.name)}@{quote(package.version)}"
            f"?arch={package.architecture}&distro=debian-{debian_version}&upstream={quote(package.source)}",
        }
        for package in lock.packages
    ]
    return msgspec.json.encode(
        {
            "bomFormat": "CycloneDX",
            "specVersion": "1.5",
            "version": 1,
            "metadata": {"component": {"type": "container", "name": name}},
            "components": [{"type": "operating-system", "name": "debian", "version": debian_version}, *components],
        }
    )
