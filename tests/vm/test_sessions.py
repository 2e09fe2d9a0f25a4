"""Sessions with the freezer of cgroup v2, for a user who owns the jails' files too."""

import re

import pytest

from tests.vm.scripts import PATIENT

_CHOSEN = "between_calls or up_and_down or no_link or network_call or dies_with or (timeout_interrupts and sleep)"


@pytest.mark.timeout(900)
def test_as_a_user_with_a_delegated_subtree(plain_guest):
    subtree = plain_guest.delegate_cgroup()
    command = f"CI=true STOCKADE_CGROUP={subtree} pytest tests/library/test_session.py -q --tb=short -k '{_CHOSEN}'"
    report = plain_guest.check(PATIENT + command, "tester", timeout=800, cgroup=f"{subtree}/shell")
    assert int(re.search(r"(\d+) passed", report)[1]) >= 8, report
