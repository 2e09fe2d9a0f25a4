"""What an image holds, and the record of the exact inputs that it was built from."""

import os

import msgspec
from msgspec import Struct

from stockade.model.errors import InvalidRequest
from stockade.settings import parse, read_toml

LOCK_IN_IMAGE = "/usr/share/stockade-lock.json"
SHIPPED_LOCK = os.path.join(os.path.dirname(__file__), "lock.json")  # of the image `full`, and so of all

_FILE = os.path.join(os.path.dirname(__file__), "definition.toml")


class _Tier(Struct, frozen=True, forbid_unknown_fields=True):
    languages: list[str]
    packages: list[str]
    most_bytes: int


class _File(Struct, frozen=True, forbid_unknown_fields=True):
    suite: str
    sources: list[str]
    drop: list[str]
    images: dict[str, _Tier]


class Definition(Struct, frozen=True, kw_only=True):
    name: str
    suite: str
    sources: list[str]
    drop: list[str]
    languages: list[str]
    packages: list[str]
    most_bytes: int | None


class Package(Struct, frozen=True, order=True):
    name: str
    version: str
    architecture: str
    source: str


class Lock(Struct, frozen=True, kw_only=True):
    """Given to a later build, it pins the version of every package."""

    suite: str
    sources: list[str]
    languages: list[str]
    asked: list[str]
    packages: list[Package]


def definitions() -> dict[str, Definition]:
    file = parse(read_toml(_FILE), _File, _FILE)
    found: dict[str, Definition] = {}
    languages: list[str] = []
    packages: list[str] = []
    for name, tier in file.images.items():
        languages, packages = languages + tier.languages, packages + tier.packages
        found[name] = Definition(
            name=name,
            suite=file.suite,
            sources=file.sources,
            drop=file.drop,
            languages=languages,
            packages=packages,
            most_bytes=tier.most_bytes,
        )
    return found


def read_lock(path: str) -> Lock:
    try:
        with open(path, encoding="utf-8-sig") as file:
            return msgspec.json.decode(file.read(), type=Lock)
    except (OSError, UnicodeDecodeError, msgspec.DecodeError) as error:
        raise InvalidRequest(f"cannot read {path} as an image's lock.json: {error}") from None
