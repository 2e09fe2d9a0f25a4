"""The containment suite on cgroup v2, for root and for a user with a subtree. test_delegation.py has it under systemd.

Each way of coming by a cgroup proves every layer, and takes the whole suite in a language of its own. Compilers and the
JVM are too slow under emulation.
"""

import re

from tests.vm.scripts import PATIENT, full_suite

_SESSIONS = "between_calls or up_and_down or no_link or network_call or dies_with or (timeout_interrupts and sleep)"


def passed(guest, arguments, user="root", cgroup="", env=""):
    # Loading pytest's plugins would take longer than the tests.
    command = f"CI=true STOCKADE_WAITING_JAILS=1 {env} pytest --disable-plugin-autoload -q --tb=short {arguments}"
    return int(re.search(r"(\d+) passed", guest.check(PATIENT + command, user, cgroup=cgroup))[1])


def test_as_root(plain_guest):
    assert passed(plain_guest, "tests/containment -k python-warm") > 60


def test_as_a_user_with_a_delegated_subtree(plain_guest):
    subtree = plain_guest.delegate_cgroup()
    full_suite(plain_guest, "javascript", f"STOCKADE_CGROUP={subtree}", cgroup=f"{subtree}/shell")


def test_sessions_freeze_and_jails_are_apart_for_a_user_who_owns_them_all(plain_guest):
    subtree = plain_guest.delegate_cgroup()
    chosen = f"tests/library/test_session.py tests/containment/test_native.py -k '{_SESSIONS} or python-warm'"
    assert passed(plain_guest, chosen, "tester", f"{subtree}/shell", f"STOCKADE_CGROUP={subtree}") >= 13
