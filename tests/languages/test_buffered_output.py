import shutil

import pytest

from stockade import Limits, Status
from tests.needs import need

# Each prints, and then waits for input. The variables have the names of functions of the C library.
ASKS = [
    ("c", "gcc", '#include <stdio.h>\nint signal, kill, raise;\nint main() { printf("so far"); getchar(); }'),
    ("cpp", "g++", '#include <cstdio>\nint signal;\nint main() { printf("so far"); getchar(); }'),
    ("cpp", "g++", '#include <iostream>\nint main() { std::cout << "so far"; getchar(); }'),
]
UNSYNCED = ("cpp", "g++", ASKS[2][2].replace("{", "{ std::ios::sync_with_stdio(false);"))


@pytest.mark.parametrize(("language", "tool", "code"), [*ASKS, UNSYNCED])
def test_it_comes_back_after_a_timeout(box, language, tool, code):
    need(shutil.which(tool), tool)
    with box.stream(code, language, unbuffered=False, limits=Limits(wall_time_ms=300)) as stream:
        result = stream.result()
    assert (result.status, result.stdout, result.signal) == (Status.TIMEOUT, "so far", "SIGKILL")
    assert result.compile.stderr == ""


@pytest.mark.parametrize(("language", "tool", "code"), ASKS)
def test_a_stream_does_not_wait_for_it(box, language, tool, code):
    need(shutil.which(tool), tool)
    with box.stream(code, language, limits=Limits(wall_time_ms=30_000)) as stream:
        assert next(iter(stream)).text == "so far"
        stream.close_stdin()
        assert stream.result().ok
