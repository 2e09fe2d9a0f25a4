"""Stockade, installed as a user installs it and away from the checkout, runs a program."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).resolve().parents[2]


def output_of(*argv: str | Path, cwd: Path) -> str:
    # PYTHONPATH could make the checkout stand in for a file that the package left out.
    environment = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "VIRTUAL_ENV")}
    done = subprocess.run(argv, cwd=cwd, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert done.returncode == 0, f"{argv} exited with {done.returncode}:\n{done.stdout}{done.stderr}"
    return done.stdout


def build_wheel(folder: Path) -> Path:
    # uv builds the wheel from the sdist, so this proves both.
    output_of(CHECKOUT / "scripts/uv", "build", "--out-dir", folder, cwd=CHECKOUT)
    [wheel] = folder.glob("*.whl")
    return wheel


@pytest.fixture(scope="module")
def shared_venv(tmp_path_factory) -> Path:
    """The dependencies take most of the time, so they are installed into it only once."""
    folder = tmp_path_factory.mktemp("venv")
    output_of(sys.executable, "-m", "venv", folder, cwd=folder)
    return folder


@pytest.fixture(scope="module", params=["wheel", "git-url"])
def venv(request, shared_venv, tmp_path_factory):
    """An environment that holds the working tree (wheel) or the last commit (git-url)."""
    folder, pip = tmp_path_factory.mktemp(request.param), [shared_venv / "bin/python", "-m", "pip"]
    source = build_wheel(folder / "dist") if request.param == "wheel" else f"git+{CHECKOUT.as_uri()}"
    output_of(*pip, "install", "--no-compile", source, cwd=folder)
    yield shared_venv
    output_of(*pip, "uninstall", "--yes", "stockade", cwd=folder)


def test_the_package_is_imported_from_the_new_environment(venv, tmp_path):
    location = output_of(venv / "bin/python", "-c", "import stockade; print(stockade.__file__)", cwd=tmp_path)
    assert Path(location.strip()).is_relative_to(venv)


def test_the_command_runs_a_program(venv, tmp_path):
    (tmp_path / "hello.py").write_text("print('hello', 6 * 7)\n")
    assert output_of(venv / "bin/stockade", "run", "hello.py", cwd=tmp_path) == "hello 42\n"


def test_the_library_runs_a_program(venv, tmp_path):
    program = "import stockade; print(stockade.run('print(45)').stdout)"
    assert output_of(venv / "bin/python", "-c", program, cwd=tmp_path) == "45\n\n"


def test_every_file_of_the_console_and_the_languages_is_installed(venv):
    def names(folder):
        return {path.relative_to(folder) for path in folder.rglob("*") if "__pycache__" not in path.parts}

    [installed] = venv.glob("lib/*/site-packages/stockade")
    for part in ("service/console", "languages"):
        assert names(installed / part) == names(CHECKOUT / "src/stockade" / part)
