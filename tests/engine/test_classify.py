import pytest

from stockade import Limits


@pytest.mark.parametrize(
    ("language", "code", "exit_code", "signal"),
    [
        ("python", "exit(137)", 137, None),
        ("python", "exit(127)", 127, None),
        ("python", "raise MemoryError", 1, None),
        ("python", "import os; os.kill(os.getpid(), 9)", None, "SIGKILL"),
        ("python", "import os; os.kill(os.getpid(), 24)", None, "SIGXCPU"),
        ("python", "import os; os.kill(os.getpid(), 31)", None, "SIGSYS"),
        ("python", "import os; os.kill(os.getpid(), 40)", None, "SIG40"),
        ("javascript", "process.exit(137)", 137, None),
        ("javascript", "process.kill(process.pid, 'SIGKILL')", None, "SIGKILL"),
        ("bash", "exit 124", 124, None),
        ("bash", "no-such-command", 127, None),
        ("bash", "kill -9 $$", None, "SIGKILL"),
    ],
)
def test_a_program_that_imitates_a_limit_has_a_runtime_error(box, language, code, exit_code, signal):
    result = box.run(code, language)
    assert (result.status, result.exit_code, result.signal) == ("RUNTIME_ERROR", exit_code, signal)
    assert str(signal or exit_code) in result.reason


def test_success_has_no_reason_even_with_stderr(box):
    result = box.run("echo warning >&2", "bash", tenant_id="t", task_id="k")
    assert (result.status, result.reason, result.tenant_id, result.task_id) == ("SUCCESS", None, "t", "k")


def test_a_timeout_says_which_watchdog_and_keeps_the_output(box):
    wall = box.run("echo early; sleep 30", "bash", limits=Limits(wall_time_ms=1000))
    cpu = box.run("for _ in range(10**9): pass", limits=Limits(cpu_time_ms=50, wall_time_ms=60_000))
    assert (wall.status, cpu.status, wall.stdout) == ("TIMEOUT", "TIMEOUT", "early\n")
    assert "wall time" in wall.reason
    assert "CPU time" in cpu.reason
    assert wall.wall_time_ms >= 1000


@pytest.mark.parametrize(
    ("size", "status", "truncated"),
    [(100, "SUCCESS", False), (101, "SUCCESS", True), (2000, "SUCCESS", True), (2001, "OUTPUT_LIMIT_EXCEEDED", True)],
)
def test_output_is_cut_at_its_limit_and_a_flood_is_twenty_times_that(box, size, status, truncated):
    result = box.run(f"print(end='x' * {size})", limits=Limits(output_bytes=100))
    assert (result.status, result.stdout) == (status, "x" * 100)
    assert (result.stdout_truncated, result.stderr_truncated) == (truncated, False)


@pytest.mark.parametrize(
    ("language", "code", "status"),
    [
        ("javascript", "console.error('x'.repeat(2000)); eval('1')", "SECURITY_VIOLATION"),
        (
            "java",
            "class A { public static void main(String[] a) "
            '{ System.err.print("x".repeat(2000)); a = new String[1 << 28]; } }',
            "MEMORY_LIMIT_EXCEEDED",
        ),
    ],
)
def test_a_runtimes_last_error_counts_though_stderr_was_cut_before_it(box, language, code, status):
    result = box.run(code, language, policy="strict", limits=Limits(output_bytes=1000))
    assert (result.status, result.stderr) == (status, "x" * 1000)
