"""What a program, its tests and a checker print, on its way to a grade."""

import json
from typing import get_args

import msgspec
from hypothesis import example, given
from hypothesis import strategies as st

from stockade import Checker, File, Grade, Status
from stockade.grading import bridged
from stockade.grading.checkers import decision_of
from stockade.grading.compare import explain, first_difference
from stockade.grading.problem import Compare, Protocol, Rules
from tests.fuzz.bounds import quickly, result_with, spliced

TEXT = st.text(st.characters(), max_size=5) | st.just("\ud800")
SCALARS = st.none() | st.booleans() | st.integers(-2, 9) | st.floats() | TEXT
REPORTS = st.fixed_dictionaries(
    {"outcome": st.sampled_from(["passed", "failed", "lost"]) | TEXT, "reason": SCALARS, "calls": st.integers()}
)
NUMBERS = spliced(b"1", b"1.0", b"-", b"e", b"999", b"nan", b"inf", b" ", b".", b"_", b"A", b"a", b"\r")


@quickly()
@given(REPORTS.map(lambda report: json.dumps(report).encode()) | spliced(b'{"outcome":"', b'"}', b'{"a":', b"[" * 9999))
@example(b'{"outcome":"other","reason":null,"calls":0}')
@example(b'{"outcome":"failed","reason":"\xff","calls":0}')
@example(b'{"a":' + b"[" * 9999)
def test_only_a_report_that_says_so_is_a_pass(said):
    tests = result_with(stderr_bytes=said)
    mark = bridged._mark(result_with(), tests, bridged._report(tests))
    assert not mark.passed or json.loads(said)["outcome"] == "passed"
    msgspec.json.encode(mark)


@quickly(20)
@given(st.sampled_from(["passed", "failed"]), TEXT)
def test_a_report_is_read_whatever_its_reason_quotes(outcome, reason):
    said = json.dumps({"outcome": outcome, "reason": reason, "calls": 0}).encode()
    assert bridged._report(result_with(stderr_bytes=said)).outcome == outcome


@quickly()
@given(
    st.sampled_from(get_args(Protocol)),
    st.sampled_from(Status),
    st.sampled_from([None, 0, 1, 2, 3, 42, 43, 255]),
    st.lists(spliced(b"ok", b"Traceback (most recent", b"x" * 999), min_size=3, max_size=3),
)
def test_a_checker_accepts_by_its_exit_code_alone_and_its_words_are_bounded(protocol, status, exit_code, said):
    message = File("feedback/judgemessage.txt", "text/plain", said[0])
    result = result_with(
        status=status, exit_code=exit_code, files=[message], stdout_bytes=said[1], stderr_bytes=said[2]
    )
    grade, reason = decision_of(Checker("", "python", protocol), result, "checker")
    has_exited = status in (Status.SUCCESS, Status.RUNTIME_ERROR)
    assert (grade is Grade.ACCEPTED) == (has_exited and exit_code == (42 if protocol == "kattis" else 0))
    assert len((reason or "").encode().decode()) < 600


@quickly(150)
@given(NUMBERS, NUMBERS, st.sampled_from(get_args(Compare)))
def test_outputs_match_only_by_the_rule_and_a_difference_can_be_shown(output, answer, compare):
    difference = first_difference(output, answer, Rules(compare=compare))
    if compare in ("exact", "tokens"):
        assert (difference is None) == (output == answer if compare == "exact" else output.split() == answer.split())
    if difference:
        assert 1 <= difference.line <= output.count(b"\n") + 1 and len(explain(difference).encode()) < 1000
    else:
        assert len(output.split()) == len(answer.split())
