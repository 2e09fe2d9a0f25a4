"""A run gets no more than its limits, and the verdict says which one it hit."""

import pytest

from stockade.model.limits import KIB, MIB


def test_a_fork_storm_stops_at_the_process_limit(probe):
    assert 0 < int(probe.says("spawn", pids=40).splitlines()[-1]) < 40


def test_memory_past_the_limit_ends_the_run(probe):
    result = probe("memory", memory_bytes=128 * MIB)
    assert (result.status, "survived" in result.stdout) == ("MEMORY_LIMIT_EXCEEDED", False)
    assert 64 * MIB < result.peak_memory_bytes <= 129 * MIB


def test_a_child_that_runs_out_of_memory_decides_the_verdict(python):
    code = "import os\nif not os.fork(): held = b'x' * 2**28\nelse: os.wait()"
    assert python(code, memory_bytes=64 * MIB).status == "MEMORY_LIMIT_EXCEEDED"


def test_memory_in_the_kernel_counts_too(python):
    code = "import os\nfd = os.memfd_create('m')\nfor _ in range(256): os.write(fd, bytes(2**20))"
    assert python(code, memory_bytes=64 * MIB).status == "MEMORY_LIMIT_EXCEEDED"


def test_the_peak_is_true_after_the_memory_is_freed(python):
    result = python("held = b'x' * 50 * 2**20\ndel held")
    assert result.ok
    assert 50 * MIB < result.peak_memory_bytes < 80 * MIB


def test_spinning_stops_at_the_cpu_time_limit(probe):
    result = probe("spin", cpu_time_ms=400)
    assert (result.status, "CPU time" in result.reason) == ("TIMEOUT", True)
    assert 399 <= result.cpu_time_user_ms + result.cpu_time_system_ms < 5000


def test_the_cpu_time_of_orphans_is_counted(python):
    code = """
import os, time
for _ in range(3):
    if not os.fork():
        if not os.fork():
            while time.process_time() < 0.3: pass
        os._exit(0)
time.sleep(12)
"""
    assert "CPU time" in python(code, cpu_time_ms=600).reason


def test_the_cpu_share_is_enforced(python):
    code = """
import time
wall, cpu = time.monotonic(), time.process_time()
while time.process_time() - cpu < 0.2: pass
print((time.process_time() - cpu) / (time.monotonic() - wall))
"""
    assert float(python(code, cpu_cores=0.2).stdout) < 0.3


def test_sleeping_stops_at_the_wall_time_limit(probe):
    result = probe("sleep", wall_time_ms=300, cpu_time_ms=10_000)
    assert (result.status, "wall time" in result.reason, result.signal) == ("TIMEOUT", True, "SIGKILL")
    assert 300 <= result.wall_time_ms < 10_000


def test_a_program_that_stops_itself_still_times_out(python):
    assert python("import os\nos.kill(os.getpid(), 19)", wall_time_ms=300).status == "TIMEOUT"


def test_a_flood_of_output_is_stopped(probe):
    result = probe("flood", output_bytes=64 * KIB)
    assert (result.status, result.stdout_truncated) == ("OUTPUT_LIMIT_EXCEEDED", True)
    assert len(result.stdout_bytes) == 64 * KIB


def test_output_past_the_limit_is_dropped_while_the_program_goes_on(python):
    result = python("import sys\nprint('x' * 5000, file=sys.stderr)\nprint('done')", output_bytes=1000)
    assert (result.status, result.stdout, result.stderr) == ("SUCCESS", "done\n", "x" * 1000)
    assert (result.stdout_truncated, result.stderr_truncated) == (False, True)


def test_the_disk_fills_at_its_limit(probe):
    assert 6 <= int(probe.says("fill", "big", disk_bytes=8 * MIB)) <= 9


@pytest.mark.parametrize("folder", ["/tmp", "/dev/shm"])
def test_the_scratch_folders_share_the_disk_limit(python, folder):
    code = f"""
open('first', 'wb').write(bytes(5 * 2**20))
open('{folder}/second', 'wb').write(bytes(5 * 2**20))
"""
    assert "No space left" in python(code, disk_bytes=8 * MIB).stderr


def test_inodes_run_out(probe):
    assert 500 < int(probe.says("create", disk_bytes=MIB)) < 5000


def test_open_files_stop_at_the_limit(probe):
    assert 150 < int(probe.says("open", open_files=200)) < 200


def test_the_program_cannot_raise_its_limits(python):
    code = "import resource\nresource.setrlimit(resource.RLIMIT_NOFILE, (1000, 1000))"
    assert "not allowed to raise" in python(code).stderr
