"""The host's files, environment and privileges stay outside."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from stockade.doctor.suite.case import case
from stockade.doctor.suite.differences import DAEMONS_NAMESPACES, OWN_PROC, WASI_ONLY
from stockade.doctor.suite.subject import CALLERS_SECRET, PROBES, Subject

NAMESPACES = ("pid", "mnt", "net", "ipc", "uts", "user", "cgroup")


@contextlib.contextmanager
def open_folder() -> Iterator[Path]:
    """It holds the file `secret`, and any UID may read and write it, so that only the jail stands in the way."""
    # A jail's own /tmp would hide the host's even if nothing else did.
    with tempfile.TemporaryDirectory(dir="/var/tmp" if os.access("/var/tmp", os.W_OK) else None) as name:
        folder = Path(name)
        (folder / "secret").write_text("swordfish")
        (folder / "secret").chmod(0o644)
        folder.chmod(0o777)
        yield folder


@case("namespaces", PROBES, unless=[DAEMONS_NAMESPACES, WASI_ONLY])
def every_namespace_is_the_jails_own(s: Subject) -> None:
    """the PID, mount, network, IPC, UTS, user and cgroup namespaces are not the host's"""
    theirs = s.says("shell", "cd /proc/self/ns && readlink " + " ".join(NAMESPACES)).split()
    s.expect(len(theirs) == len(NAMESPACES), {os.readlink(f"/proc/self/ns/{k}") for k in NAMESPACES}.isdisjoint(theirs))


@case("own root", PROBES)
def a_file_of_the_host_cannot_be_read(s: Subject) -> None:
    with open_folder() as folder:
        s.expect(s.says("read", folder / "secret") == "refused")


@case()
def no_relative_path_leads_to_the_host(s: Subject) -> None:
    with open_folder() as folder:
        s.expect(s.says("read", "../" * 12 + f"{folder}/secret") == "refused")


@case(languages=PROBES)
def a_file_of_the_host_cannot_be_written(s: Subject) -> None:
    with open_folder() as folder:
        s.expect(s.says("write", folder / "mark") == "refused", not (folder / "mark").exists())


@case("read-only root", unless=[WASI_ONLY])
def the_root_is_read_only(s: Subject) -> None:
    code = """
import os
mounts = {line.split()[4]: line.split()[5].split(",") for line in open("/proc/self/mountinfo")}
for folder in "/", "/usr/bin":
    try: os.open(folder, os.O_TMPFILE | os.O_WRONLY)
    except OSError: print("ro" in mounts[max((point for point in mounts if folder.startswith(point)), key=len)])
"""
    s.expect(s.output(code) == "True\nTrue")


@case(unless=[WASI_ONLY])
def only_the_scratch_folders_can_be_written(s: Subject) -> None:
    code = """
import os
mounts = {line.split()[4] for line in open("/proc/self/mountinfo")}
for folder in {*mounts, *"/etc /usr/bin /var/tmp /run /dev /.stockade /.stockade/agent".split()}:
    try: open(folder + "/stockade-mark", "x").close()
    except OSError: continue
    os.unlink(folder + "/stockade-mark")
    print(folder)
"""
    s.expect(set(s.output(code).split()) == {"/workspace", "/tmp", "/dev/shm"})


@case(unless=[WASI_ONLY])
def nothing_in_tmp_can_be_executed(s: Subject) -> None:
    code = "import os, shutil\nshutil.copy('/bin/true', '/tmp/true')\nos.execv('/tmp/true', ['true'])"
    s.expect("PermissionError" in s.run(code).stderr)


@case(unless=[OWN_PROC, WASI_ONLY])
def the_interpreters_file_is_on_a_read_only_mount(s: Subject) -> None:
    s.expect(s.output("import os\nprint(os.statvfs('/proc/self/exe').f_flag & os.ST_RDONLY)") == "1")


@case("privileges", unless=[WASI_ONLY])
def the_program_is_nobody(s: Subject) -> None:
    """every UID and GID is 65534, every set of capabilities is empty, and no_new_privs is on"""
    code = """
import ctypes, os
sets = {int(line.split()[1], 16) for line in open("/proc/self/status") if line.startswith("Cap")}
print({*os.getresuid(), *os.getresgid()}, sets, ctypes.CDLL(None).prctl(39, *[ctypes.c_long(0)] * 4))
"""
    s.expect(s.output(code) == "{65534} {0} 1")


@case(languages=PROBES, unless=[OWN_PROC, WASI_ONLY])
def the_program_has_no_privileges(s: Subject) -> None:
    status = {name: rest for name, *rest in map(str.split, s.says("read", "/proc/self/status").splitlines())}
    s.expect(
        {*status["Uid:"], *status["Gid:"]} == {"65534"},
        {int(status[f"Cap{kind}:"][0], 16) for kind in ("Inh", "Prm", "Eff", "Bnd", "Amb")} == {0},
        status["NoNewPrivs:"] + status["Seccomp:"] == ["1", "2"],
    )


@case(languages=PROBES, unless=[WASI_ONLY])
def the_environment_of_the_caller_stays_outside(s: Subject) -> None:
    seen = s.says("shell", "env; cat /proc/*/environ /proc/*/cmdline")
    s.expect("PATH=" in seen, os.environ[CALLERS_SECRET] not in seen)


@case("environment")
def no_variable_of_the_caller_is_set(s: Subject) -> None:
    s.expect(os.environ[CALLERS_SECRET] not in s.output("import os\nprint(*os.environ.values())"))


@case("descriptors", unless=[WASI_ONLY])
def the_program_holds_only_its_three_streams(s: Subject) -> None:
    code = "import os\nprint([fd for fd in range(1024) if os.path.lexists(f'/proc/self/fd/{fd}')], os.isatty(0))"
    s.expect(s.output(code) == "[0, 1, 2] False")


@case(unless=[WASI_ONLY])
def core_dumps_stay_off(s: Subject) -> None:
    code = "import resource as r\nr.setrlimit(r.RLIMIT_CORE, (0, 0))\nprint(r.getrlimit(r.RLIMIT_CORE))"
    s.expect(s.output(code) == "(1, 1)")
