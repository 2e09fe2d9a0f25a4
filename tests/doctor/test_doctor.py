import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import stockade
from stockade.doctor.suite import CASES
from tests.needs import need
from tests.serving import STOCKADE

LAYERS = [case.layer for case in CASES if case.layer]


def doctor(*flags, command=STOCKADE, **env):
    words = [*command, "doctor", *flags]
    return subprocess.run(words, env=os.environ | env, capture_output=True, text=True, timeout=250)


def test_every_layer_holds_whatever_the_operators_presets():
    done = doctor("--json", "-l", "python", "-l", "sh", STOCKADE_LIMITS_DEFAULT_OUTPUT_BYTES="4")
    report = json.loads(done.stdout)
    assert (done.returncode, report["ok"]) == (0, True), report
    assert {"jail", "python", "bash", *LAYERS} <= {c["name"] for c in report["checks"] if c["outcome"] == "ok"}


def test_the_full_suite_is_run_for_the_language_that_is_named():
    done = doctor("--json", "--full", "-l", "bash", STOCKADE_LIMITS_CEILING_PIDS="32")
    cases = [(c["name"], c["outcome"]) for c in json.loads(done.stdout)["checks"] if c["kind"] == "case"]
    assert cases == [("bash", "ok") for case in CASES if "bash" in case.languages], done.stdout


def test_a_wrong_self_test_fails_and_a_missing_tool_does_not(tmp_path):
    bash = (Path(stockade.__file__).parent / "languages/manifests/bash.toml").read_text()
    (tmp_path / "wrong.toml").write_text(bash.replace('name = "bash"', 'name = "wrong"').replace("45", "46"))
    settings = {"STOCKADE_LANGUAGES_DIR": str(tmp_path), "STOCKADE_TOOLCHAINS_NODE": str(tmp_path / "node")}
    done = doctor("-l", "wrong", "-l", "javascript", **settings)
    assert done.returncode == 1
    assert "absent  javascript" in done.stdout
    assert done.stdout.endswith("Failed: wrong.\n")


def test_another_system_is_told_to_use_docker_or_linux(monkeypatch):
    monkeypatch.setenv("STOCKADE_BACKEND", "native")
    script = "import sys; sys.platform = 'darwin'; import stockade.cli; stockade.cli.main()"
    done = doctor(command=[sys.executable, "-c", script])
    assert done.returncode == 1
    assert "this is darwin. Use Docker" in done.stdout


def test_an_unprivileged_container_is_told_how_to_be_started():
    need(os.geteuid() == 0, "root")
    script = 'mount -t tmpfs tmpfs /run; exec setpriv --bounding-set -sys_admin "$@"'
    done = doctor(command=["unshare", "--mount", "sh", "-ec", script, "-", *STOCKADE])
    assert done.returncode == 1
    assert "docker run --privileged" in done.stdout


def test_the_fix_command_starts_without_the_users_path_or_packages():
    """As after `pip install --user`, where the interpreter has neither the script beside it nor the package."""
    script = (
        "import sys; from stockade.host import remedies; sys.executable = sys.argv[1]; print(remedies.fix_command())"
    )
    for python in (sys.executable, sys._base_executable):
        words = shlex.split(subprocess.check_output([sys.executable, "-c", script, python], text=True))
        assert words[-2:] == ["doctor", "--fix"]
        command = [word for word in words[:-2] if word != "sudo"]
        version = subprocess.check_output([*command, "--version"], env={"PATH": os.defpath}, text=True, cwd="/")
        assert version == f"stockade {stockade.__version__}\n"
