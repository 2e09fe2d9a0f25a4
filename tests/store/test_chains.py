import json
import subprocess
import threading

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import event

from stockade import Unavailable
from stockade.settings import Settings
from stockade.store import chains, schema
from stockade.store.audit import AuditTrail
from stockade.store.store import Store
from tests.deployment import Deployment
from tests.records import record
from tests.serving import STOCKADE


@pytest.fixture
def site(tmp_path, database_env):
    return Deployment(tmp_path, **database_env)


@pytest.fixture
def store(site):
    with Store(Settings(data_dir=site.env["STOCKADE_DATA_DIR"], postgres_url=site.env.get("POSTGRES_URL"))) as opened:
        yield opened


@pytest.fixture
def database(store):
    """It has two chains of three rows, of which the first two are old."""
    writers = [AuditTrail(store.tables().database) for _ in range(2)]
    for ages in ((100, 99), (0,)):
        for writer in writers:
            writer.add([record(days) for days in ages])
    return store.tables().database


def sql(database, *statements):
    with database.writing() as connection:
        for statement in statements:
            connection.exec_driver_sql(statement)


def test_the_migrations_make_the_schema(database):
    with database.reading() as connection:
        context = MigrationContext.configure(connection)
        assert (compare_metadata(context, schema.metadata), context.get_current_revision()) == ([], schema.REVISION)


def test_many_processes_may_migrate_at_once(site):
    folders = [site.folder / (str(n) if "POSTGRES_URL" in site.env else "data") for n in range(3)]
    command = [*STOCKADE, "keys", "create", "ann"]
    started = [subprocess.Popen(command, env=site.env | {"STOCKADE_DATA_DIR": str(folder)}) for folder in folders]
    assert [process.wait() for process in started] == [0, 0, 0]
    assert len(json.loads(site.command("keys", "list", "--json"))) == 3


def test_the_database_refuses_to_change_the_trail(database, site):
    replace = "INSERT OR REPLACE INTO execution_runs SELECT * FROM execution_runs"
    for statement in (
        "UPDATE execution_runs SET status = 'TIMEOUT'",
        "DELETE FROM execution_runs",
        "DELETE FROM audit_chains",
        "TRUNCATE execution_runs" if "POSTGRES_URL" in site.env else replace,
    ):
        with pytest.raises(Unavailable, match="append-only"):
            sql(database, statement)
    assert chains.verify(database)[::2] == (6, [])


@pytest.mark.parametrize(
    "tampering",
    [
        "UPDATE execution_runs SET tenant_id = 'bob' WHERE position = 2",
        "UPDATE execution_runs SET limits = '{}' WHERE position = 6",
        "DELETE FROM execution_runs WHERE position = 1",
        "DELETE FROM execution_runs WHERE position = 2",
        "DELETE FROM execution_runs WHERE position = 6",
        "DELETE FROM execution_runs",
    ],
)
def test_tampering_shows(database, site, tampering):
    unguard = [f"DROP TRIGGER execution_runs_no_{verb}" for verb in ("update", "delete")]
    sql(database, *["ALTER TABLE execution_runs DISABLE TRIGGER ALL"] if "POSTGRES_URL" in site.env else unguard)
    sql(database, tampering)
    assert chains.verify(database).problems


def test_archiving_moves_old_rows_and_the_chains_still_hold(database, site):
    before, file = site.audit(), site.folder / "old.jsonl"
    site.command("audit", "archive", "--before", "90d", str(file))
    assert [json.loads(line) for line in file.read_text().splitlines()] == before[:4]
    assert chains.verify(database, [str(file)])[::2] == (2, [])
    with pytest.raises(Unavailable, match="append-only"):
        sql(database, "DELETE FROM execution_runs")
    assert "exists" in site.command("audit", "archive", "--before", "0d", str(file), exit_code=125)
    file.write_text(file.read_text().replace("ann", "bob"))
    assert "not an archive" in site.command("audit", "verify", str(file), exit_code=1)


def test_pages_hold_each_of_a_tenant_s_rows_once(store):
    trail = store.tables().audit
    trail.add(records := [record(tenant_id=tenant) for tenant in ["an", "ann", "Ann", "anna"] * 5])
    found, cursor = trail.page("ann", 2)
    while cursor:
        more, cursor = trail.page("ann", 2, cursor)
        found += more
    assert [row.id for row in found] == [each.id for each in reversed(records) if each.tenant_id == "ann"]


def test_nul_and_bytes_that_are_not_text_are_stored(store):
    event = {"kind": "policy", "name": "x", "detail": "a\0b"}
    store.spool.append(record(task_id="a\0", language="\0", security_events=[event], stdout=b"\xff\0", code=b""))
    store.ship()
    (row,) = store.tables().audit.export()
    assert (row.security_events, row.stdout.base64, row.code) == ([event], b"\xff\0", "")
    assert chains.verify(store.tables().database).problems == []


def test_shipping_while_appending_loses_nothing(store):
    records = [record() for _ in range(1500)]
    appending = threading.Thread(target=lambda: [store.spool.append(each) for each in records])
    appending.start()
    while appending.is_alive():
        store.ship(orphans=True)
    store.ship()
    assert [row.id for row in store.tables().audit.export()] == [each.id for each in records]
    assert store.spool.backlog() == (0, 0)


def test_a_damaged_line_is_kept_and_its_neighbours_are_shipped(store, site):
    store.spool.append(first := record())
    (segment,) = (site.folder / "data/spool").iterdir()
    line, second = segment.read_bytes(), record()
    orphan = segment.with_name("orphan.jsonl")
    orphan.write_bytes(b"\0\xff\n" + line.replace(first.id.encode(), second.id.encode()) + line[:40])
    store.ship(orphans=True)
    assert {row.id for row in store.tables().audit.export()} == {first.id, second.id}
    assert [path.name for path in segment.parent.iterdir()] == ["orphan.jsonl.damaged"]


@pytest.mark.parametrize("tenant", ["ann", None])
def test_sqlite_takes_as_few_steps_for_the_oldest_page_as_for_the_newest(tmp_path, tenant):
    steps = []

    def count_steps(connection, cursor, *statement):
        cursor.connection.set_progress_handler(lambda: steps.append(1), 1)

    def steps_for(before):
        steps.clear()
        assert len(trail.page(tenant, 5, before)[0]) == 5
        return len(steps)

    with Store(Settings(data_dir=str(tmp_path))) as store:
        trail = store.tables().audit
        trail.add([record(tenant_id="ann") for _ in range(1000)])
        event.listen(store.tables().database._engine, "before_cursor_execute", count_steps)
        assert 0 < steps_for(20) < 2 * steps_for(None)
