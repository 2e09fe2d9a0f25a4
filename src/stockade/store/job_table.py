"""Jobs in the database, which has the last word on each. Most methods take a batch, to share one commit."""

import base64
import os
import time
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

import msgspec
from sqlalchemy import Connection, bindparam, delete, func, select, update

from stockade.model.errors import InvalidRequest, OverQuota, StockadeError
from stockade.model.result import Result
from stockade.store.database import Database
from stockade.store.job_records import NewJob, Order, StoredJob
from stockade.store.schema import jobs, servers, webhook_secrets

# A server that has not been heard from for this long has its jobs taken over.
LEASE_S = 5
_BEAT_S = 1
# A tenant this far below its quota of jobs is counted once a second, and not at each submission.
_FAR_BELOW = 1000
_EXPIRED_AT_ONCE = 2000

_AMONG = jobs.c.id.in_(bindparam("ids"))
_UNFINISHED = jobs.c.finished_at.is_(None)
_FETCH = select(jobs).where(_AMONG)
_OPEN = select(jobs.c.id).where(_AMONG, _UNFINISHED)
_STILL_OPEN = _OPEN.order_by(jobs.c.id).with_for_update()
_CHANGE = update(jobs).where(jobs.c.id == bindparam("job"))
_LINE = select(jobs.c.id, jobs.c.tenant_id, jobs.c.language).order_by(jobs.c.created_at)
_decode_order = msgspec.msgpack.Decoder(Order).decode
_decode_result = msgspec.msgpack.Decoder(Result).decode


class JobTable:
    """One server's view of the jobs."""

    def __init__(self, database: Database, server: str) -> None:
        self._database = database
        self._server = server
        self._beat_at = self._counted_at = 0.0
        self._unfinished: dict[str, int] = {}
        self._given_up = self._has_beaten = False
        self._insert = jobs.insert()

    def add(self, batch: list[NewJob]) -> list[StoredJob | StockadeError]:
        """For each: the job itself, an earlier one with its idempotency key, or why it is refused."""
        if time.monotonic() - self._counted_at > _BEAT_S:
            self._unfinished, self._counted_at = {}, time.monotonic()
        unsure = {new.job.tenant for new in batch if not self._is_far_below_quota(new)}
        accepted: dict[object, NewJob] = {}
        with self._database.writing(alone=bool(unsure) or any(new.idempotency_key for new in batch)) as connection:
            for tenant in unsure:
                count = select(func.count()).where(_UNFINISHED, jobs.c.tenant_id == tenant)
                self._unfinished[tenant] = connection.execute(count).scalar_one()
            answers = [self._judge(connection, new, accepted) for new in batch]
            if accepted:
                connection.execute(self._insert, [_row(new) for new in accepted.values()])
                if time.monotonic() - self._beat_at > 2 * _BEAT_S:
                    self._beat(connection, time.time())
        return answers

    def fetch(self, ids: list[str]) -> list[StoredJob | None]:
        with self._database.reading() as connection:
            found = {row.id: _job(row) for row in connection.execute(_FETCH, {"ids": ids})}
        return [found.get(job_id) for job_id in ids]

    def are_open(self, ids: list[str]) -> list[bool]:
        with self._database.reading() as connection:
            found = set(connection.scalars(_OPEN, {"ids": ids}))
        return [job_id in found for job_id in ids]

    def finish(self, batch: list[StoredJob]) -> list[bool]:
        """Whether each ending stands. Only a job's first does."""
        with self._database.writing() as connection:
            still_open = set(connection.scalars(_STILL_OPEN, {"ids": [job.id for job in batch]}))
            if endings := [_ending(job) for job in batch if job.id in still_open]:
                connection.execute(_CHANGE, endings)
        return [job.id in still_open for job in batch]

    def cancel(self, job_id: str) -> None:
        """Its owner finds out, stops it, and lets go of it."""
        with self._database.writing() as connection:
            change = update(jobs).where(jobs.c.id == job_id, _UNFINISHED)
            connection.execute(change.values(state="cancelled", finished_at=time.time()))

    def let_go(self, ids: list[str]) -> list[None]:
        with self._database.writing() as connection:
            connection.execute(update(jobs).where(_AMONG).values(owner=None), {"ids": ids})
        return [None] * len(ids)

    def report(self, running: list[str]) -> list[str]:
        """Say that this server is alive and which jobs it has started, and learn which of its jobs were cancelled."""
        with self._database.writing() as connection:
            self._beat(connection, time.time())
            if running:
                free = select(jobs.c.id).where(_AMONG, _UNFINISHED).with_for_update(skip_locked=True)
                connection.execute(update(jobs).where(jobs.c.id.in_(free)).values(state="running"), {"ids": running})
            cancelled = select(jobs.c.id).where(jobs.c.owner == self._server, jobs.c.state == "cancelled")
            ids = list(connection.scalars(cancelled))
        self._beat_at = time.monotonic()
        return ids

    def was_given_up(self) -> bool:
        """Whether, since this was last asked, the server was so long silent that another took its jobs."""
        was, self._given_up = self._given_up, False
        return was

    def take_over(self) -> bool:
        """Become the owner of what dead servers left. True if there was such a server."""
        dead = select(servers.c.id).where(servers.c.seen_at < time.time() - LEASE_S, servers.c.id != self._server)
        with self._database.reading() as connection:
            if not connection.scalar(dead):
                return False
        with self._database.writing(alone=True) as connection:
            names = list(connection.scalars(dead.with_for_update()))
            theirs = update(jobs).where(jobs.c.owner.in_(names))
            connection.execute(theirs.where(jobs.c.state == "running").values(state="queued"))
            connection.execute(theirs.values(owner=self._server))
            connection.execute(delete(servers).where(servers.c.id.in_(names)))
            self._beat(connection, time.time())
        return True

    def owned(self) -> Iterable[Any]:
        """The id, tenant and language of each of this server's jobs, oldest first."""
        with self._database.reading() as connection:
            return connection.execute(_LINE.where(jobs.c.owner == self._server)).all()

    def resign(self) -> None:
        """Let another server take over at once."""
        with self._database.writing() as connection:
            self._beat(connection, 0)

    def expire(self, finished_before: float) -> None:
        old = select(jobs.c.id).where(jobs.c.finished_at < finished_before, jobs.c.owner.is_(None))
        with self._database.reading() as connection:
            ids = list(connection.scalars(old.limit(_EXPIRED_AT_ONCE)))
        if ids:
            with self._database.writing() as connection:
                connection.execute(delete(jobs).where(_AMONG), {"ids": ids})

    def webhook_secret(self, tenant: str) -> str:
        """Made when it is first asked for."""
        query = select(webhook_secrets.c.secret).where(webhook_secrets.c.tenant_id == tenant)
        with self._database.reading() as connection:
            if not connection.scalar(query):
                row = {"tenant_id": tenant, "secret": "whsec_" + base64.b64encode(os.urandom(32)).decode()}
                connection.execute(self._database.upsert(webhook_secrets).on_conflict_do_nothing(), row)
            return str(connection.scalar(query))

    def _is_far_below_quota(self, new: NewJob) -> bool:
        most = new.most_unfinished
        return most is None or self._unfinished.get(new.job.tenant, most) + _FAR_BELOW < most

    def _judge(self, connection: Connection, new: NewJob, accepted: dict[object, NewJob]) -> StoredJob | StockadeError:
        tenant, key = new.job.tenant, new.idempotency_key
        if key:
            same_key = select(jobs).where(jobs.c.idempotency_key == key, jobs.c.tenant_id == tenant)
            twin, row = accepted.get((tenant, key)), connection.execute(same_key).first()
            if earlier := twin.job if twin else _job(row) if row else None:
                if earlier.order == new.job.order:
                    return earlier
                return InvalidRequest(f"the idempotency key was used for a different request, job {earlier.id}")
        if new.most_unfinished is not None:
            if self._unfinished[tenant] >= new.most_unfinished:
                message = f"tenant {tenant!r} has reached its quota of {new.most_unfinished} queued_jobs"
                return OverQuota(message, quota="queued_jobs")
            self._unfinished[tenant] += 1
        accepted[(tenant, key) if key else new.job.id] = new
        return new.job

    def _beat(self, connection: Connection, seen_at: float) -> None:
        if not connection.execute(update(servers).where(servers.c.id == self._server).values(seen_at=seen_at)).rowcount:
            beat = self._database.upsert(servers).values(id=self._server, seen_at=seen_at)
            connection.execute(beat.on_conflict_do_nothing())
            self._given_up |= self._has_beaten
        self._has_beaten = True


def _row(new: NewJob) -> dict[str, Any]:
    job = new.job
    return {
        "id": job.id,
        "tenant_id": job.tenant,
        "language": new.language,
        "idempotency_key": new.idempotency_key,
        "state": job.state,
        "owner": job.owner,
        "key_hash": job.key_hash,
        "created_at": job.created_at.timestamp(),
        "order": new.encoded_order,
    }


def _ending(job: StoredJob) -> dict[str, Any]:
    return {
        "job": job.id,
        "state": job.state,
        "owner": job.owner,
        "finished_at": job.finished_at and job.finished_at.timestamp(),
        "error": job.error and job.error.replace("\0", "\ufffd"),
        "result": job.result and msgspec.msgpack.encode(job.result),
    }


def _job(row: Any) -> StoredJob:
    return StoredJob(
        id=row.id,
        state=row.state,
        error=row.error,
        created_at=datetime.fromtimestamp(row.created_at, UTC),
        finished_at=row.finished_at and datetime.fromtimestamp(row.finished_at, UTC),
        result=row.result and _decode_result(row.result),
        order=_decode_order(row.order),
        key_hash=row.key_hash,
        owner=row.owner,
    )
