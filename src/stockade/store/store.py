"""The one handle on the database and the spool. SQLAlchemy is loaded by the first thread that needs it."""

import itertools
import threading
from typing import TYPE_CHECKING, NamedTuple, Self

from stockade.settings import Settings
from stockade.store.spool import Spool
from stockade.store.under_way import UnderWay

if TYPE_CHECKING:
    from stockade.store.audit import AuditTrail
    from stockade.store.database import Database
    from stockade.store.keys import Keys


class Tables(NamedTuple):
    database: "Database"
    keys: "Keys"
    audit: "AuditTrail"


class Store:
    """Its methods block. A server calls them from threads."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.spool = Spool(settings)
        self.under_way = UnderWay(settings)
        self._tables: Tables | None = None
        self._loading = threading.Lock()
        self._shipping = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.spool.close()
        self.under_way.close()
        if self._tables:
            self._tables.database.close()

    def tables(self) -> Tables:
        with self._loading:
            if not self._tables:
                from stockade.store.audit import AuditTrail
                from stockade.store.database import Database
                from stockade.store.keys import Keys

                database = Database(self.settings)
                self._tables = Tables(database, Keys(self.settings, database), AuditTrail(database))
            return self._tables

    def ship(self, *, orphans: bool = False) -> None:
        """Move the spool into the database; with `orphans`, also what dead processes left behind."""
        with self._shipping:
            if orphans:
                self.spool.adopt_orphans()
            try:
                for batch in itertools.chain(self.spool.batches(), self.under_way.orphans() if orphans else ()):
                    self.tables().audit.add(batch)
            except Exception:
                self.spool.sync()
                raise
