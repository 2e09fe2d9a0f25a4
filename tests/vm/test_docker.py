"""The Docker backend on cgroup v2."""

import pytest

from tests.docker import images

CHECK = """
import subprocess
from tests.docker.daemon import docker, running_daemon
with running_daemon("/tmp"):
    assert docker("info", "--format={{{{.CgroupVersion}}}}").stdout == "2\\n"
    docker("load", "--input", "{archive}")
    subprocess.run(["stockade", "image", "check", "stockade:minimal", "-l", "python"], check=True)
"""


@pytest.mark.timeout(1500)
def test_the_minimal_image_passes_its_check(plain_guest):
    script = CHECK.format(archive=images.built("minimal") / "image.tar")
    assert plain_guest.check(f"python - <<'END'\n{script}\nEND", timeout=1100).endswith("The image is fit for use.\n")
