"""The first tables, and the triggers that make the audit trail append-only."""

from alembic import op
from sqlalchemy import JSON, BigInteger, Boolean, Column, DateTime, Double, Index, Integer, LargeBinary, Text

revision = "1"
down_revision = None

Moment = DateTime(timezone=True)
Serial = BigInteger().with_variant(Integer, "sqlite")

_REFUSAL = "the audit trail is append-only"
_NOT_ARCHIVED = "NOT EXISTS (SELECT 1 FROM audit_archives WHERE writer = OLD.writer AND sequence >= OLD.sequence)"

_TRIGGERS = {
    "sqlite": [
        f"CREATE TRIGGER {table}_no_{verb} BEFORE {verb} ON {table} {when} BEGIN SELECT RAISE(ABORT, '{_REFUSAL}'); END"
        for table, verb, when in [
            ("execution_runs", "update", ""),
            ("execution_runs", "delete", f"WHEN {_NOT_ARCHIVED}"),
            # INSERT OR REPLACE deletes without firing the trigger above.
            (
                "execution_runs",
                "insert",
                "WHEN EXISTS (SELECT 1 FROM execution_runs WHERE id = NEW.id OR position = NEW.position)",
            ),
            ("audit_archives", "update", ""),
            ("audit_archives", "delete", ""),
            ("audit_chains", "delete", ""),
        ]
    ],
    "postgresql": [
        f"CREATE FUNCTION audit_refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE '{_REFUSAL}'; END $$",
        "CREATE FUNCTION audit_refuse_unless_archived() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT"
        f" AS $$ BEGIN IF {_NOT_ARCHIVED} THEN RAISE '{_REFUSAL}'; END IF; RETURN OLD; END $$",
        "CREATE TRIGGER only_archived BEFORE DELETE ON execution_runs"
        " FOR EACH ROW EXECUTE FUNCTION audit_refuse_unless_archived()",
        *(
            f"CREATE TRIGGER append_only BEFORE {verbs} ON {table} EXECUTE FUNCTION audit_refuse()"
            for table, verbs in [
                ("execution_runs", "UPDATE OR TRUNCATE"),
                ("audit_archives", "UPDATE OR DELETE OR TRUNCATE"),
                ("audit_chains", "DELETE OR TRUNCATE"),
            ]
        ),
    ],
}


def upgrade() -> None:
    op.create_table(
        "api_keys",
        Column("key_hash", Text, primary_key=True),
        Column("tenant_id", Text, nullable=False),
        Column("created_at", Moment, nullable=False),
        Column("revoked_at", Moment),
    )
    op.create_table(
        "execution_runs",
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
    op.create_table(
        "audit_chains",
        Column("writer", Text, primary_key=True),
        Column("sequence", BigInteger, nullable=False),
        Column("hash", Text, nullable=False),
    )
    op.create_table(
        "audit_archives",
        Column("writer", Text, primary_key=True),
        Column("sequence", BigInteger, primary_key=True),
        Column("hash", Text, nullable=False),
        Column("file", Text, nullable=False),
        Column("file_sha256", Text, nullable=False),
        Column("created_at", Moment, nullable=False),
    )
    op.create_table(
        "jobs",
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
    op.create_table(
        "servers",
        Column("id", Text, primary_key=True),
        Column("seen_at", Double, nullable=False),
    )
    op.create_table(
        "webhook_secrets",
        Column("tenant_id", Text, primary_key=True),
        Column("secret", Text, nullable=False),
    )
    for statement in _TRIGGERS[op.get_bind().dialect.name]:
        op.execute(statement)
