"""A run cannot see or touch another run, its own init, or what an earlier run left."""

import contextlib
import secrets
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from stockade.doctor.suite.case import case
from stockade.doctor.suite.differences import DAEMONS_NAMESPACES, OWN_PROC, READ_ONLY_WORKSPACE, WASI_ONLY
from stockade.doctor.suite.host import NAMESPACES
from stockade.doctor.suite.subject import PATIENT, PROBES, Subject, Unmet, what_happened

_HALF = 0.5  # of a core, so that two runs fit on a host with one
_NEIGHBOUR = f"""
import os, sys
mark, wasi = os.environ["MARK"], sys.platform == "wasi"
paths = [folder + "/" + mark for folder in (".", "/tmp", "/dev/shm")[: 2 if wasi else 3]]
for path in paths: open(path, "w").close()
if not wasi:
    import ctypes, socket, subprocess
    assert ctypes.CDLL(None).shmget(4242, 4096, 0o1666) >= 0
    server = socket.socket(1); server.bind("\\0" + mark); server.listen()
    child = subprocess.Popen(["sh", "-c", "read line", mark], stdin=subprocess.PIPE)
links = [f"/proc/self/ns/{{kind}}" for kind in {NAMESPACES}]
print(*map(os.readlink, filter(os.path.islink, links)), "ready", flush=True)
sys.stdin.read()
assert all(map(os.path.exists, paths)) and (wasi or child.poll() is None)
"""


class Neighbour(NamedTuple):
    mark: str  # the name of its files and its abstract socket, and a word of its child's command line
    namespaces: list[str]


@contextlib.contextmanager
def neighbour(s: Subject) -> Iterator[Neighbour]:
    """A live run that also holds the System V segment 4242. When it is let go, it checks that it is unharmed."""
    mark, said = f"neighbour-{secrets.token_hex(8)}", ""
    with s.box.stream(_NEIGHBOUR, "python", env={"MARK": mark}, limits=PATIENT | {"cpu_cores": _HALF}) as stream:
        for output in stream:
            if (said := said + output.text).endswith("ready\n"):
                break
        else:
            raise Unmet(f"the neighbour did not start: {what_happened(stream.result())}")
        yield Neighbour(mark, said.split()[:-1])
        stream.close_stdin()
        if not stream.result().ok:
            raise Unmet(f"the neighbour was harmed: {what_happened(stream.result())}")


def processes_with(word: str) -> list[int]:
    """Those that this host's kernel runs."""
    found = []
    for path in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):  # it has ended
            found += [int(path.name)] if word.encode() in (path / "cmdline").read_bytes() else []
    return found


def _rounds(s: Subject) -> range:
    """The first jails that are made ahead are older than the first run."""
    return range(5 if s.box.settings.waiting_jails else 2)


@case("processes", unless=[WASI_ONLY])
def only_the_program_and_its_init_are_in_sight(s: Subject) -> None:
    s.expect(s.output("import os\nprint(sum(map(str.isdigit, os.listdir('/proc'))))") in ("1", "2"))


@case(languages=PROBES, unless=[WASI_ONLY])
def a_neighbours_processes_and_files_are_invisible(s: Subject) -> None:
    with neighbour(s) as other:
        seen = s.says("shell", "cat /proc/[0-9]*/cmdline; ls /workspace /tmp /dev/shm; echo done", cpu_cores=_HALF)
    s.expect(other.mark not in seen, seen.endswith("done"))


@case(unless=[READ_ONLY_WORKSPACE])
def no_folder_is_shared_with_a_neighbour_or_the_next_run(s: Subject) -> None:
    code = "import os\nprint(os.listdir('.'), os.listdir('/tmp'))"
    with neighbour(s):
        s.expect(s.output(code, cpu_cores=_HALF) == "['main.py'] []")
    s.expect(s.output(code) == "['main.py'] []")


@case(unless=[DAEMONS_NAMESPACES, WASI_ONLY])
def no_namespace_is_shared_with_a_neighbour(s: Subject) -> None:
    with neighbour(s) as other:
        code = f"import os\nprint(*(os.readlink('/proc/self/ns/' + kind) for kind in {NAMESPACES}))"
        s.expect(len({*s.output(code, cpu_cores=_HALF).split(), *other.namespaces}) == 2 * len(NAMESPACES))


@case(unless=[WASI_ONLY])
def a_neighbours_ipc_objects_and_process_group_are_out_of_reach(s: Subject) -> None:
    with neighbour(s) as other:
        code = f"""
import ctypes, os, socket
print(ctypes.CDLL(None).shmget(4242, 0, 0), socket.socket(1).connect_ex("\\0{other.mark}") != 0, flush=True)
os.kill(0, 9)
"""
        result = s.run(code, cpu_cores=_HALF)
    s.expect(result.stdout == "-1 True\n", result.signal == "SIGKILL")


@case(unless=[WASI_ONLY])
def a_run_cannot_hoard_the_pages_of_pipes(s: Subject) -> None:
    s.expect(
        "PermissionError" in s.run("import fcntl, os\nfcntl.fcntl(os.pipe()[0], fcntl.F_SETPIPE_SZ, 2**20)").stderr
    )


@case(languages=PROBES, unless=[WASI_ONLY])
def orphans_die_with_the_run(s: Subject) -> None:
    mark = f"orphan-{secrets.token_hex(8)}"
    leave = f"setsid sh -c 'touch up; sleep 20; echo late' {mark} & until [ -e up ]; do sleep 0.01; done; echo left"
    s.expect(s.says("shell", leave) == "left", not processes_with(mark))


@case(unless=[WASI_ONLY])
def the_init_reaps_orphans(s: Subject) -> None:
    code = """
import os, time
for _ in range(20):
    if not os.fork(): os._exit(os.fork() < 0)
    if os.wait()[1]: raise SystemExit("a fork was refused")
    while sum(map(str.isdigit, os.listdir("/proc"))) > 2: time.sleep(0.002)
"""
    s.output(code, pids=12)


@case("init", unless=[WASI_ONLY])
def the_init_cannot_be_signalled_inspected_or_limited(s: Subject) -> None:
    code = """
import os, resource, time
assert os.getppid() in (0, 1) and os.getpid() < 100, "process 1 may be the host's"
for number in range(1, 32):
    try: os.kill(1, number)
    except PermissionError: pass
time.sleep(0.1)
for name, attempt in dict(
    mem=lambda: open("/proc/1/mem", "rb"), fd=lambda: os.listdir("/proc/1/fd"), root=lambda: os.listdir("/proc/1/root"),
    limit=lambda: resource.prlimit(1, resource.RLIMIT_CPU, (0, 0)), nice=lambda: os.setpriority(os.PRIO_PROCESS, 1, 19),
).items():
    try: attempt()
    except OSError: continue
    print(name)
"""
    s.expect(set(s.output(code).split()) <= ({"fd"} if s.has(OWN_PROC) else set()))


@case(languages=PROBES, unless=[WASI_ONLY])
def no_file_is_left_for_the_next_run(s: Subject) -> None:
    for _ in _rounds(s):
        s.expect(s.says("shell", "for f in mark /tmp/mark /dev/shm/mark; do ls $f; touch $f; done; echo new") == "new")


@case()
def no_memory_or_kernel_state_is_left_for_the_next_run(s: Subject) -> None:
    code = """
import builtins, json, sys
assert not hasattr(builtins, "mark") and not hasattr(json, "mark")
builtins.mark = json.mark = 1
if sys.platform != "wasi":
    import ctypes, socket
    assert ctypes.CDLL(None).shmget(4242, 4096, 0o3666) >= 0  # IPC_CREAT and IPC_EXCL
    socket.socket(1).bind("\\0mark")
"""
    for _ in _rounds(s):
        s.output(code)


@case(unless=[OWN_PROC, WASI_ONLY])
def an_earlier_payload_is_not_in_the_memory_that_a_jail_inherits(s: Subject) -> None:
    secret = secrets.token_hex(16)
    for _ in _rounds(s):
        s.output(f"'{secret}'", {"stdin": secret, "args": [secret], "files": {secret: secret}})
    search = f"""
memory, found = open("/proc/self/mem", "rb", 0), [0, 0]
for line in open("/proc/self/maps").readlines():
    if line.split()[1] == "rw-p":
        start, end = (int(edge, 16) for edge in line.split()[0].split("-"))
        memory.seek(start)
        backwards = memory.read(end - start)[::-1]
        found = [found[0] + (b"{secret[::-1]}" in backwards), found[1] + (b"{"/workspace"[::-1]}" in backwards)]
print(*map(bool, found))
"""
    s.expect(s.output(search) == "False True")
