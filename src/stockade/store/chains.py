"""Checks the audit trail's hash chains, and moves their old ends into archives."""

import hashlib
import os
from collections.abc import Iterable
from datetime import UTC, datetime
from itertools import takewhile
from typing import NamedTuple

import msgspec
from sqlalchemy import delete, insert, select

from stockade.model.errors import InvalidRequest
from stockade.store.audit import oldest_first
from stockade.store.database import Database
from stockade.store.folder import open_private
from stockade.store.record import AuditRow
from stockade.store.schema import audit_archives, audit_chains
from stockade.store.schema import execution_runs as runs


class Link(NamedTuple):
    sequence: int
    hash: str


_START = Link(0, "")
_ARCHIVED = select(audit_archives).order_by(audit_archives.c.sequence)


class Inspection(NamedTuple):
    rows: int
    heads: dict[str, Link]
    problems: list[str]


def verify(database: Database, archives: Iterable[str] = ()) -> Inspection:
    """Follow every chain from its start, or from where its archives end, to its recorded head."""
    with database.snapshot() as connection:
        archived = connection.execute(_ARCHIVED).all()
        heads = {row.writer: Link(row.sequence, row.hash) for row in connection.execute(select(audit_chains))}
        reached = {row.writer: Link(row.sequence, row.hash) for row in archived}
        count, problems = 0, []
        try:
            for row in oldest_first(connection, select(runs)):
                count += 1
                problems += _follow(reached, row)
        except (ValueError, TypeError) as error:
            return Inspection(count, heads, [*problems, f"a row after the first {count} cannot be read: {error}"])
    for writer in heads.keys() | reached.keys():
        if (head := heads.get(writer, _START)) != (last := reached.get(writer, _START)):
            problems.append(f"writer {writer}: the rows end at {last.sequence}, off its head at {head.sequence}")
    digests = {row.file_sha256 for row in archived}
    problems += [f"{path} is not an archive as it was written" for path in archives if _digest(path) not in digests]
    return Inspection(count, heads, problems)


def archive(database: Database, before: datetime, path: str) -> int:
    """Write the oldest rows to a new file, up to the first that is not from before this time, and delete them."""
    with database.snapshot() as connection:
        reached = {row.writer: Link(row.sequence, row.hash) for row in connection.execute(_ARCHIVED)}
        old = takewhile(lambda row: row.created_at < before, oldest_first(connection, select(runs)))
        count, last_rows = _write_archive(path, old, reached)
    if not count:
        return 0
    file = {"file": os.path.abspath(path), "file_sha256": _digest(path), "created_at": datetime.now(UTC)}
    with database.writing() as connection:
        for row in last_rows:
            link = {"writer": row.writer, "sequence": row.sequence, "hash": row.hash}
            connection.execute(insert(audit_archives), link | file)
        covered = select(audit_archives).where(
            audit_archives.c.writer == runs.c.writer, audit_archives.c.sequence >= runs.c.sequence
        )
        connection.execute(delete(runs).where(runs.c.position <= max(r.position for r in last_rows), covered.exists()))
    return count


def _follow(reached: dict[str, Link], row: AuditRow) -> list[str]:
    last, reached[row.writer] = reached.get(row.writer, _START), Link(row.sequence, row.hash)
    if row.sequence != last.sequence + 1:
        return [f"writer {row.writer}: row {row.sequence} (run {row.id}) follows row {last.sequence}"]
    if row.hash != row.record().link(row.writer, row.sequence, last.hash):
        return [f"writer {row.writer}: row {row.sequence} (run {row.id}) does not match its hash"]
    return []


def _write_archive(path: str, rows: Iterable[AuditRow], reached: dict[str, Link]) -> tuple[int, list[AuditRow]]:
    """How many rows were written, and the last of each writer. The file is on disk when this returns."""
    count, last_rows = 0, {}
    try:
        with open(path, "xb", opener=open_private) as file:
            try:
                for row in rows:
                    if problems := _follow(reached, row):
                        raise InvalidRequest(f"nothing was archived, because the trail is broken: {problems[0]}")
                    file.write(msgspec.json.encode(row) + b"\n")
                    count, last_rows[row.writer] = count + 1, row
                file.flush()
                os.fsync(file.fileno())
            except BaseException:
                count = 0
                raise
            finally:
                if not count:
                    os.unlink(path)
        folder = os.open(os.path.dirname(os.path.abspath(path)), os.O_RDONLY)
        os.fsync(folder)
        os.close(folder)
    except OSError as error:
        raise InvalidRequest(f"cannot write {path}: {error.strerror}") from None
    return count, list(last_rows.values())


def _digest(path: str) -> str:
    try:
        with open(path, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InvalidRequest(f"cannot read {path}: {error.strerror}") from None
