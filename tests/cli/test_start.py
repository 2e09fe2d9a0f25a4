"""What a command does not pay for as it starts."""

import json
import os
import subprocess
import sys

import psutil
import pytest

from stockade.supervisor.delegation import scope_command
from tests import footprint
from tests.serving import STOCKADE
from tests.waiting import wait_until

_AND_LIST_MODULES = """
import atexit, sys, stockade.cli
atexit.register(lambda: print(*sys.modules, file=sys.stderr))
stockade.cli.main()
"""


def _loaded_by(*words):
    done = subprocess.run(
        [sys.executable, "-c", _AND_LIST_MODULES, *words], input=b"", capture_output=True, timeout=120
    )
    assert done.returncode == 0, done.stderr
    return set(done.stderr.decode().split())


def test_the_help_loads_nothing_but_the_list_of_commands():
    loaded = _loaded_by("--help")
    assert {name for name in loaded if name.startswith(("stockade", "msgspec"))} == {"stockade", "stockade.cli"}


def test_a_run_loads_no_asyncio_and_no_engine_in_the_command():
    loaded = _loaded_by("run", "-")
    assert "stockade.library.sandbox" in loaded
    assert not {"asyncio", "logging", "uvloop", "httpx", "rich", "stockade.engine", "stockade.backends"} & loaded


def test_one_run_warms_no_template(cli):
    assert json.loads(cli("run", "--json", "-", stdin=b"print(1)").stdout)["warm"] is False


def test_a_python_that_was_built_for_old_systems_will_do():
    """The fork lacks these too, as conda's Python does."""
    lacking = "import os, signal; del os.pidfd_open, os.P_PIDFD, os.memfd_create, signal.pidfd_send_signal"
    words = [sys.executable, "-c", f"{lacking}; import stockade.cli; stockade.cli.main()", "run", "-"]
    done = subprocess.run(words, input=b"print(45)", capture_output=True, timeout=120)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"45\n", b"")


def test_a_closed_stdin_is_no_program():
    done = subprocess.run(["sh", "-c", '"$@" <&-', "sh", *STOCKADE, "run", "-"], capture_output=True, timeout=120)
    assert (done.returncode, done.stderr) == (125, b"stockade: cannot read -: stdin is closed\n")


@pytest.mark.skipif(bool(scope_command(os.environ.get("STOCKADE_CGROUP"))[0]), reason="systemd-run starts it here")
def test_the_supervisor_is_a_fork_that_keeps_nothing_of_the_command_and_ends_with_it(tmp_path):
    (tmp_path / "main.py").write_text("print(1, flush=True); input()")
    (tmp_path / "asyncio.py").write_text("raise SystemExit('shadowed')")
    words = [*STOCKADE, "run", "--timeout", "5m", "main.py"]
    with (
        open(tmp_path / "inherited", "w") as inherited,
        subprocess.Popen(
            words, cwd=tmp_path, stdin=subprocess.PIPE, stdout=subprocess.PIPE, pass_fds=[inherited.fileno()]
        ) as command,
    ):
        assert command.stdout.readline() == b"1\n"
        (supervisor,) = psutil.Process(command.pid).children()
        assert (supervisor.cmdline(), supervisor.cwd(), os.getsid(supervisor.pid)) == (words, "/", supervisor.pid)
        assert [os.readlink(f"/proc/{supervisor.pid}/fd/{fd}") for fd in (0, 1)] == [os.devnull] * 2
        assert inherited.name not in [file.path for file in supervisor.open_files()]
        processes = footprint.family(supervisor)
        command.kill()
        wait_until(lambda: not footprint.living(processes))
    assert footprint.cgroups_of(supervisor.pid) == []


def test_a_closed_stdout_is_named():
    done = subprocess.run(["sh", "-c", 'exec "$@" >&-', "sh", *STOCKADE, "run", "-"], input=b"1", capture_output=True)
    assert (done.returncode, b"standard output is closed" in done.stderr) == (125, True)
