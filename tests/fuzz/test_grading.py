"""What a solution, its tests and a checker say, on its way to a grade."""

import json
from typing import get_args

import msgspec
from hypothesis import example, given
from hypothesis import strategies as st

from stockade import Checker, File, Grade, Status
from stockade.grading import bridged
from stockade.grading.checkers import decision_of
from stockade.grading.compare import explain, first_difference
from stockade.grading.grades import UNGRADED
from stockade.grading.problem import Compare, Protocol, Rules
from stockade.languages.drivers.python.stockade_bridge.plain import FIXED, MUTABLE
from tests.fuzz.bounds import quickly, result_with, spliced

TEXT = st.text(st.characters(), max_size=5) | st.just("\ud800")
SCALARS = st.none() | st.booleans() | st.integers(-2, 9) | st.floats() | TEXT
TAGS = st.sampled_from([*MUTABLE, *FIXED, "again", "yours", "type", "error", "object", "class", "call", "raised"])
EXITS = st.sampled_from(
    [["error", ["builtins", name], [0]] for name in ("SystemExit", "StopIteration", "GeneratorExit")]
)
NODES = st.recursive(
    SCALARS | EXITS | TAGS,
    lambda inner: (
        st.lists(inner, max_size=3) | st.builds(lambda tag, rest: [tag, *rest], TAGS, st.lists(inner, max_size=3))
    ),
    max_leaves=8,
)
REPORTS = st.fixed_dictionaries(
    {"outcome": st.sampled_from(["passed", "failed", "lost"]) | TEXT, "reason": SCALARS, "calls": st.integers()}
)
NUMBERS = spliced(b"1", b"1.0", b"-", b"e", b"999", b"nan", b"inf", b" ", b".", b"_", b"A", b"a", b"\r")
# In its answer to the call, it puts something else in one place, or sends other bytes first.
MEDDLER = """
import json, os
from stockade_bridge import handles
def f(numbers):
    link, send = handles.link, handles.link.send
    def meddle(message):
        link.send = send
        message[{place} % len(message)] = json.loads({node!r})
        os.write(link._output, {noise!r})
        send(message)
    link.send = meddle
    numbers.append(1)
    return 0
"""


def judged(box, code, test):
    evaluation = box.evaluate([{"task_id": 1, "solution": code}], [{"task_id": 1, "test_list": [test]}])
    [verdict] = evaluation.counts
    return verdict


@quickly(40)
@given(place=st.integers(0, 11), node=NODES, noise=st.just(b"") | spliced(b"[", b'"call"', b"]", b"[" * 100_000, b"{}"))
def test_no_message_of_a_solutions_passes_the_tests_or_spoils_the_grading(box, place, node, noise):
    verdict = judged(
        box, MEDDLER.format(place=place, node=json.dumps(node), noise=noise), "assert f([]) == 'never sent'"
    )
    assert verdict is not Grade.ACCEPTED and verdict not in UNGRADED


def test_a_failed_assertion_is_a_wrong_answer_even_if_its_message_is_not_text(box):
    assert judged(box, "def f(): return '\\ud800'", "assert f() == 'a', f()") is Grade.WRONG_ANSWER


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
