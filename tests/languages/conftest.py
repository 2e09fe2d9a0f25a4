import os
import subprocess
from pathlib import Path

import pytest

import stockade
from tests.serving import STOCKADE


@pytest.fixture(scope="session")
def packaged_box(own_settings, tmp_path_factory):
    """A sandbox whose packages were added the way that a user adds them."""
    data = tmp_path_factory.mktemp("packaged")
    # Or each compiler's warm state would be built a second time.
    (cache := Path(os.environ["STOCKADE_DATA_DIR"], "cache")).mkdir(exist_ok=True)
    (data / "cache").symlink_to(cache)
    env = os.environ | {"STOCKADE_DATA_DIR": str(data)}
    # A stranger's files in the working folder must not stand in for the tools.
    for name in ("venv.py", "pip.py"):
        (data / name).write_text("exit(1)")
    for words in (["python", "numpy", "pandas", "matplotlib"], ["javascript", "lodash"]):
        subprocess.run([*STOCKADE, "packages", "add", *words], env=env, cwd=data, check=True, capture_output=True)
    with stockade.Sandbox(data_dir=data) as sandbox:
        yield sandbox
