"""Packages are installed ahead, and the heavy ones are loaded ahead."""

import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

import stockade
from stockade.model.limits import MIB
from tests.serving import STOCKADE
from tests.waiting import wait_until

COLD = {"env": {"ANY": "1"}}


def test_without_packages_the_hosts_own_are_not_there(box):
    assert "No module named 'msgspec'" in box.run("import msgspec").stderr
    assert "No module named 'pip'" in box.run("import pip").stderr


@pytest.mark.parametrize("code", ["const _ = require('lodash');", "import _ from 'lodash';"])
def test_node_finds_its_packages(packaged_box, code):
    assert packaged_box.run(code + "console.log(_.sum([1, 2]))", "javascript").stdout == "3\n"


def test_heavy_packages_are_loaded_before_the_program_starts(packaged_box):
    watch = "import sys\nopened = []\nsys.addaudithook(lambda event, _: opened.append(event == 'open'))\n"
    code = watch + "import numpy, pandas\nprint(sum(opened), pandas.Series([1, 2]).sum())"
    assert packaged_box.run(code).stdout == "0 3\n"
    assert int(packaged_box.run(code, **COLD).stdout.split()[0]) > 100


def test_numpy_is_reseeded_for_each_run(packaged_box):
    results = packaged_box.map(["import pandas, numpy\nprint(numpy.random.rand())"] * 5)
    assert len({float(result.stdout) for result in results}) == 5


def test_a_file_of_the_programs_shadows_a_heavy_package(packaged_box):
    assert packaged_box.run("import numpy\nprint(numpy.mine)", files={"numpy.py": "mine = 1"}).stdout == "1\n"


def test_preloaded_packages_count_towards_memory(packaged_box):
    warm, cold = (packaged_box.run("import pandas", **options).peak_memory_bytes for options in ({}, COLD))
    assert 30 * MIB < warm < cold + 20 * MIB


@pytest.mark.parametrize("memory_mb", [64, 96, 128])
def test_preloading_never_costs_a_program_its_memory(packaged_box, memory_mb):
    code = f"import pandas, gc\ngc.unfreeze(); gc.collect()\nheld = b'x' * {memory_mb - 58} * 2**20"
    assert packaged_box.run(code, limits={"memory_bytes": memory_mb * MIB}).status == "SUCCESS"


def test_linear_algebra_works_on_several_cores(packaged_box):
    code = "import numpy\nprint((numpy.ones((500, 500)) @ numpy.ones((500, 500))).sum())"
    assert packaged_box.run(code, limits={"cpu_cores": 2}).stdout == "125000000.0\n"


@pytest.mark.parametrize("options", [{}, COLD], ids=["warm", "cold"])
def test_show_returns_each_figure_as_a_png(packaged_box, options):
    code = """import matplotlib.pyplot as plt, pandas
pandas.Series([1, 2]).plot(); plt.show()
plt.bar([1], [2]); plt.figure(); plt.plot([3]); plt.show()
print(plt.get_backend().lower())"""
    result = packaged_box.run(code, limits={"wall_time_ms": 30_000}, **options)
    assert (result.status, result.stdout, result.stderr) == ("SUCCESS", "agg\n", "")
    assert [(file.path, file.media_type, file.content[1:4]) for file in result.files] == [
        (f"figure-{number}.png", "image/png", b"PNG") for number in (1, 2, 3)
    ]


def test_an_existing_virtual_environment_can_be_named_and_its_changes_are_noticed(tmp_path):
    venv.create(tmp_path, symlinks=sys.platform != "win32")
    site = Path(sysconfig.get_path("purelib", "venv", {"base": tmp_path}))
    with stockade.Sandbox(packages={"python": tmp_path}) as sandbox:
        assert "No module named" in sandbox.run("import mine").stderr
        (site / "mine.py").write_text("print('found')")
        assert wait_until(lambda: sandbox.run("import mine").stdout) == "found\n"
        assert "Read-only" in sandbox.run("import mine\nopen(mine.__file__, 'w')").stderr


def test_a_heavy_package_that_starts_a_thread_is_imported_in_the_run_instead(tmp_path):
    venv.create(tmp_path, symlinks=True)
    site = Path(sysconfig.get_path("purelib", "venv", {"base": tmp_path}))
    (site / "numpy.py").write_text(
        "import threading as t, time\nt.Thread(target=time.sleep, args=[9], daemon=True).start()"
    )
    with stockade.Sandbox(packages={"python": tmp_path}) as sandbox:
        assert sandbox.run("import numpy, os\nprint(len(os.listdir('/proc/self/task')))").stdout == "2\n"


def test_a_language_without_packages_says_so():
    done = subprocess.run([*STOCKADE, "packages", "add", "c", "x"], capture_output=True, text=True)
    assert (done.returncode, "these languages do: javascript, python" in done.stderr) == (125, True)


def test_a_cold_plot_breaks_no_rule_of_the_strict_policy(packaged_box):
    code = "import matplotlib.pyplot as plt\nplt.plot([1]); plt.show()"
    result = packaged_box.run(code, policy="strict", limits={"wall_time_ms": 30_000}, **COLD)
    assert (result.status, len(result.files)) == ("SUCCESS", 1), result


def test_a_pythonpath_of_the_requests_does_not_hide_the_packages(packaged_box):
    options = {"files": {"src/mine.py": "N = 2"}, "env": {"PYTHONPATH": "src"}}
    assert packaged_box.run("import mine, numpy\nprint(numpy.square(mine.N))", **options).stdout == "4\n"


def test_a_session_returns_each_figure_once_shown_or_not(packaged_box):
    with packaged_box.session() as session:
        shown = session.execute("import matplotlib.pyplot as plt; plt.plot([1, 2]); plt.show()")
        left_open = session.execute("plt.plot([2, 1])")
        assert [file.path for file in shown.files + left_open.files] == ["figure-1.png", "figure-2.png"]
        assert left_open.files[0].content.startswith(b"\x89PNG")
        assert session.execute("1").files == []


def test_numpy_values_cross_between_a_solution_and_its_tests(packaged_box):
    code = "import numpy as np\ndef f(a): a[0, 0] = 9; return a.T * 2, a.sum(), np.float32(0.5)"
    tests = "a = np.array([[1, 2]]); b, total, half = f(a)\nassert np.array_equal(b, [[18], [4]]) and a[0, 0] == 9"
    assert packaged_box.reward(code, {"test_list": [tests, "assert (total, half) == (11, 0.5)"]}) == 1


def test_numpy_s_values_keep_their_types_between_a_solution_and_its_tests(packaged_box):
    code = "import numpy as np\ndef f(a): a[0] = 5; return a.sum(), a.any(), a.dtype, np.array([[1], 2], object)"
    tests = """import numpy as np
a = np.zeros(2, np.int8)
total, some, kind, things = f(a)
assert a[0] == total == 5 and type(total) is np.int64 and some is np.True_ and kind == np.int8 and things[0] == [1]"""
    assert packaged_box.reward(code, {"test_list": [tests]}) == 1
    halves = {"fn_name": "f", "inputs": [[3]], "outputs": [[0, 0.5, 1]]}
    assert packaged_box.reward("import numpy\ndef f(n): return numpy.arange(n) / 2", halves) == 1
