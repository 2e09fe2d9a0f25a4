import subprocess

import pytest

from tests.serving import STOCKADE


@pytest.fixture
def cli(tmp_path):
    """Runs the command in an empty folder."""

    def run(*words, stdin=b""):
        return subprocess.run([*STOCKADE, *words], input=stdin, capture_output=True, cwd=tmp_path, timeout=120)

    return run
