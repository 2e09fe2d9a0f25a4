"""One guest of each mode for each test module, so that what a module changes in it affects no other."""

import os
from collections.abc import Iterator

import pytest

from tests.vm.guest import Guest, Mode, boot
from tests.vm.host import MissingOnHost, find_tool


def _guest(mode: Mode, *tools: str) -> Iterator[Guest]:
    try:
        for tool in ("runuser", "sudo", "apparmor_parser", *tools):
            find_tool(tool)
        with boot(mode) as guest:
            yield guest
    except MissingOnHost as error:
        if os.environ.get("CI") == "true":
            raise
        pytest.skip(str(error))


@pytest.fixture(scope="module")
def plain_guest() -> Iterator[Guest]:
    yield from _guest("plain")


@pytest.fixture(scope="module")
def systemd_guest() -> Iterator[Guest]:
    yield from _guest("systemd", "systemd-run", "dbus-daemon")
