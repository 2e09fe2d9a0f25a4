"""One guest of each mode for each test module, so that what a module changes in it affects no other."""

import os
from collections.abc import Iterator

import pytest

from tests.vm.guest import HANG_S, Guest, Mode, boot
from tests.vm.host import MissingOnHost, find_tool

# The guests run in two lanes, side by side, which take about as long. The other modules are the second.
_FIRST_LANE = {"test_docker.py", "test_plain_guest.py", "test_systemd_guest.py", "test_delegation.py"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    for item in items:
        if item.path.parent.name == "vm":
            item.add_marker(pytest.mark.xdist_group("first" if item.path.name in _FIRST_LANE else "second"))
            item.add_marker(pytest.mark.timeout(2 * HANG_S))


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
