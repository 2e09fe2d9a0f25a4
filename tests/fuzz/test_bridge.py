"""Whatever a solution sends, it neither passes its tests nor makes them look broken."""

import json
import sys
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stockade import Grade
from stockade.grading.grades import UNGRADED
from stockade.languages.drivers.python.stockade_bridge import handles, tests
from stockade.languages.drivers.python.stockade_bridge.plain import FIXED, MUTABLE
from tests.fuzz.bounds import quickly, spliced

pytestmark = pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")

# Numbers stay small, since one can be the size of an array.
SMALL = st.integers(-1, 3)
WORDS = st.sampled_from(["", "a", "\ud800", "i", "<f8", "coroutine", "__main__", "__eq__", "__bool__", "__hash__"])
SCALARS = st.none() | st.booleans() | SMALL | st.floats() | WORDS
ERRORS = st.sampled_from(["SystemExit", "StopIteration", "GeneratorExit", "AssertionError", "ModuleNotFoundError"])


def tagged(tags, *parts):
    return st.tuples(st.sampled_from(tags), *parts).map(list)


def holding(nodes):
    some = st.lists(nodes, max_size=3)
    kind = tagged(["class"], SMALL, WORDS, some, st.lists(WORDS, max_size=2))
    return st.one_of(
        some,
        kind,
        tagged(["object"], SMALL, kind, some),
        tagged(sorted(MUTABLE), st.just([]) | some, some),
        tagged(sorted(FIXED), some),
        tagged(["error"], tagged(["builtins"], ERRORS), some),
    )


NODES = st.recursive(
    SCALARS
    | tagged(["again", "shared", "yours", "function"], SMALL)
    | tagged(["type"], st.just(""), st.sampled_from(["int", "str", "tuple", "list", "object"]))
    | tagged(["type"], st.just("builtins"), ERRORS),
    holding,
    max_leaves=6,
)
SOME = st.lists(NODES, max_size=2)
CHANGES = st.just([]) | st.lists(st.none() | st.tuples(SMALL, SOME), max_size=2)
RAISED = st.tuples(NODES, st.none() | NODES).map(lambda pair: ["builtins.tuple", pair])
OPERATIONS = st.sampled_from(["__call__", "getattr", "setattr", "delattr", "value", "fields", "copy", "__repr__"])
MESSAGES = st.one_of(
    tagged(["returned", "echoed"], CHANGES, NODES, CHANGES, st.booleans(), st.none()),
    tagged(["raised"], CHANGES, RAISED, CHANGES, st.booleans(), st.none()),
    tagged(["call"], OPERATIONS, SOME.map(lambda rest: [["yours", 0], *rest]), st.lists(WORDS), st.booleans(), CHANGES),
    tagged(["does not load"], NODES),
)
NOISE = spliced(b"[", b'"call"', b"]", b"[" * 20_000, b"{}")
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


class Finished(BaseException):
    pass


class Scripted(tests.TestsLink):
    """The tests' end in this process, with lines for a solution."""

    def __init__(self, lines):
        super().__init__()
        self.outcomes = []
        self._lines = iter(lines)
        self._stdout, self._watcher, self._may_stop = sys.stdout, None, ()

    def _read_line(self):
        return next(self._lines, b"")

    def send(self, message):
        pass

    def finish(self, outcome, reason=None):
        self.outcomes.append(outcome)
        raise Finished


def heard(lines):
    """What a call returns, or else whether the tests know that its error is the solution's."""
    link = Scripted(lines)
    with mock.patch.object(handles, "link", link):
        try:
            return link.ask("__call__", lambda: None, ([1], {"a": {2}}))
        except Finished:
            assert link.outcomes[0] in ("error", "lost")
        except BaseException as error:
            assert isinstance(error, AssertionError) or any(error is other for other in link.carried)
    return Finished


def judged(box, code, test):
    [verdict] = box.evaluate([{"task_id": 1, "solution": code}], [{"task_id": 1, "test_list": [test]}]).counts
    return verdict


@quickly()
@given(st.lists(MESSAGES.map(lambda message: json.dumps(message).encode()), min_size=1, max_size=3))
def test_any_messages_give_a_value_or_an_error_that_is_the_solutions(lines):
    limit = sys.getrecursionlimit()
    heard(lines)
    assert sys.getrecursionlimit() == limit


def test_the_messages_above_have_the_links_own_form():
    assert heard([json.dumps(["returned", [], ["builtins.tuple", [45]], [], False, None]).encode()]) == (45,)


@quickly(30)
@given(place=st.integers(0, 11), node=NODES, noise=st.just(b"") | NOISE)
def test_meddling_in_a_real_jail_neither_passes_nor_spoils_the_grading(box, place, node, noise):
    verdict = judged(box, MEDDLER.format(place=place, node=json.dumps(node), noise=noise), "assert f([]) == 'unsent'")
    assert verdict is not Grade.ACCEPTED and verdict not in UNGRADED


def test_the_meddler_is_heard(box):
    assert judged(box, MEDDLER.format(place=2, node="45", noise=b""), "assert f([]) == 45") is Grade.ACCEPTED


def test_a_failed_assertion_is_a_wrong_answer_even_if_its_message_is_not_text(box):
    assert judged(box, "def f(): return '\\ud800'", "assert f() == 'a', f()") is Grade.WRONG_ANSWER
