"""A program's output, a compiler's artefacts and a WebAssembly driver's report, on their way to a result."""

import functools
import json
import os

from hypothesis import example, given
from hypothesis import strategies as st

from stockade import Request, Status
from stockade.backends.native.inside.messages import MAX_BYTES, pack_start, unpack_start
from stockade.backends.protocol import STDERR, STDOUT, Collected, Ending, Usage
from stockade.backends.wasm.report import Report, read_report
from stockade.engine import builder
from stockade.engine.classify import classify
from stockade.engine.output import FLOOD_FACTOR, Capture
from stockade.engine.planner import Planner
from stockade.engine.step import Facts
from stockade.mcp.content import MOST_CHARACTERS, of_result
from stockade.model.events import Decoding, Output
from stockade.settings import Settings
from tests.fuzz.bounds import assert_travels, quickly, result_with, spliced

HEAP = "JavaScript heap out of memory"
WRITES = st.lists(
    st.tuples(st.sampled_from([STDOUT, STDERR]), spliced(HEAP.encode(), b"\xf0\x9f", b"\x98\x80")), max_size=8
)
VALUES = (
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(), max_size=9) | st.just("\ud800")
)
REPORTS = st.dictionaries(st.sampled_from(["fuel_used", "out_of_fuel", "trap", "failure", "more"]), VALUES)


@functools.cache
def recipe():
    planner = Planner(Settings(), 2)
    return planner.recipe(planner.catalog.find("python"), Request(""))


def report_of(data):
    reading, writing = os.pipe()
    with open(reading, "rb"), open(writing, "wb", 0) as channel:
        channel.write(data[:8192])
        return read_report(reading)


def facts_with(exit_code=0, **fields):
    silent = {"stdout": b"", "stderr": b"", "stdout_truncated": False, "stderr_truncated": False, "flooded": False}
    ending = Ending(exit_code=exit_code, usage=Usage(0, 0, 0, False, False))
    return Facts(ending=ending, stop=None, wall_s=0, **silent | fields)


@quickly()
@given(WRITES, st.integers(1, 60))
def test_output_is_cut_at_its_limit_decoded_alike_in_pieces_and_searched_past_the_limit(writes, limit):
    texts, decode = {STDOUT: "", STDERR: ""}, Decoding()

    def on_kept(stream, data):
        texts[stream] += decode(Output("stdout" if stream == STDOUT else "stderr", data)).text

    capture = Capture(limit, lambda: None, on_kept)
    for write in writes:
        capture.add(*write)
    whole = {stream: b"".join(data for its, data in writes if its == stream) for stream in texts}
    result = result_with(stdout_bytes=capture.take(STDOUT), stderr_bytes=capture.take(STDERR))
    assert (result.stdout_bytes, result.stderr_bytes) == (whole[STDOUT][:limit], whole[STDERR][:limit])
    assert capture.flooded == (max(map(len, whole.values())) > limit * FLOOD_FACTOR)
    # A stream holds back a last character that is not whole.
    assert [text.rstrip("\ufffd") for text in texts.values()] == [
        result.stdout.rstrip("\ufffd"),
        result.stderr.rstrip("\ufffd"),
    ]
    assert_travels(result)
    assert len(of_result(result).model_dump_json()) < MOST_CHARACTERS
    facts = facts_with(1, stderr=result.stderr_bytes, stderr_tail=bytes(capture.stderr_tail))
    expected = Status.MEMORY_LIMIT_EXCEEDED if HEAP.encode() in whole[STDERR] else Status.RUNTIME_ERROR
    assert classify(facts, recipe().run.limits, HEAP)[0] is expected


@quickly(20)
@given(st.integers(0, 10**18), st.booleans(), st.text(max_size=200))
def test_a_wasm_report_arrives_as_it_was_written(fuel_used, out_of_fuel, trap):
    facts = {"fuel_used": fuel_used, "out_of_fuel": out_of_fuel, "trap": trap}
    assert report_of(json.dumps(facts).encode()) == Report(**facts)


@quickly()
@given(REPORTS.map(lambda report: json.dumps(report).encode()) | spliced(b'{"trap":"', b'"}', b'{"a":', b"[" * 2000))
@example(b'{"trap":"\xff"}')
@example(b'{"a":' + b"[" * 4000)
@example(b'{"fuel_used":%d}' % 2**64)
def test_a_wasm_report_of_any_bytes_never_turns_a_failure_into_a_success(data):
    report = report_of(data)
    status, reason = classify(facts_with(1, report=report), recipe().run.limits, None)
    assert status is not Status.SUCCESS
    assert_travels(result_with(status=status, reason=reason, fuel_used=report.fuel_used))


@quickly()
@given(spliced(b"Main", b"A=b", b"x" * 70_000), spliced(b"error: "), st.booleans())
@example(b"Main\0LD_PRELOAD=x", b"", True)
@example(b"x" * MAX_BYTES, b"", True)
def test_what_a_compiler_leaves_is_a_command_that_can_be_started_or_a_compile_error(words, said, complete):
    left = Collected({".build/argv": words, ".build/main": b"program"}, complete)
    build = builder._build_of(facts_with(stderr=said, collected=left), recipe())
    assert_travels(result_with(status=build.status, reason=build.reason, compile=build.report))
    if build.status is Status.SUCCESS:
        start = pack_start(build.words, {"A": "a"})
        assert complete and len(start) < MAX_BYTES and unpack_start(start) == (build.words, {"A": "a"})
        assert build.files == {".build/main": b"program"}
    else:
        assert build.status is Status.COMPILE_ERROR and build.reason and not build.files
