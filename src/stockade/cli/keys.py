"""Create, list and revoke the service's keys."""

import argparse
import sys

import msgspec

from stockade.settings import load_settings
from stockade.store.store import Store


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True)
    actions.add_parser("create", help="print a new key; it is never shown again").add_argument(
        "tenant", metavar="TENANT"
    )
    actions.add_parser("list", help="list the keys").add_argument("--json", action="store_true", help="print JSON")
    actions.add_parser("revoke", help="stop a key from working").add_argument(
        "key", metavar="KEY", help="the key, or its id from the list"
    )


def main(options: argparse.Namespace) -> int:
    with Store(load_settings()) as store:
        keys = store.tables().keys
        if options.action == "create":
            print(keys.create(options.tenant))
        elif options.action == "revoke":
            info = keys.revoke(options.key)
            print(f"Revoked key {info.id} of tenant {info.tenant_id}", file=sys.stderr)
        elif options.json:
            print(msgspec.json.encode(keys.all()).decode())
        else:
            print(f"{'ID':<14}{'CREATED':<22}{'STATE':<9}TENANT")
            for info in keys.all():
                state = "revoked" if info.revoked_at else "active"
                print(f"{info.id:<14}{info.created_at:%Y-%m-%dT%H:%M:%SZ}  {state:<9}{info.tenant_id}")
    return 0
