"""Files in and out. What comes out is hostile."""

import os
import subprocess
from pathlib import PurePosixPath

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import stockade
from stockade.backends.globs import Globs
from stockade.model.limits import MIB
from tests.serving import STOCKADE


def paths(result):
    return [file.path for file in result.files]


def test_files_args_and_env_go_in_and_files_come_out(box):
    code = 'mkdir -p out/deep; cp in/deep/data.bin out/deep/copy.png; echo "$1$WORD" >out/note.txt; touch other'
    data = bytes(range(256))
    result = box.run(
        code, "bash", files={"in/deep/data.bin": data}, args=["a b"], env={"WORD": "$c"}, collect=["out/**"]
    )
    assert result.files == [
        stockade.File("out/deep/copy.png", "image/png", data),
        stockade.File("out/note.txt", "text/plain", b"a b$c\n"),
    ]


def test_binary_files_cross_http_as_base64(server):
    result = server.execute("cp a b", "bash", files={"a": {"base64": "AP8="}}, collect=["b"])
    assert result["files"] == [{"path": "b", "media_type": "application/octet-stream", "content": "AP8="}]


@pytest.mark.parametrize(
    "path", ["../up", "/etc/passwd", "a/../../up", "", "a//b", "a\0b", "x" * 300, "a/" * 600 + "b"]
)
def test_a_path_that_leaves_the_workspace_is_refused(server, path):
    for field in ({"files": {path: ""}}, {"collect": [path]}, {"entry": path}):
        assert server.http.post("/api/v1/execute", json={"language": "bash", "code": "", **field}).status_code == 422


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"a": "", "a/b": ""}, "clashes"),
        ({"main.py": ""}, "saved under that name"),
        ({"big": bytes(17 * MIB)}, "disk_bytes"),
        ({str(n): "" for n in range(1001)}, "the most is 1000"),
        ({f"{n}/" + "a/" * 400 + "file": "" for n in range(3)}, "more than 1000 folders"),
    ],
)
def test_files_that_cannot_be_placed_are_refused(box, files, cause):
    with pytest.raises(stockade.InvalidRequest, match=cause):
        box.run("", files=files)


def test_many_files_may_share_one_deep_folder(box):
    files = {"a/" * 400 + f"{n}/file": "x" for n in range(500)}
    assert box.run("find a -type f | wc -l", "bash", files=files).stdout == "500\n"


def test_a_glob_of_very_many_parts_is_refused(box):
    with pytest.raises(stockade.InvalidRequest, match="more than 16 parts"):
        box.run("", collect=["**/" * 16 + "a"])


def test_links_and_special_files_never_come_out(box, tmp_path):
    (tmp_path / "secret").write_text("swordfish")
    code = f"ln -s {tmp_path}/secret file; ln -s {tmp_path} folder; ln -s . loop; mkfifo pipe; echo >real; rm main.sh"
    assert paths(box.run(code, "bash", collect=["**", "folder/secret", "file"])) == ["real"]


@pytest.mark.parametrize(
    ("code", "count"),
    [
        ("for n in range(1500): open(f'f{n}', 'w')", 1000),
        ("open('f-sparse', 'w').truncate(2**40); open('f-small', 'w')", 1),
        ("import os\nopen('f', 'wb').write(bytes(6 * 2**20))\nfor n in range(50): os.link('f', f'f{n}')", 2),
    ],
    ids=["count", "sparse", "hard links"],
)
def test_count_and_size_are_limited_and_the_cut_is_flagged(box, code, count):
    result = box.run(code, collect=["f*"])
    assert (result.status, len(result.files), result.files_truncated) == ("SUCCESS", count, True)


def test_a_very_deep_tree_and_a_name_that_is_not_text_do_no_harm(box):
    code = (
        "import os\nopen(b'\\xff', 'w')\nfor _ in range(2000): os.mkdir('d'); os.chdir('d')\nos.chmod('/workspace', 0)"
    )
    assert paths(box.run(code, collect=["**"])) == ["main.py", "\ufffd"]


def test_files_come_out_of_a_run_that_timed_out(box):
    result = box.run("echo so far >log; sleep 20", "bash", collect=["log"], limits={"wall_time_ms": 500})
    assert (result.status, result.files[0].content) == ("TIMEOUT", b"so far\n")


def test_64_mb_passes_through_stdin_and_files(box):
    data = os.urandom(MIB) * 64
    limits = {"disk_bytes": 80 * MIB, "wall_time_ms": 60_000}
    result = box.run("cmp - data", "bash", stdin=data, files={"data": data}, collect=["data"], limits=limits)
    assert result.ok
    assert result.files[0].content == data


def test_r_plots_come_back_as_a_pdf(box):
    [plot] = box.run("plot(1:3)", "r").files
    assert (plot.media_type, plot.content[:5]) == ("application/pdf", b"%PDF-")


def matches(glob, names):
    if not glob or not names:
        return not glob and not names
    if glob[0] == "**":
        return any(matches(glob[1:], names[cut:]) for cut in range(len(names) + 1))
    return PurePosixPath(names[0]).match(glob[0]) and matches(glob[1:], names[1:])


@settings(derandomize=True, database=None, deadline=None)
@given(
    st.lists(st.sampled_from(["**", "*", "a", "?b", "[ab]"]), min_size=1, max_size=5),
    st.lists(st.sampled_from(["a", "b", "ab"]), min_size=1, max_size=5),
)
def test_matching_name_by_name_agrees_with_matching_the_whole_path(glob, names):
    state = Globs.of(["/".join(glob)])
    for name in names:
        state = state.after(name)
    assert state.matched == matches(glob, names)


def test_the_command_runs_a_folder_and_overwrites_nothing(tmp_path):
    (tmp_path / "app/src").mkdir(parents=True)
    (tmp_path / "app/src/go.py").write_text("import os\nopen('seen.txt', 'w').write(' '.join(sorted(os.listdir())))")
    (tmp_path / "app/.env").write_text("secret")
    (tmp_path / "app/link").symlink_to("/etc/hostname")
    command = [*STOCKADE, "run", "app", "--entry", "./src/go.py", "--collect", "*.txt"]
    for _ in range(2):
        subprocess.run(command, cwd=tmp_path, check=True, stdin=subprocess.DEVNULL)
    written = {path.name: path.read_text() for path in (tmp_path / "stockade-out").iterdir()}
    assert written == {"seen.txt": "seen.txt src", "seen.1.txt": "seen.txt src"}
