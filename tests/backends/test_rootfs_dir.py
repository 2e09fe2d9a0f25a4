import re
import shutil
import subprocess

import pytest

from stockade import InvalidRequest, Sandbox, StockadeError


@pytest.fixture(scope="module")
def rooted_box(tmp_path_factory):
    """Its root holds Bash, Bash's libraries and two files."""
    root = tmp_path_factory.mktemp("root")
    for path in ["/bin/bash", *re.findall(r"/\S+", subprocess.check_output(["ldd", "/bin/bash"], text=True))]:
        (root / path[1:]).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, root / path[1:])
    for folder in ("etc", "root"):
        (root / folder).mkdir()
        (root / folder / "mark").write_text(f"{folder}\n")
        (root / folder / "mark").chmod(0o666)
    with Sandbox(rootfs_dir=root) as box:
        yield box


def test_a_program_sees_that_root_and_not_the_hosts(rooted_box):
    result = rooted_box.run("echo $(</etc/mark) /bin/* /usr/bin/* /root/*; echo a > f && echo $(<f)", "bash")
    assert result.stdout == "etc /bin/bash /usr/bin/* /root/*\na\n"


def test_it_is_read_only(rooted_box):
    assert rooted_box.run("echo > /etc/mark; echo > /new", "bash").stderr.count("Read-only file system") == 2


def test_a_language_that_it_lacks_is_refused(rooted_box):
    with pytest.raises(InvalidRequest, match=r"not in ROOTFS_DIR .* stockade image build"):
        rooted_box.run("print(1)")
    with pytest.raises(InvalidRequest, match=r"WebAssembly needs .* Unset it"):
        rooted_box.run("(module)", "wasm")
    assert [info.name for info in rooted_box.languages() if info.available] == ["bash"]


def test_the_folder_of_a_whole_build_is_pointed_to_its_root(tmp_path):
    (tmp_path / "rootfs").mkdir()
    with Sandbox(rootfs_dir=tmp_path) as box, pytest.raises(InvalidRequest, match=f"Name {tmp_path}/rootfs"):
        box.run("print(1)")


def test_a_folder_that_is_not_there_is_named(tmp_path):
    with Sandbox(rootfs_dir=tmp_path / "absent") as box, pytest.raises(StockadeError, match="absent"):
        box.run("", "bash")
