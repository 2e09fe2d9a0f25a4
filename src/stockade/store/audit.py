"""Writes the audit trail, and reads it."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from msgspec.structs import asdict
from sqlalchemy import Connection, Select, bindparam, insert, select, tuple_

from stockade.model.result import new_id
from stockade.store.database import Database
from stockade.store.record import AuditRow, Record
from stockade.store.schema import audit_chains
from stockade.store.schema import execution_runs as runs

_KNOWN = select(runs.c.id).where(runs.c.id.in_(bindparam("ids")))
_HEAD = select(audit_chains.c.sequence, audit_chains.c.hash).where(audit_chains.c.writer == bindparam("writer"))
_END = 2**62
_PAGE_BYTES = 16 << 20


class AuditTrail:
    """Each instance is one writer, with a hash chain of its own, so that servers never wait for each other."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._writer = new_id()
        head = database.upsert(audit_chains)
        self._move_head = head.on_conflict_do_update(
            index_elements=["writer"], set_={"sequence": head.excluded.sequence, "hash": head.excluded.hash}
        )

    def add(self, records: list[Record]) -> None:
        """A record that is there already is passed over, so a batch may be replayed. One thread at a time."""
        fresh = {record.id: record for record in records}
        with self._database.writing() as connection:
            for known in connection.scalars(_KNOWN, {"ids": list(fresh)}):
                del fresh[known]
            if not fresh:
                return
            sequence, link = connection.execute(_HEAD, {"writer": self._writer}).first() or (0, "")
            rows = []
            for record in fresh.values():
                sequence += 1
                link = _storable(record).link(self._writer, sequence, link)
                head = {"writer": self._writer, "sequence": sequence, "hash": link}
                rows.append(asdict(record) | head)
            connection.execute(insert(runs), rows)
            connection.execute(self._move_head, head)

    def find(self, run_id: str) -> AuditRow | None:
        with self._database.reading() as connection:
            row = connection.execute(select(runs).where(runs.c.id == run_id)).mappings().first()
        return AuditRow.of(row) if row else None

    def page(self, tenant: str | None, limit: int, before: int | None = None) -> tuple[list[AuditRow], int | None]:
        """Newest first, and the `before` of the next page if there is one. Stored output may shorten a page."""
        before = _END if before is None else before
        if tenant is None or self._database.is_sqlite:  # which seeks by only the first column of the pair below
            query = _rows_of(tenant).where(runs.c.position < before).order_by(runs.c.position.desc())
        else:
            # With a plain equality, PostgreSQL may walk back through every other tenant's newer rows.
            earlier = tuple_(runs.c.tenant_id, runs.c.position) < (tenant, before)
            query = select(runs).where(earlier, runs.c.tenant_id >= tenant)
            query = query.order_by(runs.c.tenant_id.desc(), runs.c.position.desc())
        rows: list[AuditRow] = []
        size_bytes = 0
        with self._database.snapshot() as connection:
            for columns in connection.execute(query.limit(limit + 1), execution_options={"yield_per": 50}).mappings():
                if len(rows) == limit or size_bytes > _PAGE_BYTES:
                    return rows, rows[-1].position
                rows.append(AuditRow.of(columns))
                size_bytes += sum(len(columns[name] or b"") for name in ("code", "stdout", "stderr"))
        return rows, None

    def export(self, tenant: str | None = None, since: datetime | None = None) -> Iterator[AuditRow]:
        query = _rows_of(tenant)
        with self._database.snapshot() as connection:
            yield from oldest_first(connection, query.where(runs.c.created_at >= since) if since else query)


def oldest_first(connection: Connection, query: Select[Any]) -> Iterator[AuditRow]:
    with connection.execute(query.order_by(runs.c.position), execution_options={"yield_per": 200}) as rows:
        yield from map(AuditRow.of, rows.mappings())


def _rows_of(tenant: str | None) -> Select[Any]:
    return select(runs) if tenant is None else select(runs).where(runs.c.tenant_id == tenant)


def _storable(record: Record) -> Record:
    """PostgreSQL's text cannot hold NUL, and one such record would block every later one."""
    for name in ("tenant_id", "task_id", "language"):
        if "\0" in (text := getattr(record, name) or ""):
            setattr(record, name, text.replace("\0", "\ufffd"))
    return record
