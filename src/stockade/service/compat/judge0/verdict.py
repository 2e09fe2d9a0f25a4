"""Judge0's status, and the other fields that come from the run."""

import signal
from typing import Any

from stockade.grading.compare import trimmed
from stockade.model.limits import KIB
from stockade.model.result import Result, Status
from stockade.service.compat.endings import ending_signal, failed_to_compile
from stockade.service.compat.judge0.submission import COMPILE_FAILED, COMPILE_OUTPUT
from stockade.store.job_records import StoredJob

STATUSES = {
    1: "In Queue",
    2: "Processing",
    3: "Accepted",
    4: "Wrong Answer",
    5: "Time Limit Exceeded",
    6: "Compilation Error",
    7: "Runtime Error (SIGSEGV)",
    8: "Runtime Error (SIGXFSZ)",
    9: "Runtime Error (SIGFPE)",
    10: "Runtime Error (SIGABRT)",
    11: "Runtime Error (NZEC)",
    12: "Runtime Error (Other)",
    13: "Internal Error",
    14: "Exec Format Error",
}
OUTPUTS = ["stdout", "stderr", "compile_output", "message"]
MEASURES = ["exit_code", "exit_signal", "time", "wall_time", "memory"]
_BY_SIGNAL: dict[int, int] = {signal.SIGSEGV: 7, signal.SIGXFSZ: 8, signal.SIGFPE: 9, signal.SIGABRT: 10}


def verdict(job: StoredJob) -> dict[str, Any]:
    """A field that is left out is null. Those in `OUTPUTS` are bytes."""
    if not job.finished_at:
        return {"status_id": 2 if job.state == "running" else 1}
    if not (result := job.result) or result.status is Status.INTERNAL_ERROR:
        why = result.reason if result else job.error
        return {"status_id": 13, "message": (why or "The submission was cancelled.").encode()}
    left = {file.path: file.content for file in result.files}
    compile_output = _compile_output(result) or left.get(COMPILE_OUTPUT)
    if failed_to_compile(result) or COMPILE_FAILED in left:
        return {"status_id": 6, "compile_output": compile_output}
    stdout, stderr = result.stdout_bytes, result.stderr_bytes
    if job.order.note["redirect_stderr_to_stdout"]:
        stdout, stderr = stdout + stderr, b""
    status_id, number, message = _ending(result)
    if status_id == 3 and not _matches(stdout, job.order.note["expected_output"]):
        status_id = 4
    return {
        "status_id": status_id,
        "stdout": stdout,
        "stderr": stderr,
        "compile_output": compile_output,
        "message": message.encode(),
        "exit_code": 128 + number if number else result.exit_code or 0,
        "exit_signal": None if status_id == 11 else number,
        "time": str((result.cpu_time_user_ms + result.cpu_time_system_ms) / 1000),
        "wall_time": str(result.wall_time_ms / 1000),
        "memory": result.peak_memory_bytes // KIB,
    }


def _ending(result: Result) -> tuple[int, int | None, str]:
    """The status, the signal and the message."""
    reason, number = result.reason or "", ending_signal(result)
    if result.status is Status.TIMEOUT:
        return 5, None, "Time limit exceeded" + (" (wall clock)" if "wall time" in reason else "")
    if result.status is Status.MEMORY_LIMIT_EXCEEDED:
        return 11, number, reason
    if result.stdout_truncated or result.stderr_truncated:
        return 8, int(signal.SIGXFSZ), "The program's output is larger than max_file_size."
    if number:
        return _BY_SIGNAL.get(number, 12), number, reason
    return (11, None, f"Exited with error status {result.exit_code}") if result.exit_code else (3, None, "")


def _compile_output(result: Result) -> bytes:
    if not (report := result.compile):
        return b""
    if report.status is Status.TIMEOUT:
        return b"Compilation time limit exceeded."
    unexplained = failed_to_compile(result) and not report.exit_code
    return (report.stdout + report.stderr + (result.reason or "" if unexplained else "")).encode()


def _matches(stdout: bytes, expected: bytes | None) -> bool:
    """To Judge0 an empty stdout is null, which equals no text."""
    return expected is None or (bool(stdout) and trimmed(stdout) == trimmed(expected))
