"""Start the HTTP service."""

import argparse
import sys

from stockade.cli.setup import command_settings
from stockade.host import remedies
from stockade.model.errors import HostError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--host", help="the address to listen on (default: 127.0.0.1)")
    parser.add_argument("--port", type=int, help="the port (default: 8080; 0 picks a free one)")
    parser.add_argument("--workers", type=int, metavar="N", help="how many processes serve (default: 1)")
    parser.add_argument(
        "--local-runs",
        action=argparse.BooleanOptionalAction,
        help="make runs in this host's jails (the default), or leave them all to the workers",
    )


def main(options: argparse.Namespace) -> int:
    if sys.platform != "linux":
        raise HostError(remedies.NOT_LINUX)
    from stockade.service.server import serve

    flags = {name: getattr(options, name) for name in ("host", "port", "workers", "local_runs")}
    serve(command_settings(**flags, supervisors=1))  # it grows by --workers
    return 0
