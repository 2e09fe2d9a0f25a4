"""Operators add languages, and toolchains are found where people put them."""

import re
import shutil
from pathlib import Path

import pytest

import stockade
from stockade.languages.catalog import Catalog
from stockade.languages.finder import find_tool
from stockade.settings import Settings

PERL = re.search(r"```toml\n(.*?)```", (Path(__file__).parents[2] / "docs/languages.md").read_text(), re.DOTALL)[1]


@pytest.mark.parametrize("saved", [PERL, "\ufeff" + PERL.replace("\n", "\r\n")], ids=["clean", "windows"])
def test_the_documented_manifest_adds_perl(tmp_path, saved):
    (tmp_path / "Perl.TOML").write_bytes(saved.encode())
    with stockade.Sandbox(languages_dir=tmp_path) as box:
        assert box.run("print 6 * 7", "pl").stdout == "42"


def test_a_wrong_key_names_the_file_and_the_nearest_key(tmp_path):
    (tmp_path / "perl.toml").write_text(PERL.replace("aliases", "aliasses"))
    with (
        stockade.Sandbox(languages_dir=tmp_path) as box,
        pytest.raises(stockade.InvalidSettings, match=r"perl.toml.*'aliases'"),
    ):
        box.run("")


def test_a_missing_tool_gives_its_install_command_and_is_found_once_it_is_there(tmp_path):
    tool = tmp_path / "prefix/bin/perl"
    (tmp_path / "perl.toml").write_text(PERL.replace('find = ["perl"]', f'find = ["{tmp_path}/pre*/bin/perl"]'))
    with stockade.Sandbox(languages_dir=tmp_path) as box:
        with pytest.raises(stockade.InvalidRequest, match="Install it: sudo apt-get install perl"):
            box.run("", "perl")
        tool.parent.mkdir(parents=True)
        shutil.copy("/usr/bin/perl", tool)
        (tmp_path / "prefix/credentials").write_text("secret")
        assert box.run("print $^X, -e $^X =~ s{bin/perl}{credentials}r", "perl").stdout.endswith(str(tool))


def test_node_is_found_in_nvms_folder_and_the_newest_wins(tmp_path, monkeypatch):
    manifest = (Path(stockade.__file__).parent / "languages/manifests/javascript.toml").read_text()
    (tmp_path / "javascript.toml").write_text(manifest.replace('"node", "nodejs", "$', '"$'))
    for version in ("v9.0.0", "v20.1.0"):
        (tmp_path / f"versions/node/{version}/bin").mkdir(parents=True)
        shutil.copy("/bin/echo", tmp_path / f"versions/node/{version}/bin/node")
    monkeypatch.setenv("NVM_DIR", str(tmp_path))
    assert (
        find_tool("node", Catalog(str(tmp_path)).find("js"), Settings()) == f"{tmp_path}/versions/node/v20.1.0/bin/node"
    )


def test_every_shipped_language_is_available_with_its_version(box):
    found = {info.name: info for info in box.languages()}
    assert set(found) >= {"python", "javascript", "bash", "c", "cpp", "java", "go", "rust", "r"}
    for info in found.values():
        assert (info.available, info.problem, bool(re.fullmatch(r"[\d.]+", info.version))) == (True, None, True)
