"""The table of jobs as the serving loop uses it: from threads, and with calls that come together in one batch."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, TypeVar

from stockade.jobs.batcher import Batcher
from stockade.model.errors import StockadeError
from stockade.model.result import new_id
from stockade.store.chores import Outage
from stockade.store.job_records import NewJob, StoredJob
from stockade.store.store import Store

if TYPE_CHECKING:
    from stockade.store.job_table import JobTable

T = TypeVar("T")

_RETRY_S = 0.5


class Books:
    def __init__(self, store: Store) -> None:
        self.server = new_id()
        self.outage = Outage("keep track of jobs")
        self.add = Batcher[NewJob, StoredJob | StockadeError](lambda batch: self._table().add(batch), pause_s=0.004)
        self.fetch = Batcher[str, StoredJob | None](lambda ids: self._table().fetch(ids))
        self.is_open = Batcher[str, bool](lambda ids: self._table().are_open(ids))
        self.finish = Batcher(self._save_endings, pause_s=0.01)
        self.let_go = Batcher[str, None](lambda ids: self._table().let_go(ids), pause_s=0.1)
        self._store = store
        self._loaded_table: JobTable | None = None

    async def ask(self, call: "Callable[[JobTable], T]") -> T:
        return await asyncio.to_thread(lambda: call(self._table()))

    async def insist(self, attempt: Callable[[], Awaitable[T]]) -> T:
        while True:
            try:
                return await attempt()
            except Exception as error:
                self.outage.failed(error)
                await asyncio.sleep(_RETRY_S)

    def _save_endings(self, batch: list[StoredJob]) -> list[bool]:
        """The audit rows go first, so that no result stands without one even if this host never comes back."""
        self._store.ship()
        return self._table().finish(batch)

    def _table(self) -> "JobTable":
        """Call it in a thread: the first call loads the database's libraries."""
        if not self._loaded_table:
            database = self._store.tables().database
            from stockade.store.job_table import JobTable

            self._loaded_table = JobTable(database, self.server)
        return self._loaded_table
