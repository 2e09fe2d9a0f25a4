"""List, export, verify and archive the service's audit trail."""

import argparse
import sys
from datetime import UTC, datetime, timedelta

import msgspec

from stockade.settings import load_settings
from stockade.store import chains
from stockade.store.store import Store, Tables


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(required=True, metavar="{list,export,verify,archive}")
    listing = actions.add_parser("list", help="show the newest runs")
    listing.add_argument("--limit", type=_count, default=20, help="how many (default: 20)")
    export = actions.add_parser("export", help="print the runs as JSON Lines, oldest first")
    export.add_argument("--since", type=_moment, metavar="TIME", help="such as 2026-10-12, or 7d for a week ago")
    for action in (listing, export):
        action.add_argument("--tenant", help="only this tenant's")
    verify = actions.add_parser("verify", help="check the hash chains; the exit code is 1 if one is broken")
    verify.add_argument("archives", nargs="*", metavar="ARCHIVE", help="check these files too")
    archive = actions.add_parser("archive", help="move old runs from the database to a new file")
    archive.add_argument("--before", type=_moment, metavar="TIME", required=True, help="such as 2026-10-12, or 90d")
    archive.add_argument("file", metavar="FILE")
    for action, act in ((listing, _list), (export, _export), (verify, _verify), (archive, _archive)):
        action.set_defaults(act=act)


def main(options: argparse.Namespace) -> int:
    with Store(load_settings()) as store:
        store.ship(orphans=True)
        return options.act(store.tables(), options) or 0


def _list(tables: Tables, options: argparse.Namespace) -> None:
    print(f"{'ID':<38}{'TIME':<22}{'LANGUAGE':<12}{'STATUS':<23}{'WALL MS':>7}  TENANT")
    left, cursor = options.limit, None
    while left:
        rows, cursor = tables.audit.page(options.tenant, min(left, 1000), cursor)
        for row in rows:
            time = f"{row.created_at:%Y-%m-%dT%H:%M:%SZ}"
            print(f"{row.id:<38}{time:<22}{row.language:<12}{row.status:<23}{row.wall_time_ms:>7}  {row.tenant_id}")
        left = left - len(rows) if cursor else 0


def _export(tables: Tables, options: argparse.Namespace) -> None:
    for row in tables.audit.export(options.tenant, options.since):
        sys.stdout.buffer.write(msgspec.json.encode(row) + b"\n")


def _verify(tables: Tables, options: argparse.Namespace) -> int:
    rows, heads, problems = chains.verify(tables.database, options.archives)
    for problem in problems:
        print(problem)
    if problems:
        print(f"The audit trail has been tampered with. Problems: {len(problems)}; rows: {rows}")
        return 1
    for writer, head in sorted(heads.items()):
        print(f"writer {writer} ends at row {head.sequence} with {head.hash}")
    print(f"The audit trail is intact. Rows: {rows}")
    return 0


def _archive(tables: Tables, options: argparse.Namespace) -> None:
    count = chains.archive(tables.database, options.before, options.file)
    print(f"Rows moved to {options.file}: {count}" if count else "No row is that old")


def _count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a count")
    return int(text)


def _moment(text: str) -> datetime:
    try:
        if text.lower().endswith("d"):
            return datetime.now(UTC) - timedelta(days=abs(float(text[:-1])))
        moment = datetime.fromisoformat(text.upper())
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise argparse.ArgumentTypeError(f"{text!r} is neither a time in ISO 8601 nor days ago, such as 90d") from None
