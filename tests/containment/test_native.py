"""What only the native jail promises, and what can be seen only from its host."""

import os
import socket
import sys
from pathlib import Path

import psutil
import pytest

import stockade
from stockade.doctor.suite import host
from stockade.doctor.suite.neighbours import neighbour, processes_with
from stockade.doctor.suite.subject import Subject
from tests.waiting import wait_until


@pytest.fixture(params=["python-warm", "python-cold"])
def subject(request):
    return Subject(request.getfixturevalue(request.param.removeprefix("python-")), "python")


@pytest.fixture
def python(subject):
    return subject.run


@pytest.fixture
def open_folder():
    with host.open_folder() as folder:
        yield folder


def test_the_uid_on_the_host_is_not_root(python):
    inside, outside, count = python("print(open('/proc/self/uid_map').read())").stdout.split()
    assert (inside, count) == ("65534", "1")
    assert outside != "0"


def test_every_mount_is_nosuid_and_all_but_the_scratch_folders_read_only(python):
    code = """
import os
for line in open('/proc/self/mountinfo'):
    path = line.split()[4]
    flags = os.statvfs(path).f_flag
    assert flags & os.ST_NOSUID, path
    if not flags & os.ST_RDONLY: print(path)
"""
    result = python(code)
    assert result.ok, result
    assert set(result.stdout.split()) == {"/workspace", "/tmp", "/dev/shm", "/proc"}


def test_private_places_are_absent(python):
    private = ["/etc/shadow", "/etc/ssh", "/usr/src", "/var", "/run", "/sys/fs", "/dev/tty", "/dev/kmsg", __file__]
    private += [f"/proc/{name}" for name in ("sys", "kcore", "cmdline", "meminfo", "sysrq-trigger")]
    assert python(f"import os\nprint([path for path in {private} if os.path.lexists(path)])").stdout == "[]\n"


def test_a_home_folder_shows_only_the_way_to_the_toolchain(python):
    code = f"import os\nprint(*os.listdir({str(Path.home())!r}) if os.path.isdir({str(Path.home())!r}) else ())"
    assert set(python(code).stdout.split()) <= set(Path(sys.base_prefix).resolve().parts)


def test_a_socket_in_a_folder_that_is_shown_is_out_of_reach(open_folder, tmp_path):
    (open_folder / "note").write_text("visible")
    manifest = (Path(stockade.__file__).parent / "languages/manifests/python.toml").read_text()
    (tmp_path / "python.toml").write_text(manifest.replace("\nshow = [", f'\nshow = ["{open_folder}", ', 1))
    code = f"import socket\nprint(open('{open_folder}/note').read())\nsocket.socket(1).connect('{open_folder}/door')"
    with socket.socket(socket.AF_UNIX) as server, stockade.Sandbox(languages_dir=tmp_path) as box:
        server.bind(f"{open_folder}/door")
        server.listen()
        (open_folder / "door").chmod(0o777)
        result = box.run(code, preset="benchmark")
    assert (result.stdout, "ConnectionRefusedError" in result.stderr) == ("visible\n", True)


def test_a_home_folder_is_never_shown(tmp_path):
    manifest = (Path(stockade.__file__).parent / "languages/manifests/bash.toml").read_text()
    (tmp_path / "bash.toml").write_text(f'show = ["{Path.home()}"]\n{manifest}')
    with stockade.Sandbox(languages_dir=tmp_path) as box, pytest.raises(stockade.HostError, match="would be shown"):
        box.run("true", "bash")


def test_a_neighbour_has_its_own_host_uid_where_there_are_several_and_its_pid_is_out_of_reach(subject):
    with neighbour(subject) as other:
        [pid] = wait_until(lambda: processes_with(other.mark))
        theirs = psutil.Process(pid).uids().real
        code = f"import os\nprint(open('/proc/self/uid_map').read().split()[1], os.getpid())\nos.kill({pid}, 0)"
        result = subject.run(code, cpu_cores=0.5)
    ours, own_pid = map(int, result.stdout.split())
    assert (own_pid, "ProcessLookupError" in result.stderr) == (2, True)
    assert 0 != theirs != ours if os.geteuid() == 0 else theirs == os.geteuid()
