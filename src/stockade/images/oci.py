"""Wraps one layer as an archive that is both an OCI image layout and what `docker load` reads."""

import hashlib
import os
import tarfile
from collections.abc import Mapping
from typing import Any

import msgspec

from stockade.backends.identity import USER
from stockade.backends.protocol import WORKSPACE
from stockade.images.layer import add_bytes

_KIND = "application/vnd.oci.image.{}"


def write_archive(layer_path: str, tag: str, architecture: str, labels: Mapping[str, str], target: str) -> bytes:
    """Returns the image's configuration, whose digest is the image's ID."""
    with open(layer_path, "rb") as file:
        layer = _descriptor("layer.v1.tar", hashlib.file_digest(file, "sha256"), os.path.getsize(layer_path))
    config_bytes = msgspec.json.encode(
        {
            "architecture": architecture,
            "os": "linux",
            "config": {
                "User": USER,
                "WorkingDir": WORKSPACE,
                "Env": ["PATH=/usr/local/bin:/usr/bin:/bin"],
                "Labels": labels,
            },
            "rootfs": {"type": "layers", "diff_ids": [layer["digest"]]},
            "history": [{"created_by": "stockade image build"}],
        }
    )
    config = _descriptor("config.v1+json", hashlib.sha256(config_bytes), len(config_bytes))
    manifest_bytes = msgspec.json.encode(
        {"schemaVersion": 2, "mediaType": _KIND.format("manifest.v1+json"), "config": config, "layers": [layer]}
    )
    manifest = _descriptor("manifest.v1+json", hashlib.sha256(manifest_bytes), len(manifest_bytes))
    names = {
        "io.containerd.image.name": f"docker.io/library/{tag}",
        "org.opencontainers.image.ref.name": tag.rpartition(":")[2],
    }
    documents = {
        "oci-layout": {"imageLayoutVersion": "1.0.0"},
        "index.json": {"schemaVersion": 2, "manifests": [manifest | {"annotations": names}]},
        "manifest.json": [{"Config": _path(config), "RepoTags": [tag], "Layers": [_path(layer)]}],
    }
    with tarfile.open(target, "w") as out, open(layer_path, "rb") as file:
        for name, document in documents.items():
            add_bytes(out, name, msgspec.json.encode(document))
        add_bytes(out, _path(manifest), manifest_bytes)
        add_bytes(out, _path(config), config_bytes)
        member = tarfile.TarInfo(_path(layer))
        member.size = layer["size"]
        out.addfile(member, file)
    return config_bytes


def _descriptor(kind: str, digest: Any, size: int) -> dict[str, Any]:
    return {"mediaType": _KIND.format(kind), "digest": f"sha256:{digest.hexdigest()}", "size": size}


def _path(descriptor: Mapping[str, Any]) -> str:
    return f"blobs/{descriptor['digest'].replace(':', '/')}"
