"""Makes, lists and revokes keys. Only their hashes are stored."""

import contextlib
import secrets
from datetime import UTC, datetime

import msgspec
from msgspec import Struct
from sqlalchemy import func, insert, select, update

from stockade.model.errors import InvalidRequest, NotFound
from stockade.model.request import Label
from stockade.settings import Settings
from stockade.store.database import Database
from stockade.store.keyring import Keyring, hash_key, save_keyring
from stockade.store.schema import api_keys

_PREFIX = "stk_"
_ID_DIGITS = 12
_COUNTS = select(func.count(), func.count(api_keys.c.revoked_at))


class KeyInfo(Struct, frozen=True):
    id: str  # the start of the hash
    key_hash: str
    tenant_id: str
    created_at: datetime
    revoked_at: datetime | None


class Keys:
    def __init__(self, settings: Settings, database: Database) -> None:
        self._settings = settings
        self._database = database
        self._keyring: Keyring | None = None

    def create(self, tenant: str, *, only_first: bool = False) -> str | None:
        """The new key. With `only_first`, None if one has been made before."""
        try:
            msgspec.convert(tenant.encode().decode(), Label)
        except ValueError:
            raise InvalidRequest(f"a tenant is 1 to 256 characters, none a control, not {tenant!r:.100}") from None
        key = _PREFIX + secrets.token_hex(32)
        with self._database.writing(alone=True) as connection:
            if only_first and connection.scalar(_COUNTS):
                return None
            row = {"key_hash": hash_key(key), "tenant_id": tenant, "created_at": datetime.now(UTC)}
            connection.execute(insert(api_keys), row)
        self.keyring()
        return key

    def all(self) -> list[KeyInfo]:
        with self._database.reading() as connection:
            rows = connection.execute(select(api_keys).order_by(api_keys.c.created_at)).mappings()
            return [KeyInfo(row["key_hash"][:_ID_DIGITS], **row) for row in rows]

    def revoke(self, key_or_id: str) -> KeyInfo:
        given = key_or_id.strip()
        wanted = hash_key(given) if given.startswith(_PREFIX) else given.lower()
        info = next((info for info in self.all() if wanted in (info.id, info.key_hash)), None)
        if not info:
            raise NotFound("there is no such key. Give the key itself, or its id from `stockade keys list`")
        with self._database.writing() as connection:
            in_force = (api_keys.c.key_hash == info.key_hash) & api_keys.c.revoked_at.is_(None)
            connection.execute(update(api_keys).where(in_force).values(revoked_at=datetime.now(UTC)))
        self.keyring()
        return info

    def keyring(self) -> Keyring:
        """The keys now. They are read, and copied to the data folder, only when they have changed."""
        with self._database.reading() as connection:
            made, revoked = connection.execute(_COUNTS).one()
        if not self._keyring or (self._keyring.made, len(self._keyring.revoked)) != (made, revoked):
            keys = self.all()
            in_force = {key.key_hash: key.tenant_id for key in keys if not key.revoked_at}
            self._keyring = Keyring(in_force, frozenset(key.key_hash for key in keys if key.revoked_at))
            with contextlib.suppress(OSError):  # a full disk must not hold up a revocation
                save_keyring(self._settings, self._keyring)
        return self._keyring
