"""A piece of work, and a way to get it done."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import psutil

from bench.programs import OUTPUT
from bench.timing import GAP_S, timed_ms


@dataclasses.dataclass(frozen=True, eq=False)
class Work:
    language: str
    code: str
    output: str = OUTPUT
    stdin: str = ""
    files: Mapping[str, str] = dataclasses.field(default_factory=dict)
    left_bytes: int = 0  # what it leaves in out/, to be collected
    preset: str = "default"
    is_new: bool = False  # so that compiling it is part of the work
    cases: Sequence[tuple[str, str]] = ()  # to judge it on. The output is how many pass
    problems: Sequence[dict[str, Any]] = ()  # of HumanEval, whose own solutions are evaluated in its place


Call = Callable[[], str]


class Way(NamedTuple):
    prepare: Callable[[Work], Call]  # only the call is timed, and it returns the output
    owners: Callable[[], list[psutil.Process]] = list  # what stays alive between its calls
    rest_s: float = GAP_S  # for what it leaves to do after a call
    many: Callable[[Iterator[Work]], Iterator[tuple[Work, str]]] | None = None  # its own way to keep the host busy

    def time_ms(self, work: Work) -> float:
        return timed_ms(self.prepare(work), work.output, self.rest_s)
