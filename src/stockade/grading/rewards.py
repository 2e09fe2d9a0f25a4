"""Rewards for training loops: 1.0 for a completion that passes its problem's tests, and 0.0 for any other."""

from collections.abc import Mapping, Sequence
from typing import Any

from stockade.grading.grades import Grade, Mark
from stockade.grading.plans import Plan, together
from stockade.grading.problem import Allowance
from stockade.grading.samples import Sample, checked_task, grade
from stockade.model.errors import InvalidRequest, Unavailable

_MOST_AT_ONCE = 512


def rewards(completions: Any, problems: Any, **limits: float) -> Plan[Any]:
    """A float for one completion, and a list for many. They share one problem, or have one each."""
    texts = [completions] if isinstance(completions, str) else list(completions)
    records = [problems] * len(texts) if isinstance(problems, Mapping) else problems
    if not isinstance(records, Sequence) or not all(isinstance(record, Mapping) for record in records):
        raise InvalidRequest("the problem must be a dict, as in a line of a problems file, or a list of them")
    if len(records) != len(texts):
        raise InvalidRequest(f"there are {len(texts)} completions but {len(records)} problems")
    distinct, overrides = {id(record): record for record in records}, Allowance(**limits)
    tasks = {key: checked_task(record, overrides) for key, record in distinct.items()}
    plans = [grade(tasks[id(record)], Sample(_text(text))) for text, record in zip(texts, records, strict=True)]
    found: list[float] = []
    for start in range(0, len(plans), _MOST_AT_ONCE):
        found += map(_reward, (yield from together(plans[start : start + _MOST_AT_ONCE])))
    return found[0] if isinstance(completions, str) else found


def _text(completion: Any) -> str:
    """A chat's last message, as trainers pass them, will do too."""
    if isinstance(completion, list) and completion and isinstance(completion[-1], Mapping):
        completion = completion[-1].get("content")
    if not isinstance(completion, str):
        raise InvalidRequest(f"a completion must be a string, not {type(completion).__name__}")
    return completion


def _reward(mark: Mark) -> float:
    """A zero for a fault that was not the completion's would teach the model something false."""
    if mark.verdict is Grade.INTERNAL_ERROR:
        raise Unavailable(mark.reason)
    if mark.verdict is Grade.PROBLEM_ERROR:
        raise InvalidRequest(mark.reason)
    return float(mark.passed)
