import pytest

from stockade import InvalidSettings
from stockade.settings import load_settings


@pytest.fixture(autouse=True)
def file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path / "stockade.toml"


def test_flags_win_over_the_environment_and_that_over_the_file(file, monkeypatch):
    assert load_settings().port == 8080
    file.write_text("port = 1\nslots = 3")
    assert load_settings().port == 1
    monkeypatch.setenv("PORT", "2")
    assert load_settings(port=None).port == 2
    assert (load_settings(port=0).port, load_settings(port=0).slots) == (0, 3)


def test_tables_are_merged_key_by_key(file, monkeypatch):
    file.write_text("[limits.default]\npids = 7\n[toolchains]\nnode = '/n'")
    monkeypatch.setenv("STOCKADE_LIMITS_DEFAULT_WALL_TIME_MS", "900")
    monkeypatch.setenv("STOCKADE_TOOLCHAINS_PYTHON", "/p")
    settings = load_settings(limits={"default": {"open_files": 9}})
    default = settings.limits.default
    assert (default.pids, default.wall_time_ms, default.open_files, default.cpu_cores) == (7, 900, 9, 0.5)
    assert settings.toolchains == {"node": "/n", "python": "/p"}


@pytest.mark.parametrize(
    ("text", "nearest"),
    [
        ("prot = 1", "port"),
        ("PORT = 1", "port"),
        ("waiting-jails = 1", "waiting_jails"),
        ("[limits.default]\nmemory = 1", "limits.default.memory_bytes"),
        ("[limits.celing]\npids = 1", "limits.ceiling.pids"),
    ],
)
def test_an_unknown_key_names_the_nearest_known_one(file, text, nearest):
    file.write_text(text)
    with pytest.raises(InvalidSettings, match=f"stockade.toml: unknown key .* nearest known one is '{nearest}'"):
        load_settings()


@pytest.mark.parametrize(("name", "value"), [("PORT", "http"), ("PORT", "70000"), ("STOCKADE_WARM", "perhaps")])
def test_a_wrong_value_names_its_variable(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    with pytest.raises(InvalidSettings, match=name):
        load_settings()


def test_a_wrong_choice_lists_the_right_ones(monkeypatch):
    monkeypatch.setenv("STOCKADE_BACKEND", "gvisor")
    with pytest.raises(InvalidSettings, match="it takes native, docker, wasm"):
        load_settings()


@pytest.mark.parametrize(("text", "value"), [("false", False), ("0", False), ("FALSE", False), ("1", True), ("", True)])
def test_a_switch_in_the_environment(monkeypatch, text, value):
    monkeypatch.setenv("STOCKADE_WARM", text)
    assert load_settings().warm is value


def test_a_file_from_a_windows_editor(file):
    file.write_bytes(b"\xef\xbb\xbfport = 1\r\n\r\nslots = 3\r\n")
    assert (load_settings().port, load_settings().slots) == (1, 3)


@pytest.mark.parametrize("content", [b"port = ", "port = 1".encode("utf-16")])
def test_a_file_that_cannot_be_read_is_named(file, content):
    file.write_bytes(content)
    with pytest.raises(InvalidSettings, match=r"stockade\.toml as TOML in UTF-8"):
        load_settings()


def test_a_named_file_must_exist(monkeypatch):
    monkeypatch.setenv("STOCKADE_CONFIG", "absent.toml")
    with pytest.raises(InvalidSettings, match=r"absent\.toml"):
        load_settings()


def test_folders_are_made_absolute(tmp_path, monkeypatch):
    monkeypatch.setenv("ROOTFS_DIR", "root")
    settings = load_settings(runtime_dir=tmp_path / "run")
    assert (settings.rootfs_dir, settings.runtime_dir) == (f"{tmp_path}/root", f"{tmp_path}/run")


@pytest.mark.parametrize(
    "text",
    [
        "toolchains.python = 'python'",
        "toolchains.python = '../beside/python'",
        "packages.python = '/proc/self/cwd/venv'",
        "languages_dir = 'HERE'",
        "rootfs_dir = 'HERE/root'",
        "data_dir = '.'",
        "allow_unjailed_wasm = true",
    ],
)
def test_a_file_that_nobody_named_cannot_bring_programs_of_its_own(file, monkeypatch, text):
    (file.parent / "packages").mkdir()
    file.write_text(text.replace("HERE", str(file.parent)))
    with pytest.raises(InvalidSettings, match=f"{text.split()[0]} would let .* STOCKADE_CONFIG"):
        load_settings()
    monkeypatch.setenv("STOCKADE_CONFIG", "stockade.toml")
    load_settings()
