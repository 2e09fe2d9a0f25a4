"""The keys as a server holds them in memory, and the copy in the data folder that lets it start without a database."""

import hashlib
import os
import tempfile
from typing import NamedTuple

import msgspec
from msgspec import Struct

from stockade.settings import Settings
from stockade.store.folder import data_path, sqlite_path


class Caller(NamedTuple):
    """Who is asking. Without a key there is no tenant: the caller may name any, and sees them all."""

    tenant: str | None
    key_hash: str | None

    def sees(self, tenant: str) -> bool:
        return self.tenant in (None, tenant)


KEYLESS = Caller(None, None)


class Keyring(Struct, frozen=True):
    """Revoked keys count as made, so that revoking the last key does not open the server."""

    tenants: dict[str, str] = {}  # by the hash of each key that is in force
    revoked: frozenset[str] = frozenset()

    @property
    def made(self) -> int:
        return len(self.tenants) + len(self.revoked)


def hash_key(key: str) -> str:
    """A key is 256 random bits, so a slow hash would add nothing."""
    return hashlib.sha256(key.encode(errors="replace")).hexdigest()


def save_keyring(settings: Settings, keyring: Keyring) -> None:
    with tempfile.NamedTemporaryFile(dir=settings.data_folder, prefix=".keyring-", delete=False) as file:
        try:
            file.write(msgspec.json.encode(keyring))
            file.flush()
            os.replace(file.name, _path(settings))
        except OSError:
            os.unlink(file.name)
            raise


def saved_keyring(settings: Settings) -> Keyring | None:
    if not settings.postgres_url and not os.path.exists(sqlite_path(settings)):
        return Keyring()
    try:
        with open(_path(settings), "rb") as file:
            return msgspec.json.decode(file.read(), type=Keyring)
    except (OSError, msgspec.DecodeError):
        return None


def _path(settings: Settings) -> str:
    return data_path(settings, f"keyring-{hash_key(settings.postgres_url or '')[:8]}.json")
