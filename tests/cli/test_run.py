import json
import os
import signal
import subprocess

import pytest

import stockade
from tests.apart import Sleeper
from tests.serving import STOCKADE

PRINTS_45 = {"py": "x = 45\n\nprint(x)\n", "js": "let x = 45\n\nconsole.log(x)\n", "sh": "x=45\n\necho $x\n"}


@pytest.mark.parametrize("newline", ["\r\n", "\r"])
@pytest.mark.parametrize("extension", PRINTS_45)
def test_a_file_from_any_editor_runs_in_the_language_of_its_extension(cli, tmp_path, extension, newline):
    name = f"My Program.{extension.upper()}"
    (tmp_path / name).write_text(PRINTS_45[extension], encoding="utf-8-sig", newline=newline)
    done = cli("run", name)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"45\n", b"")


def test_streams_and_the_exit_code_pass_through_unchanged(cli, tmp_path):
    (tmp_path / "a.sh").write_text(r"cat; printf '\377' >&2; exit 7")
    done = cli("run", "a.sh", stdin=bytes(range(256)) * 1000)
    assert (done.returncode, done.stdout, done.stderr) == (7, bytes(range(256)) * 1000, b"\xff")


def test_a_dash_reads_the_program_from_stdin(cli):
    assert cli("run", "-", stdin=b"print(45)").stdout == b"45\n"


def test_language_environment_and_arguments(cli):
    done = cli("run", "-l", "sh", "-e", "A=b=c", "--env", "D=", "-", "--", "--json", "x y", stdin=b'echo "$A|$D|$1|$2"')
    assert done.stdout == b"b=c||--json|x y\n"


def test_every_limit_flag(cli):
    flags = "--timeout 9s --cpu-time 1500ms --memory 256M --cpus 0.75 --pids 9 --open-files 20 --disk 1M --output 2K"
    assert json.loads(cli("run", "-", "--json", *flags.split()).stdout)["limits"] == {
        "wall_time_ms": 9000,
        "cpu_time_ms": 1500,
        "memory_bytes": 256 << 20,
        "cpu_cores": 0.75,
        "pids": 9,
        "open_files": 20,
        "disk_bytes": 1 << 20,
        "output_bytes": 2048,
        "fuel": None,
    }


def test_json_with_base64_and_a_preset(cli):
    done = cli("run", "--json", "--base64", "--preset", "benchmark", "-", stdin=b"print(45); exit(3)")
    result = json.loads(done.stdout)
    assert (done.returncode, done.stderr, result["status"], result["stdout"]) == (3, b"", "RUNTIME_ERROR", "NDUK")
    assert result["limits"]["wall_time_ms"] == 30_000


@pytest.mark.parametrize(
    ("code", "flags", "exit_code", "message"),
    [
        ("import time; time.sleep(30)", ["--timeout", "50ms"], 124, "TIMEOUT"),
        ("b'x' * (64 << 20)", ["--memory", "32M"], 137, "MEMORY_LIMIT_EXCEEDED"),
        ("print('x' * 9999)", ["--output", "10"], 153, "OUTPUT_LIMIT_EXCEEDED"),
        ("print('x' * 99)", ["--output", "10"], 0, "stdout was cut short"),
        ("import socket; socket.socket()", [], 159, "SECURITY_VIOLATION"),
        ("import os; os.abort()", [], 134, "SIGABRT"),
        ("import os; os.kill(os.getpid(), 40)", [], 168, "SIG40"),
    ],
)
def test_a_program_that_was_stopped_gets_a_message_and_a_shells_code(cli, code, flags, exit_code, message):
    done = cli("run", *flags, "-", stdin=code.encode())
    assert done.returncode == exit_code
    assert message in done.stderr.decode()


@pytest.mark.parametrize(
    ("words", "exit_code", "message"),
    [
        (["absent.py"], 125, "cannot read absent.py"),
        ([".", "--entry", "absent.py"], 125, "is not a file in"),
        (["a.txt"], 125, "--language"),
        (["wide.py"], 125, "UTF-16"),
        (["-", "-l", "cobol"], 125, "unknown language"),
        (["-", "--memory", "8G"], 125, "ceiling"),
        (["-", "--memory", "256"], 125, "memory_bytes"),
        (["-", "--pids", "9" * 30], 125, "request"),
        (["-", "--timeout", "soon"], 2, "such as 500ms"),
        (["-", "-e", "A"], 2, "NAME=VALUE"),
    ],
)
def test_a_mistake_is_named(cli, tmp_path, words, exit_code, message):
    (tmp_path / "a.txt").write_text("")
    (tmp_path / "wide.py").write_text("print(1)", encoding="utf-16")
    done = cli("run", *words)
    assert (done.returncode, done.stdout) == (exit_code, b"")
    assert message in done.stderr.decode()
    assert b"Traceback" not in done.stderr


def test_the_settings_file_of_the_working_folder_is_read(cli, tmp_path):
    (tmp_path / "stockade.toml").write_text("[limits.default]\npids = 5")
    assert json.loads(cli("run", "--json", "-").stdout)["limits"]["pids"] == 5
    (tmp_path / "stockade.toml").write_text("slot = 5")
    assert b"'slots'" in cli("run", "-").stderr


@pytest.mark.parametrize("redirection", ["", "<&-", "0>/dev/null"], ids=["never ends", "closed", "as under nohup"])
def test_a_stdin_that_gives_nothing_does_not_hold_the_command(tmp_path, redirection):
    (tmp_path / "a.py").write_text("print(45)")
    command = ["sh", "-c", f'exec "$@" {redirection}', "sh", *STOCKADE, "run", tmp_path / "a.py"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        assert (process.stdout.read(), process.wait()) == (b"45\n", 0)


def test_a_reader_that_has_gone_ends_it_quietly():
    reading, writing = os.pipe()
    os.close(reading)
    done = subprocess.run([*STOCKADE, "run", "-"], input=b"print(1)", stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (done.returncode, done.stderr) == (141, b"")


@pytest.mark.parametrize(("number", "exit_code"), [(signal.SIGINT, 130), (signal.SIGTERM, -15), (signal.SIGKILL, -9)])
def test_a_signal_stops_the_program(tmp_path, number, exit_code):
    sleeper = Sleeper()
    (tmp_path / "a.py").write_text(sleeper.code)
    command = ["env", "--default-signal", *STOCKADE, "run", "--timeout", "2m", tmp_path / "a.py"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        program = sleeper.wait_for_start()
        process.send_signal(number)
        assert (process.stderr.read(), process.wait()) == (b"", exit_code)
    assert not program.is_running()


def test_version_and_help(cli):
    assert cli("--version").stdout.decode() == f"stockade {stockade.__version__}\n"
    assert (cli().returncode, cli("rnu").returncode) == (2, 2)
    assert b"--memory SIZE" in cli("run", "--help").stdout


def test_languages(cli):
    assert any(line.split()[0] == b"python" and b" 3." in line for line in cli("languages").stdout.splitlines())
    available = {info["name"] for info in json.loads(cli("languages", "--json").stdout) if info["available"]}
    assert {"python", "javascript", "bash"} <= available
