"""The tables, the same for SQLite and PostgreSQL. A change here needs a migration, and a new `REVISION`."""

from datetime import UTC, datetime

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    DateTime,
    Dialect,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    TypeDecorator,
)

REVISION = "1"


class Moment(TypeDecorator[datetime]):
    """A time in UTC. SQLite forgets the zone, and PostgreSQL answers in the session's."""

    impl = DateTime(timezone=True)
    cache_ok = True

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and (value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC))


Serial = BigInteger().with_variant(Integer, "sqlite")
metadata = MetaData()

api_keys = Table(
    "api_keys",
    metadata,
    Column("key_hash", Text, primary_key=True),
    Column("tenant_id", Text, nullable=False),
    Column("created_at", Moment, nullable=False),
    Column("revoked_at", Moment),
)

execution_runs = Table(
    "execution_runs",
    metadata,
    Column("position", Serial, primary_key=True),
    Column("id", Text, nullable=False),
    Column("created_at", Moment, nullable=False),
    Column("tenant_id", Text, nullable=False),
    Column("task_id", Text),
    Column("key_hash", Text),
    Column("language", Text, nullable=False),
    Column("backend", Text),
    Column("code_sha256", Text, nullable=False),
    Column("limits", JSON(none_as_null=True)),
    Column("status", Text, nullable=False),
    Column("exit_code", Integer),
    Column("signal", Text),
    Column("wall_time_ms", BigInteger, nullable=False),
    Column("cpu_time_user_ms", BigInteger, nullable=False),
    Column("cpu_time_system_ms", BigInteger, nullable=False),
    Column("peak_memory_bytes", BigInteger, nullable=False),
    Column("stdout_truncated", Boolean, nullable=False),
    Column("stderr_truncated", Boolean, nullable=False),
    Column("security_events", JSON, nullable=False),
    Column("code", LargeBinary),
    Column("stdout", LargeBinary),
    Column("stderr", LargeBinary),
    Column("writer", Text, nullable=False),
    Column("sequence", BigInteger, nullable=False),
    Column("hash", Text, nullable=False),
    Index("execution_runs_by_id", "id", unique=True),
    Index("execution_runs_by_tenant", "tenant_id", "position"),
    sqlite_autoincrement=True,
)

# The last link of each writer's chain.
audit_chains = Table(
    "audit_chains",
    metadata,
    Column("writer", Text, primary_key=True),
    Column("sequence", BigInteger, nullable=False),
    Column("hash", Text, nullable=False),
)

# The last link of each chain that went into an archive. Only rows up to such a link may be deleted.
audit_archives = Table(
    "audit_archives",
    metadata,
    Column("writer", Text, primary_key=True),
    Column("sequence", BigInteger, primary_key=True),
    Column("hash", Text, nullable=False),
    Column("file", Text, nullable=False),
    Column("file_sha256", Text, nullable=False),
    Column("created_at", Moment, nullable=False),
)

# `owner` is the server that still has work to do for the job: to run it, or to deliver its webhook.
jobs = Table(
    "jobs",
    metadata,
    Column("id", Text, primary_key=True),
    Column("tenant_id", Text, nullable=False),
    Column("language", Text, nullable=False),
    Column("idempotency_key", Text),
    Column("state", Text, nullable=False),
    Column("owner", Text),
    Column("key_hash", Text),
    Column("created_at", Double, nullable=False),
    Column("finished_at", Double),
    Column("error", Text),
    Column("result", LargeBinary),
    Column("order", LargeBinary, nullable=False),
    Index("jobs_by_idempotency_key", "idempotency_key", "tenant_id", unique=True),
    Index("jobs_by_owner", "owner", "state"),
    Index("jobs_by_end", "finished_at", "tenant_id"),
)

# When each server that may own jobs was last heard from.
servers = Table(
    "servers",
    metadata,
    Column("id", Text, primary_key=True),
    Column("seen_at", Double, nullable=False),
)

webhook_secrets = Table(
    "webhook_secrets",
    metadata,
    Column("tenant_id", Text, primary_key=True),
    Column("secret", Text, nullable=False),
)
