"""Finds the first difference between an output and the answer."""

import itertools
import math
import re
from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from stockade.grading.grades import Difference
from stockade.grading.problem import Rules
from stockade.model.errors import InvalidRequest

_DEFAULT_TOLERANCE = 1e-6
_SHOWN_BYTES = 60
_TOKEN = re.compile(rb"\S+")
_TOKEN_OR_GAP = re.compile(rb"\S+|\s")
_NUMBER = re.compile(rb"[-+]?(?:\d++\.?\d*+|\.\d++)(?:[eE][-+]?\d++)?")
_TOLERANCE_FLAGS = {
    "float_tolerance": "tolerance",
    "float_absolute_tolerance": "absolute_tolerance",
    "float_relative_tolerance": "relative_tolerance",
}


def first_difference(output: bytes, answer: bytes, rules: Rules) -> Difference | None:
    if rules.compare == "lines":
        output, answer = trimmed(output), trimmed(answer)
    if output == answer:
        return None
    by_tokens = rules.compare in ("tokens", "float")
    if by_tokens and output.split() == answer.split():
        return None
    pieces, tolerances = _TOKEN if by_tokens else _TOKEN_OR_GAP, _tolerances(rules)
    for got, expected in itertools.zip_longest(pieces.finditer(output), pieces.finditer(answer)):
        if got and expected and (got[0] == expected[0] or _alike(got[0], expected[0], rules, tolerances)):
            continue
        line = 1 + output.count(b"\n", 0, got.start() if got else len(output.rstrip()))
        same = len(_common_start(got[0], expected[0])) if got and expected else 0
        skip = max(0, same - _SHOWN_BYTES // 2)
        return Difference(line, _shown(expected[0], skip) if expected else None, _shown(got[0], skip) if got else None)
    return None


def explain(difference: Difference) -> str:
    expected, got = (
        "the end of the output" if text is None else repr(text) for text in (difference.expected, difference.got)
    )
    return f"Line {difference.line}: expected {expected}, got {got}."


def with_flags(rules: Rules, flags: Sequence[str]) -> Rules:
    """The flags of Kattis's default validator."""
    changes: dict[str, Any] = {}
    words = iter(flags)
    for word in words:
        if word == "case_sensitive":
            changes["ignore_case"] = False
        elif word == "space_change_sensitive":
            changes["compare"] = "exact"
        elif word in _TOLERANCE_FLAGS and _NUMBER.fullmatch((number := next(words, "")).encode()):
            changes[_TOLERANCE_FLAGS[word]] = float(number)
        else:
            raise InvalidRequest(f"the validator flag {word!r:.50} is unknown, or lacks its number")
    return replace(rules, **changes) if changes else rules


def _tolerances(rules: Rules) -> tuple[float, float] | None:
    absolute = rules.tolerance if rules.absolute_tolerance is None else rules.absolute_tolerance
    relative = rules.tolerance if rules.relative_tolerance is None else rules.relative_tolerance
    if absolute is None and relative is None:
        return (_DEFAULT_TOLERANCE, _DEFAULT_TOLERANCE) if rules.compare == "float" else None
    return absolute or 0, relative or 0


def _alike(got: bytes, expected: bytes, rules: Rules, tolerances: tuple[float, float] | None) -> bool:
    if tolerances and _NUMBER.fullmatch(got) and _NUMBER.fullmatch(expected):
        ours, theirs = float(got), float(expected)
        # The slack keeps 1.1 within 0.1 of 1, as it is in decimal.
        allowed = max(tolerances[0], tolerances[1] * abs(theirs)) * (1 + 1e-9)
        return math.isfinite(theirs) and abs(ours - theirs) <= allowed
    return rules.ignore_case and got.lower() == expected.lower()


def trimmed(text: bytes) -> bytes:
    return b"\n".join(line.rstrip() for line in text.rstrip().split(b"\n"))


def _common_start(one: bytes, other: bytes) -> bytes:
    return one[: next((index for index, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), len(other))]


def _shown(piece: bytes, skip: int) -> str:
    end = skip + _SHOWN_BYTES
    return "…" * bool(skip) + piece[skip:end].decode(errors="replace") + "…" * (len(piece) > end)
