"""Which versions a build gets, asked of the real apt, from an archive in a folder."""

import re
import shutil
import subprocess

import pytest

from stockade.images.build import off_the_pins
from stockade.images.debian import preferences
from stockade.images.definition import SHIPPED_LOCK, Package, definitions, read_lock
from tests.needs import need
from tests.serving import STOCKADE

PINS = [Package("kept", "1.0", "amd64", "kept"), Package("dropped", "1.0", "amd64", "dropped")]
OFFERED = {"kept": ["1.0", "1.1"], "kept-dev": ["1.0", "1.1"], "dropped": ["1.1", "1.2"], "other": ["1.0", "1.1"]}


def test_a_pinned_version_is_taken_with_its_siblings_while_it_is_offered_and_else_the_newest(tmp_path):
    need(shutil.which("apt-cache"), "apt")
    record = "Package: {}\nSource: {}\nVersion: {}\nArchitecture: all\nFilename: none.deb\nSize: 1\n\n"
    records = [record.format(name, name.split("-")[0], each) for name, offered in OFFERED.items() for each in offered]
    (tmp_path / "Packages").write_text("".join(records))
    (tmp_path / "preferences").write_text(preferences(PINS))
    (tmp_path / "apt.conf").write_text(f'Dir "{tmp_path}"; Dir::Etc "{tmp_path}"; Dir::State::status "/dev/null";')
    command = ["apt-cache", "--with-source", tmp_path / "Packages", "policy", *OFFERED]
    policy = subprocess.check_output(command, env={"APT_CONFIG": f"{tmp_path}/apt.conf", "LANG": "C"}, text=True)
    assert re.findall(r"Candidate: (\S+)", policy) == ["1.0", "1.0", "1.2", "1.1"]


def test_what_is_off_the_pins_is_told_on_any_architecture():
    kept, moved, new = (Package(*each, "arm64", each[0]) for each in [("kept", "1.0"), ("dropped", "1.2"), ("a", "1")])
    assert off_the_pins([kept, moved, new], PINS) == [moved, new]


def test_the_shipped_lock_is_of_todays_definition_and_names_no_mirror():
    lock, full = read_lock(SHIPPED_LOCK), definitions()["full"]
    assert (lock.suite, lock.asked, lock.sources) == (full.suite, full.packages, [])
    assert set(full.packages) <= {package.name for package in lock.packages}


@pytest.mark.parametrize("other", [["--locked"], ["--lock", SHIPPED_LOCK]], ids=["locked", "lock"])
def test_the_latest_versions_cannot_also_be_locked(other, tmp_path):
    command = [*STOCKADE, "image", "build", "minimal", "--output", tmp_path, "--latest", *other]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode and "--latest" in done.stderr
