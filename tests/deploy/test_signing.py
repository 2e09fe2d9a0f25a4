"""The manual's commands sign and verify an image, with a key of our own and no network."""

import hashlib
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from stockade.images import oci
from tests.needs import need

MANUAL = (Path(__file__).parents[2] / "docs/images.md").read_text()
SIGN, VERIFY = re.findall(r"```sh\n(.*?)```", MANUAL.partition("## Signing")[2], re.DOTALL)[:2]


def shell(script, folder):
    env = {"PATH": os.environ["PATH"], "HOME": str(folder), "COSIGN_PASSWORD": ""}
    command = ["unshare", "--map-root-user", "--net", "bash", "-ec", script]
    return subprocess.run(command, cwd=folder, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True)


def build(folder, content):
    """Returns the image's ID."""
    (folder / "layer.tar").write_bytes(content)
    config = oci.write_archive(f"{folder}/layer.tar", "stockade:test", "amd64", {}, f"{folder}/image.tar")
    (folder / "config.json").write_bytes(config)
    return f"sha256:{hashlib.sha256(config).hexdigest()}"


def trusted(folder):
    return shell(f'{VERIFY}\necho "$STOCKADE_IMAGE"', folder).stdout.strip()


@pytest.fixture
def signed(tmp_path):
    need(shutil.which("cosign"), "the tools that `make test-deploy` installs")
    image = build(tmp_path, b"layer")
    done = shell(SIGN, tmp_path)
    assert done.returncode == 0, done.stderr
    assert trusted(tmp_path) == image
    return tmp_path


def test_an_image_with_other_contents_is_not_trusted(signed):
    build(signed, b"other")
    assert trusted(signed) == ""


def test_another_key_does_not_vouch_for_it(signed):
    assert shell("rm cosign.key cosign.pub; cosign generate-key-pair", signed).returncode == 0
    assert trusted(signed) == ""
