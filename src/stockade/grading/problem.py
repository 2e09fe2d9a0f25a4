"""A problem: its cases, how an answer is checked, and its limits."""

import math
from collections.abc import Iterable, Mapping
from typing import Any, Literal, get_args

from msgspec import Struct

from stockade.model.errors import InvalidRequest
from stockade.model.limits import MIB, Limits
from stockade.model.request import Content

Compare = Literal["tokens", "exact", "lines", "float"]
Protocol = Literal["testlib", "kattis"]

# The usual ceilings, which bind what we derive.
MOST_CPU_MS = 60_000
MOST_WALL_MS = 300_000


class Allowance(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Times are in seconds and sizes in MB. What is left out comes from the `benchmark` preset."""

    time_limit: float | None = None  # of CPU
    memory_limit: float | None = None
    output_limit: float | None = None
    timeout_override: float | None = None  # of wall time
    memory_override: float | None = None

    def __post_init__(self) -> None:
        for name in Allowance.__struct_fields__:
            value = getattr(self, name)
            if value is not None and not (type(value) in (int, float) and 0 < value < 1e9):
                raise InvalidRequest(f"{name} must be a number above 0, not {value!r:.50}")

    def to_limits(self) -> Limits:
        cpu_ms, wall_ms = _scaled(self.time_limit, 1000), _scaled(self.timeout_override, 1000)
        if wall_ms:
            cpu_ms = min(wall_ms, MOST_CPU_MS)
        elif cpu_ms:
            wall_ms = min(2 * cpu_ms + 2000, MOST_WALL_MS)  # only for a program that sleeps
        return Limits(
            cpu_time_ms=cpu_ms,
            wall_time_ms=wall_ms,
            memory_bytes=_scaled(self.memory_override or self.memory_limit, MIB),
            output_bytes=_scaled(self.output_limit, MIB),
        )


class Rules(Allowance, frozen=True, kw_only=True):
    """A number is near enough if it is within either tolerance. `tolerance` sets both."""

    compare: Compare = "tokens"
    ignore_case: bool = False
    tolerance: float | None = None
    absolute_tolerance: float | None = None
    relative_tolerance: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.compare not in get_args(Compare):
            raise InvalidRequest(f"compare must be one of {', '.join(get_args(Compare))}, not {self.compare!r:.50}")
        for value in (self.tolerance, self.absolute_tolerance, self.relative_tolerance):
            if value is not None and not (type(value) in (int, float) and 0 <= value < math.inf):
                raise InvalidRequest(f"a tolerance must be a number from 0 up, not {value!r:.50}")


class Case(Struct, frozen=True):
    """`flags` go to the checker or interactor. With neither, they are those of Kattis's default validator."""

    input: Content
    answer: Content = ""
    name: str | None = None
    flags: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not (isinstance(self.input, str | bytes) and isinstance(self.answer, str | bytes)):
            raise InvalidRequest("a case's input and answer must be str or bytes")


class Checker(Struct, frozen=True):
    """A program of the problem's author: a checker, or an interactor."""

    code: Content
    language: str = "python"
    protocol: Protocol = "testlib"
    entry: str | None = None
    files: dict[str, Content] | None = None

    def __post_init__(self) -> None:
        if self.protocol not in get_args(Protocol):
            raise InvalidRequest(f"protocol must be testlib or kattis, not {self.protocol!r:.50}")


class Problem(Rules, frozen=True, kw_only=True):
    cases: list[Case]
    checker: Checker | None = None
    interactor: Checker | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.cases:
            raise InvalidRequest("a problem needs at least one case")
        if not all(program is None or isinstance(program, Checker) for program in (self.checker, self.interactor)):
            raise InvalidRequest("a checker or an interactor must be a stockade.Checker")


def cases_of(given: Iterable[Any]) -> list[Case]:
    cases = []
    for number, case in enumerate(given, 1):
        if isinstance(case, Mapping) and {"input", "answer"} <= case.keys() <= set(Case.__struct_fields__):
            case = Case(**case)
        elif isinstance(case, tuple | list) and len(case) == 2:
            case = Case(*case)
        if not isinstance(case, Case):
            raise InvalidRequest(f"case {number} must be a Case, a pair, or a dict with input and answer")
        cases.append(case)
    return cases


def _scaled(value: float | None, factor: int) -> int | None:
    return None if value is None else math.ceil(round(value * factor, 6))
