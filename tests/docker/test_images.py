"""What `stockade image build` makes, and what `stockade image check` lets through."""

import hashlib
import json
import os
import subprocess
import tarfile

import pytest

from stockade.doctor.suite import CASES
from stockade.images.definition import definitions
from tests.docker import images
from tests.docker.daemon import docker
from tests.serving import STOCKADE


@pytest.fixture(scope="module")
def folder(pytestconfig):
    return images.built(pytestconfig.option.image)


def image_command(*words, **env):
    return subprocess.run([*STOCKADE, "image", *map(str, words)], env=os.environ | env, capture_output=True, text=True)


def outcomes(done):
    return {check["name"]: check["outcome"] for check in json.loads(done.stdout)["checks"]}


def test_the_image_is_hardened_and_within_its_size(folder, pytestconfig):
    config = json.loads((folder / "config.json").read_bytes())
    assert (config["config"]["User"], {"Entrypoint", "Cmd"} & config["config"].keys()) == ("65534:65534", set())
    with tarfile.open(folder / "image.tar") as archive:
        blob = archive.getmember("blobs/" + config["rootfs"]["diff_ids"][0].replace(":", "/"))
        with tarfile.open(fileobj=archive.extractfile(blob)) as layer:
            modes = {member.name: member.mode for member in layer if not member.issym()}
    assert blob.size < definitions()[pytestconfig.option.image].most_bytes
    assert {name: mode for name, mode in modes.items() if mode & 0o7022} == {"workspace": 0o1777, "tmp": 0o1777}
    assert not modes.keys() & {"usr/bin/apt", "usr/bin/apt-get", "usr/bin/dpkg", "usr/bin/pip3", "usr/bin/npm"}


def test_the_archive_is_an_oci_image(folder):
    found = subprocess.check_output(["skopeo", "inspect", "--raw", f"oci-archive:{folder}/image.tar"])
    assert json.loads(found)["config"]["digest"] == image_id(folder)


def test_the_package_list_is_dpkgs(folder):
    query = ["dpkg-query", f"--admindir={folder}/rootfs/var/lib/dpkg", "--show", "--showformat=${Package} ${Version}\n"]
    installed = set(subprocess.check_output(query, text=True).splitlines())
    libraries = json.loads((folder / "sbom.cdx.json").read_bytes())["components"][1:]
    for listed in (libraries, json.loads((folder / "lock.json").read_bytes())["packages"]):
        assert {f"{package['name']} {package['version']}" for package in listed} == installed


def image_id(folder):
    return "sha256:" + hashlib.sha256((folder / "config.json").read_bytes()).hexdigest()


def test_the_image_passes_its_check_by_digest(folder):
    done = image_command("check", image_id(folder), "--json", "-l", "bash")
    checks = json.loads(done.stdout)["checks"]
    assert [check for check in checks if check["outcome"] not in ("ok", "differs")] == []
    assert (done.returncode, outcomes(done).keys() >= {"init", "memory", "setuid files", "bash"}) == (0, True)
    assert sum(check["kind"] == "case" for check in checks) == sum("bash" in case.languages for case in CASES)


def test_the_folder_passes_its_check_in_the_native_jail(folder):
    done = image_command("check", folder / "rootfs", "--json", "-l", "python")
    assert (done.returncode, set(outcomes(done).values())) == (0, {"ok"}), done.stdout


def test_an_image_with_a_package_manager_and_a_setuid_file_fails_its_check():
    spoil = "cp /usr/bin/true /usr/bin/pip && chmod u+s /usr/bin/pip"
    docker("run", "--name=spoiled", "--user=0", "--network=none", os.environ["STOCKADE_IMAGE"], "sh", "-c", spoil)
    docker("commit", "spoiled", "spoiled")
    docker("rm", "spoiled")
    done = image_command("check", "spoiled", "--json", "-l", "python")
    assert (done.returncode, outcomes(done)) == (1, {"package managers": "failed", "setuid files": "failed"})


def test_a_build_leaves_a_folder_of_other_things_alone(tmp_path):
    (tmp_path / "notes").write_text("mine")
    done = image_command("build", "minimal", "--output", tmp_path)
    assert (done.returncode, "'notes'" in done.stderr, os.listdir(tmp_path)) == (125, True, ["notes"])


def test_a_lock_that_is_not_one_is_refused(tmp_path):
    (tmp_path / "lock.json").write_text("{}")
    done = image_command("build", "minimal", "--output", tmp_path / "out", "--lock", tmp_path / "lock.json")
    assert (done.returncode, "lock.json" in done.stderr) == (125, True)
