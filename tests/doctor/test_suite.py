"""The suite itself: its cases can fail, and its tables and the manual are true."""

import os
import platform
import subprocess
import sys
from pathlib import Path

import pyseccomp
import pytest

from stockade.backends import syscalls
from stockade.doctor.suite import CASES, differences
from stockade.doctor.suite.subject import CALLERS_SECRET, PATIENT, Subject, Target, Unmet
from stockade.doctor.suite.system_calls import NUMBERS
from stockade.model.result import Result, Status

LAYERS = {case.layer: case for case in CASES if case.layer}
DOCS = Path(__file__).parents[2] / "docs"
PROMISED = """ptrace mount umount2 pivot_root keyctl add_key request_key bpf unshare setns kexec_load reboot
perf_event_open userfaultfd"""


class NoJail:
    def __init__(self, folder):
        self.folder = folder

    def run(self, code, language, limits, args=()):
        (self.folder / "main.py").write_bytes(os.fsencode(code))
        with open(os.devnull) as extra:
            command = [sys.executable, "main.py", *args]
            done = subprocess.run(command, cwd=self.folder, capture_output=True, check=True, pass_fds=[extra.fileno()])
        return Result(tenant_id="t", language=language, status=Status.SUCCESS, stdout_bytes=done.stdout)


class LooseLimits:
    def __init__(self, box):
        self.box = box

    def run(self, code, language, limits, **given):
        loose = {
            "memory_bytes": 1 << 30,
            "disk_bytes": 1 << 27,
            "pids": 200,
            "open_files": 400,
            "output_bytes": 1 << 22,
        }
        return self.box.run(code, language, limits=PATIENT | loose, **given)


def expect_failure(layer, box):
    with pytest.raises(Unmet, match="after SUCCESS"):
        LAYERS[layer].prove(Subject(Target(box, "native", platform.machine()), "python"))


@pytest.mark.parametrize(
    "layer",
    ["namespaces", "own root", "read-only root", "privileges", "environment", "descriptors", "processes", "network"],
)
def test_a_case_fails_outside_a_jail(layer, tmp_path, monkeypatch):
    monkeypatch.setenv(CALLERS_SECRET, "swordfish")
    expect_failure(layer, NoJail(tmp_path))


@pytest.mark.parametrize("layer", ["tmpfs size", "memory", "swap", "pids", "open files", "output cap"])
def test_a_case_fails_without_its_limit(box, layer):
    expect_failure(layer, LooseLimits(box))


def test_the_calls_that_are_promised_to_be_forbidden_are_tried():
    assert set(PROMISED.split()) <= set(syscalls.VIOLATIONS)


@pytest.mark.parametrize("machine", NUMBERS)
def test_the_numbers_of_the_calls_are_libseccomps(machine):
    arch = getattr(pyseccomp.Arch, machine.upper())
    assert NUMBERS[machine] == {name: pyseccomp.resolve_syscall(arch, name) for name in NUMBERS[machine]}


def test_the_manual_lists_each_difference():
    manual = (DOCS / "backends.md").read_text() + (DOCS / "wasm.md").read_text()
    declared = [each for each in vars(differences).values() if isinstance(each, differences.Difference)]
    assert declared and [each.text for each in declared if each.text not in manual] == []
