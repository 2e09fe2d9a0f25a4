"""Tells who a key belongs to, from a copy of the keys that a thread keeps fresh."""

import asyncio
import contextlib
import time

from stockade.model.errors import InvalidSettings, Unauthorized, Unavailable
from stockade.store.chores import Chore
from stockade.store.keyring import KEYLESS, Caller, Keyring, hash_key, saved_keyring
from stockade.store.store import Store

_REFRESH_S = 0.4
# However many wrong keys arrive, the database is asked no more often than this.
_LEAST_GAP_S = 0.05
_PATIENCE_S = 1
_PATIENCE_AT_START_S = 10


class Doorman:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._loop = asyncio.get_running_loop()
        self._keyring: Keyring | None = saved_keyring(store.settings)
        self._failure: Exception | None = None
        self._read_from = 0.0  # when the last finished attempt began
        self._closed = False
        self._attempted = asyncio.Event()
        self._chore = Chore("read the keys", _REFRESH_S, self._read)

    async def start(self) -> None:
        """The saved copy is trusted at once only for SQLite, where whoever changes a key shares the data folder."""
        if self._store.settings.postgres_url or not self._keyring:
            await self.refresh()
        if isinstance(self._failure, InvalidSettings):
            raise self._failure

    @property
    def keyless(self) -> bool:
        return self._keyring is not None and not self._keyring.made

    def check(self) -> Keyring:
        if not self._keyring:
            raise Unavailable("the keys are not known yet, because the database cannot be reached")
        return self._keyring

    async def identify(self, key: str | None, may_be_keyless: bool) -> Caller:
        keyring = self.check()
        if not key:
            if keyring.made or not may_be_keyless:
                raise Unauthorized("this server needs a key, as a Bearer token or a Basic password")
            return KEYLESS
        key_hash = hash_key(key)
        if key_hash not in keyring.tenants:
            await self.refresh()  # it may have been made just now
        if tenant := self.check().tenants.get(key_hash):
            return Caller(tenant, key_hash)
        raise Unauthorized("the key is unknown or revoked")

    def check_not_revoked(self, caller: Caller) -> None:
        """For a run that starts some time after its caller was let in."""
        if caller.key_hash and caller.key_hash in self.check().revoked:
            raise Unauthorized("the key has been revoked")

    async def refresh(self) -> None:
        """The first reading also loads the database's libraries, and may migrate it."""
        since, patience_s = time.monotonic(), _PATIENCE_S if self._read_from else _PATIENCE_AT_START_S
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(patience_s):
                await asyncio.sleep(self._read_from + _LEAST_GAP_S - time.monotonic())
                while self._read_from <= since:
                    self._chore.wake()
                    await self._attempted.wait()

    def close(self) -> None:
        self._closed = True
        self._chore.stop(_PATIENCE_S, once_more=False)

    def _read(self) -> None:
        began = time.monotonic()
        try:
            if not self._read_from:  # a change on this host need not wait for the libraries
                self._keyring = saved_keyring(self._store.settings) or self._keyring
            self._keyring, self._failure = self._store.tables().keys.keyring(), None
        except Exception as error:
            self._failure = error
            raise
        finally:
            if not self._closed:
                self._loop.call_soon_threadsafe(self._announce, began)

    def _announce(self, began: float) -> None:
        self._read_from = began
        self._attempted.set()
        self._attempted = asyncio.Event()
