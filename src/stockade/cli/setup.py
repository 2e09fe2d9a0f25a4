"""Settings for our own commands, which may do one thing that the library may not: move to another cgroup."""

import argparse
import atexit
import os
import sys
from typing import TYPE_CHECKING, Any

from stockade.host import leaf
from stockade.settings import Settings, load_settings

if TYPE_CHECKING:
    from stockade.library.client import Client
    from stockade.library.sandbox import Sandbox


def command_settings(**flags: Any) -> Settings:
    settings = load_settings(**flags)
    if sys.platform == "linux" and (vacated := leaf.step_aside(settings.cgroup)):
        atexit.register(leaf.step_back, vacated)
    return settings


def add_url_flag(parser: argparse.ArgumentParser) -> None:
    text = "use this server, with the key in STOCKADE_KEY (default: STOCKADE_URL)"
    parser.add_argument("--url", default=os.environ.get("STOCKADE_URL"), help=text)


def open_runner(url: str | None, **flags: Any) -> "Client | Sandbox":
    """A server if there is a URL, and otherwise this host's jails. Call it before starting any thread."""
    if url:
        from stockade.library.client import Client

        return Client(url)
    from stockade.library.sandbox import Sandbox

    box = Sandbox(command_settings(**flags))
    box._supervisor.fork()
    return box
