"""Connects to SQLite or PostgreSQL, and brings the schema up to date on first use."""

import contextlib
import fcntl
import os
import re
import threading
from collections.abc import Iterator
from typing import Any

import msgspec
from sqlalchemy import URL, Connection, Engine, Table, create_engine, event, func, inspect, select, text
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import SQLAlchemyError

from stockade.model.errors import DatabaseFailed, InvalidSettings
from stockade.settings import Settings
from stockade.store import schema
from stockade.store.folder import data_path, open_private, sqlite_path

_LOCK_NUMBER = 0x53544F434B
# Without these, a database that has vanished from the network holds a thread for many minutes.
_POSTGRES_DEFAULTS = {"connect_timeout": 3, "tcp_user_timeout": 10_000, "keepalives_idle": 5, "client_encoding": "utf8"}
_ENGINE_OPTIONS: dict[str, Any] = {
    "hide_parameters": True,
    "json_serializer": lambda value: msgspec.json.encode(value).decode(),
}


class Database:
    """Blocking, and safe to share between threads. Whatever goes wrong in the database is raised as `Unavailable`."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.is_sqlite = not settings.postgres_url
        self._engine = _postgres(settings.postgres_url) if settings.postgres_url else _sqlite(sqlite_path(settings))
        self._migrated = False
        # SQLite makes a second writer sleep and try again, which is slower than waiting here.
        self._one_writer = threading.Lock() if self.is_sqlite else contextlib.nullcontext()

    @contextlib.contextmanager
    def reading(self) -> Iterator[Connection]:
        """Each statement stands alone."""
        with self._connection() as connection:
            yield connection

    @contextlib.contextmanager
    def snapshot(self) -> Iterator[Connection]:
        """Every statement sees the same moment, and results can be streamed."""
        with self._connection() as connection:
            self._begin(connection, "BEGIN", "REPEATABLE READ")
            yield connection

    @contextlib.contextmanager
    def writing(self, *, alone: bool = False) -> Iterator[Connection]:
        """One transaction. Those that ask to be `alone` take turns."""
        with self._one_writer, self._connection() as connection, self._transaction(connection, alone):
            yield connection

    def upsert(self, table: Table) -> postgresql.Insert | sqlite.Insert:
        """An INSERT that can say what to do on a conflict."""
        return sqlite.insert(table) if self.is_sqlite else postgresql.insert(table)

    def close(self) -> None:
        self._engine.dispose()

    @contextlib.contextmanager
    def _connection(self) -> Iterator[Connection]:
        try:
            if not self._migrated:
                self._migrate()
            with self._engine.connect() as connection:
                yield connection
        except (SQLAlchemyError, OSError) as error:
            if isinstance(error, BrokenPipeError):  # the reader of an export has gone
                raise
            cause = str(getattr(error, "orig", error)).partition("\n")[0]
            raise DatabaseFailed(f"the database failed: {cause}") from None

    def _begin(self, connection: Connection, on_sqlite: str, on_postgres: str) -> None:
        if self.is_sqlite:
            connection.exec_driver_sql(on_sqlite)
        else:
            connection.execution_options(isolation_level=on_postgres)

    @contextlib.contextmanager
    def _transaction(self, connection: Connection, alone: bool) -> Iterator[None]:
        self._begin(connection, "BEGIN IMMEDIATE", "READ COMMITTED")
        if alone and not self.is_sqlite:
            connection.execute(select(func.pg_advisory_xact_lock(_LOCK_NUMBER)))
        yield
        connection.commit()

    def _migrate(self) -> None:
        # SQLite does not wait for its lock when it first turns to write-ahead logging.
        with open(data_path(self._settings, "migration.lock"), "w", opener=open_private) as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            with self._engine.connect() as connection, self._transaction(connection, alone=True):
                has_tables = inspect(connection).has_table("alembic_version")
                if not has_tables or connection.scalar(text("SELECT * FROM alembic_version")) != schema.REVISION:
                    _upgrade(connection)
        self._migrated = True


def _upgrade(connection: Connection) -> None:
    from alembic import command, config, util

    options = config.Config(attributes={"connection": connection})
    options.set_main_option("script_location", os.path.join(os.path.dirname(__file__), "migrations").replace("%", "%%"))
    try:
        command.upgrade(options, "head")
    except util.CommandError as error:
        raise InvalidSettings(f"the database is from a newer Stockade, or from another program: {error}") from None


def _postgres(url: str) -> Engine:
    import psycopg

    try:
        given = psycopg.conninfo.conninfo_to_dict(url.replace("+psycopg://", "://", 1))
    except psycopg.Error:  # its message may quote the password
        raise InvalidSettings("POSTGRES_URL is not of the form postgres://USER:PASSWORD@HOST/DATABASE") from None
    if "://" in url and "@" in re.sub(r"^[^/]*//([^@/]*@)?|\?[\w-]+=.*", "", url):
        # Part of the password would be taken for the host or the port, and quoted in errors.
        raise InvalidSettings("POSTGRES_URL has an @ or a / in its user or password. Write them as %40 and %2F")
    return create_engine(
        "postgresql+psycopg://",
        connect_args=_POSTGRES_DEFAULTS
        | given
        | {"prepare_threshold": None},  # a plan made for an empty table scans it
        isolation_level="AUTOCOMMIT",
        use_native_hstore=False,
        **_ENGINE_OPTIONS,
    )


def _sqlite(path: str) -> Engine:
    engine = create_engine(
        URL.create("sqlite", database=path), connect_args={"timeout": 30, "isolation_level": None}, **_ENGINE_OPTIONS
    )

    @event.listens_for(engine, "do_connect")
    def make_private(*details: object) -> None:
        # Only a new file is touched: closing a descriptor of one that is in use would drop this process's locks on it.
        with contextlib.suppress(FileExistsError):
            os.close(open_private(path, os.O_EXCL))

    @event.listens_for(engine, "connect")
    def log_ahead(connection: Any, record: object) -> None:
        connection.execute("PRAGMA journal_mode = WAL")

    return engine
