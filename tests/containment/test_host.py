"""The host's files, environment and privileges stay outside."""

import os
import socket
import sys
from pathlib import Path

import pytest

import stockade


def test_a_file_of_the_host_cannot_be_read(probe, open_folder):
    (open_folder / "secret").write_text("swordfish")
    assert probe.says("read", open_folder / "secret") == "refused"


def test_a_file_of_the_host_cannot_be_written(probe, open_folder):
    assert probe.says("write", open_folder / "mark") == "refused"
    assert not (open_folder / "mark").exists()


def test_the_program_has_no_privileges(probe):
    status = dict(line.split(":", 1) for line in probe.says("read", "/proc/self/status").splitlines())
    assert set(status["Uid"].split()) == set(status["Gid"].split()) == {"65534"}
    assert {int(status[f"Cap{kind}"], 16) for kind in ("Inh", "Prm", "Eff", "Bnd", "Amb")} == {0}
    assert (status["NoNewPrivs"].strip(), status["Seccomp"].strip()) == ("1", "2")


def test_the_uid_on_the_host_is_not_root(python):
    inside, outside, count = python("print(open('/proc/self/uid_map').read())").stdout.split()
    assert (inside, count) == ("65534", "1")
    assert outside != "0"


def test_every_namespace_is_the_jails_own(probe):
    kinds = ("pid", "mnt", "net", "ipc", "uts", "user", "cgroup")
    theirs = probe.says("shell", "cd /proc/self/ns && readlink " + " ".join(kinds)).split()
    assert len(theirs) == len(kinds)
    assert not set(theirs) & {os.readlink(f"/proc/self/ns/{kind}") for kind in kinds}


def test_the_environment_of_the_caller_stays_outside(probe, monkeypatch):
    monkeypatch.setenv("CALLERS_SECRET", "swordfish")
    with stockade.Sandbox(probe.box.settings) as probe.box:
        seen = probe.says("shell", "env; cat /proc/*/environ /proc/*/cmdline")
    assert "PATH=" in seen
    assert "swordfish" not in seen


def test_only_the_scratch_folders_can_be_written(python):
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


def test_nothing_in_tmp_can_be_executed(python):
    code = "import os, shutil\nshutil.copy('/bin/true', '/tmp/true')\nos.execv('/tmp/true', ['true'])"
    assert "PermissionError" in python(code).stderr


def test_private_places_are_absent(python):
    private = ["/etc/shadow", "/etc/ssh", "/usr/src", "/var", "/run", "/sys/fs", "/dev/tty", "/dev/kmsg", __file__]
    private += [f"/proc/{name}" for name in ("sys", "kcore", "cmdline", "meminfo", "sysrq-trigger")]
    assert python(f"import os\nprint([path for path in {private} if os.path.lexists(path)])").stdout == "[]\n"


def test_a_home_folder_shows_only_the_way_to_the_toolchain(python):
    code = f"import os\nprint(*os.listdir({str(Path.home())!r}) if os.path.isdir({str(Path.home())!r}) else ())"
    assert set(python(code).stdout.split()) <= set(Path(sys.base_prefix).resolve().parts)


def test_the_program_holds_only_its_three_streams(python):
    code = "import os\nprint([fd for fd in range(256) if os.path.lexists(f'/proc/self/fd/{fd}')], os.isatty(0))"
    assert python(code).stdout == "[0, 1, 2] False\n"


def test_the_interpreters_file_is_on_a_read_only_mount(python):
    assert python("import os\nprint(os.statvfs('/proc/self/exe').f_flag & os.ST_RDONLY)").stdout == "1\n"


def test_core_dumps_stay_off(python):
    code = "import resource as r\nr.setrlimit(r.RLIMIT_CORE, (0, 0))\nprint(r.getrlimit(r.RLIMIT_CORE))"
    assert python(code).stdout == "(1, 1)\n"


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
