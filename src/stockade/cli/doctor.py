"""Prove each layer of the jail by a real run, test each language, and say what this host lacks."""

import argparse
import os
import sys
from collections.abc import Iterable

import msgspec

from stockade.cli.setup import command_settings
from stockade.doctor.examination import Check, examine
from stockade.doctor.hardening import inspect_host


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-l", "--language", action="append", default=[], help="test only this one; may be repeated")
    parser.add_argument("--full", action="store_true", help="run the whole conformance and containment suite")
    parser.add_argument("--host", action="store_true", help="check the hardening of the host, and not the jail")
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.add_argument(
        "--fix", action="store_true", help="as root: first give the user who called sudo a cgroup and user namespaces"
    )


def main(options: argparse.Namespace) -> int:
    changes = _fix(quietly=options.json) if options.fix and sys.platform == "linux" else []
    settings = command_settings(waiting_jails=0)
    if options.host and sys.platform == "linux":
        return report(inspect_host(settings), options.json, "Nothing is left to harden.", changes)
    checks = examine(settings, options.language, options.full)
    return report(checks, options.json, "Every layer holds on this host.", changes)


def report(examination: Iterable[Check], as_json: bool, verdict: str, changes: list[str]) -> int:
    """Prints each check as it comes, and `verdict` if none has failed. Returns the exit code."""
    checks = []
    for check in examination:
        checks.append(check)
        if not as_json:
            outcome = "FAILED" if check.outcome == "failed" else check.outcome
            print(f"{outcome:<8}{check.name:<20}{check.detail}", flush=True)
    failed = dict.fromkeys(check.name for check in checks if check.outcome == "failed")
    if as_json:
        print(msgspec.json.encode({"ok": not failed, "changes": changes, "checks": checks}).decode())
    else:
        print(f"\nFailed: {', '.join(failed)}." if failed else f"\n{verdict}")
    return 1 if failed else 0


def _fix(quietly: bool) -> list[str]:
    """Ends as the user who called sudo, so that the checks show what that user will find."""
    from stockade.doctor import fixes
    from stockade.host import core_dumps

    user, changes = fixes.caller(), []
    for change in fixes.apply(user):
        changes.append(change)
        if not quietly:
            print(change, flush=True)
    if not quietly:
        print(f"{'' if changes else 'Nothing needed a change. '}Checking as {user.pw_name}.\n")
    if user.pw_uid != 0:
        core_dumps.make_room()
        os.initgroups(user.pw_name, user.pw_gid)
        os.setgid(user.pw_gid)
        os.setuid(user.pw_uid)
        os.environ.update(HOME=user.pw_dir, USER=user.pw_name, LOGNAME=user.pw_name)
    return changes
