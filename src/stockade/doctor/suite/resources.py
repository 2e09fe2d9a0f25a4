"""A run gets no more than its limits, and the verdict says which one it hit."""

import sys
from pathlib import Path

from stockade.doctor.suite.case import case
from stockade.doctor.suite.differences import (
    DISK_FOR_EACH_FOLDER,
    NO_CPU_SHARE,
    NO_INODE_LIMIT,
    READ_ONLY_WORKSPACE,
    SAMPLED_MEMORY,
    WASI_ONLY,
)
from stockade.doctor.suite.subject import PROBES, Subject
from stockade.model.limits import KIB, MIB


@case("pids", PROBES, unless=[WASI_ONLY])
def a_fork_storm_stops_at_the_process_limit(s: Subject) -> None:
    most = 8 if s.language in ("python", "bash", "c", "cpp") else 40  # the others have threads of their own
    s.expect(0 < int(s.says("spawn", pids=most).splitlines()[-1]) < most)


@case("memory", PROBES)
def memory_past_the_limit_ends_the_run(s: Subject) -> None:
    result = s.probe("memory", memory_bytes=128 * MIB)
    s.expect(result.status == "MEMORY_LIMIT_EXCEEDED", "survived" not in result.stdout)
    s.expect(result.peak_memory_bytes > 64 * MIB, s.has(SAMPLED_MEMORY) or result.peak_memory_bytes <= 129 * MIB)


@case("swap")
def idle_pages_past_the_limit_are_not_swapped_out(s: Subject) -> str | None:
    result = s.run("data = [b'x' * (1 << 20) for _ in range(44)]", memory_bytes=32 * MIB)
    s.expect(result.status == "MEMORY_LIMIT_EXCEEDED")
    swaps = Path("/proc/swaps")
    return "this host has no swap" if sys.platform == "linux" and len(swaps.read_text().splitlines()) < 2 else None


@case(unless=[WASI_ONLY])
def a_child_that_runs_out_of_memory_decides_the_verdict(s: Subject) -> None:
    code = "import os\nif not os.fork(): held = b'x' * 2**28\nelse: os.wait()"
    s.expect(s.run(code, memory_bytes=64 * MIB).status == "MEMORY_LIMIT_EXCEEDED")


@case(unless=[WASI_ONLY])
def memory_in_the_kernel_counts_too(s: Subject) -> None:
    code = "import ctypes, os\nfd = ctypes.CDLL(None).memfd_create(b'm', 0)\n"
    code += "for _ in range(256): os.write(fd, bytes(2**20))"
    s.expect(s.run(code, memory_bytes=64 * MIB).status == "MEMORY_LIMIT_EXCEEDED")


@case()
def the_peak_is_true_after_the_memory_is_freed(s: Subject) -> None:
    result = s.run("held = b'x' * (50 * 2**20)\ndel held")
    s.expect(result.ok, (40 if s.has(SAMPLED_MEMORY) else 50) * MIB < result.peak_memory_bytes < 100 * MIB)


@case("CPU watchdog", PROBES)
def spinning_stops_at_the_cpu_time_limit(s: Subject) -> None:
    result = s.probe("spin", cpu_time_ms=300)
    s.expect(result.status == "TIMEOUT", "CPU time" in (result.reason or ""))
    s.expect(299 <= result.cpu_time_user_ms + result.cpu_time_system_ms < 5000)


@case(unless=[WASI_ONLY])
def the_cpu_time_of_orphans_is_counted(s: Subject) -> None:
    code = """
import os, time
for _ in range(3):
    if not os.fork():
        if not os.fork():
            while time.process_time() < 0.3: pass
        os._exit(0)
time.sleep(60)
"""
    s.expect("CPU time" in (s.run(code, cpu_time_ms=600).reason or ""))


@case("CPU", unless=[NO_CPU_SHARE])
def the_cpu_share_is_enforced(s: Subject) -> None:
    """0.2 s of work takes over 0.5 s on a quarter of a core"""
    # The CPU clocks of gVisor and WASI run on while the host holds them back, so work is the time between the pauses.
    code = """
import time
start = last = time.monotonic()
worked = 0
while worked < 0.2 and last - start < 20:
    step = time.monotonic() - last
    last += step
    worked += step if step < 0.0002 else 0
print(last - start)
"""
    s.expect(float(s.output(code, cpu_cores=0.25)) > 0.5)


@case("wall watchdog", PROBES)
def sleeping_stops_at_the_wall_time_limit(s: Subject) -> None:
    result = s.probe("sleep", wall_time_ms=300, cpu_time_ms=10_000)
    s.expect(result.status == "TIMEOUT", "wall time" in (result.reason or ""), result.signal == "SIGKILL")
    s.expect(300 <= result.wall_time_ms < 20_000)


@case(unless=[WASI_ONLY])
def a_program_that_stops_itself_still_times_out(s: Subject) -> None:
    s.expect(s.run("import os\nos.kill(os.getpid(), 19)", wall_time_ms=300).status == "TIMEOUT")


@case("output cap", PROBES)
def a_flood_of_output_is_stopped(s: Subject) -> None:
    result = s.probe("flood", output_bytes=16 * KIB)
    s.expect(result.status == "OUTPUT_LIMIT_EXCEEDED", result.stdout_truncated, len(result.stdout_bytes) == 16 * KIB)


@case()
def output_past_the_limit_is_dropped_while_the_program_goes_on(s: Subject) -> None:
    result = s.run("import sys\nprint('x' * 5000, file=sys.stderr)\nprint('done')", output_bytes=1000)
    s.expect(result.ok, (result.stdout, result.stderr) == ("done\n", "x" * 1000))
    s.expect(not result.stdout_truncated, result.stderr_truncated)


@case("tmpfs size", PROBES, unless=[READ_ONLY_WORKSPACE])
def the_disk_fills_at_its_limit(s: Subject) -> None:
    s.expect(6 <= int(s.says("fill", "big", disk_bytes=8 * MIB)) <= 9)


@case(unless=[WASI_ONLY])
def the_other_scratch_folders_are_within_the_disk_limit(s: Subject) -> None:
    code = """
import errno, os
open("first", "wb").write(bytes(5 * 2**20))
for path in "/tmp/second", "/dev/shm/second":
    for size in 5, 9:
        try:
            with open(path, "wb") as file: file.write(bytes(size * 2**20))
            print("fits")
        except OSError as error: print(errno.errorcode[error.errno])
        os.unlink(path)
"""
    beside_the_first = "fits" if s.has(DISK_FOR_EACH_FOLDER) else "ENOSPC"
    s.expect(s.output(code, disk_bytes=8 * MIB).split() == [beside_the_first, "ENOSPC"] * 2)


@case(languages=PROBES, unless=[NO_INODE_LIMIT, READ_ONLY_WORKSPACE])
def inodes_run_out(s: Subject) -> None:
    s.expect(500 < int(s.says("create", disk_bytes=MIB)) < 5000)


@case("open files", PROBES)
def open_files_stop_at_the_limit(s: Subject) -> None:
    s.expect(150 < int(s.says("open", open_files=200)) < 200)


@case(unless=[WASI_ONLY])
def the_program_cannot_raise_its_limits(s: Subject) -> None:
    code = "import resource\nresource.setrlimit(resource.RLIMIT_NOFILE, (1000, 1000))"
    s.expect("not allowed to raise" in s.run(code).stderr)
