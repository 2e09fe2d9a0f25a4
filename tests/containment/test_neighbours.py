"""A run cannot see or touch another run, its own init, or what an earlier run left."""

import contextlib
import os
import uuid
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from tests.waiting import wait_until


def processes_with(word):
    return [p for p in psutil.Process().children(recursive=True) if word in " ".join(_command_line(p))]


def _command_line(process):
    with contextlib.suppress(psutil.Error):
        return process.cmdline()
    return []


@pytest.fixture
def neighbour(box):
    """A live run with files, a System V segment and an abstract socket. It checks them all when it is let go."""
    mark = f"neighbour-{uuid.uuid4()}"
    code = f"""
import ctypes, os, socket, subprocess
for folder in ('.', '/tmp', '/dev/shm'): open(folder + '/{mark}', 'w').close()
assert ctypes.CDLL(None).shmget(4242, 4096, 0o1666) >= 0
server = socket.socket(1); server.bind('\\0{mark}'); server.listen()
assert subprocess.run(['sh', '-c', 'read line; true', '{mark}']).returncode == 0
print('unharmed')
"""
    reading, writing = os.pipe()
    with ThreadPoolExecutor() as pool, open(reading, "rb") as stdin:
        run = pool.submit(box.run, code, stdin=stdin, limits={"wall_time_ms": 200_000})
        try:
            yield mark, wait_until(lambda: processes_with(mark))[0]
        finally:
            os.close(writing)
        assert run.result().stdout == "unharmed\n"


def test_a_neighbours_processes_and_files_are_invisible(probe, neighbour):
    mark, process = neighbour
    look = f"cat /proc/[0-9]*/cmdline; ls /workspace /tmp /dev/shm; kill -0 {process.pid} && echo in reach"
    seen = probe.says("shell", look + "; echo done")
    assert mark not in seen
    assert "in reach\n" not in seen
    assert seen.endswith("done")


def test_no_namespace_is_shared_with_a_neighbour(python, neighbour):
    kinds = ("pid", "mnt", "net", "ipc", "uts", "user", "cgroup")
    result = python(f"import os\nprint(*(os.readlink('/proc/self/ns/' + kind) for kind in {kinds}))")
    ours = result.stdout.split()
    assert len(ours) == len(kinds), (result.reason, result.stderr)
    assert not set(ours) & {os.readlink(f"/proc/{neighbour[1].pid}/ns/{kind}") for kind in kinds}


def test_a_neighbours_ipc_objects_are_out_of_reach(python, neighbour):
    code = f"""
import ctypes, socket
print(ctypes.CDLL(None).shmget(4242, 0, 0), socket.socket(1).connect_ex('\\0{neighbour[0]}') != 0)
"""
    assert python(code).stdout == "-1 True\n"


def test_a_signal_to_the_process_group_stays_in_the_jail(box, neighbour):
    assert box.run("import os\nos.kill(0, 9)").signal == "SIGKILL"
    assert box.run("print('alive')").stdout == "alive\n"


def test_each_live_jail_has_its_own_host_uid_where_there_are_several(python, neighbour):
    ours = int(python("print(open('/proc/self/uid_map').read())").stdout.split()[1])
    theirs = neighbour[1].uids().real
    assert 0 != theirs != ours if os.geteuid() == 0 else theirs == os.geteuid()


def test_a_run_that_hoards_pipes_does_not_break_the_next(box, python):
    hoard = """
import fcntl, os
for _ in range(100):
    try: fcntl.fcntl(os.pipe()[0], fcntl.F_SETPIPE_SZ, 2**20)
    except PermissionError: print('refused'); break
"""
    assert python(hoard).stdout == "refused\n"
    assert len(box.run("print('x' * 200_000)").stdout) == 200_001


def test_orphans_die_with_the_run(probe):
    mark = f"orphan-{uuid.uuid4()}"
    leave = f"setsid sh -c 'touch up; sleep 20; true' {mark} & until [ -e up ]; do sleep 0.01; done; echo left"
    assert probe.says("shell", leave) == "left"
    assert not processes_with(mark)


def test_the_init_reaps_orphans(python):
    code = "import os\nprint({os.system('true &') + os.system('sleep 0.02') for _ in range(20)})"
    assert python(code, pids=12).stdout == "{0}\n"


def test_the_init_cannot_be_signalled_inspected_or_limited(python):
    code = """
import os, resource, time
assert os.getpid() == 2
for number in range(1, 32):
    try: os.kill(1, number)
    except PermissionError: pass
time.sleep(0.1)
for attempt in (
    lambda: open('/proc/1/mem'), lambda: os.listdir('/proc/1/fd'), lambda: os.listdir('/proc/1/root'),
    lambda: resource.prlimit(1, resource.RLIMIT_CPU, (0, 0)), lambda: os.setpriority(os.PRIO_PROCESS, 1, 19),
):
    try: attempt()
    except OSError: print('refused')
"""
    assert python(code).stdout == "refused\n" * 5


def test_abort_works_as_it_does_outside(python):
    result = python("import os\nos.abort()")
    assert (result.status, result.signal, result.exit_code) == ("RUNTIME_ERROR", "SIGABRT", None)


def test_no_file_is_left_for_the_next_run(probe):
    for _ in range(3):
        assert probe.says("shell", "for f in mark /tmp/mark /dev/shm/mark; do ls $f; touch $f; done; echo new") == "new"


def test_no_memory_or_kernel_state_is_left_for_the_next_run(python):
    code = """
import builtins, ctypes, json, socket
print(hasattr(builtins, 'mark'), hasattr(json, 'mark'), ctypes.CDLL(None).shmget(4242, 0, 0))
builtins.mark = json.mark = ctypes.CDLL(None).shmget(4242, 4096, 0o1666)
socket.socket(1).bind('\\0mark')
"""
    assert {(result.status, result.stdout) for result in (python(code) for _ in range(6))} == {
        ("SUCCESS", "False False -1\n")
    }


def test_an_earlier_payload_is_not_in_the_memory_that_a_jail_inherits(box):
    secret = uuid.uuid4().hex
    for _ in range(4):
        assert box.run(f"'{secret}'", stdin=secret, args=[secret], files={secret: secret}).ok
    search = f"""
memory, found = open('/proc/self/mem', 'rb', 0), [0, 0]
for line in open('/proc/self/maps').readlines():
    if line.split()[1] == 'rw-p':
        start, end = (int(edge, 16) for edge in line.split()[0].split('-'))
        memory.seek(start)
        backwards = memory.read(end - start)[::-1]
        found = [found[0] + (b'{secret[::-1]}' in backwards), found[1] + (b'{"/workspace"[::-1]}' in backwards)]
print(*map(bool, found))
"""
    assert box.run(search, preset="benchmark").stdout == "False True\n"
