"""What a suite reports."""

import traceback
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple


class Table(NamedTuple):
    """`failures` are faults that the suite saw. They are printed again last, and make the exit code 1."""

    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[object]]
    failures: Sequence[str] = ()
    raw: object = None  # the samples behind the rows
    plots: Mapping[str, str] | None = None  # SVG, by the file's name

    def markdown(self) -> str:
        lines = [self.columns, ["---"] * len(self.columns), *self.rows] if self.rows else []
        body = "".join(f"| {' | '.join(map(cell, line))} |\n" for line in lines)
        return f"### {self.title}\n\n{body}" + "".join(f"\nFAILED: {failure}\n" for failure in self.failures)


def cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.{0 if abs(value) >= 100 else 1 if abs(value) >= 10 else 2}f}"
    if isinstance(value, int):
        return f"{value:,}"
    return "" if value is None else str(value)


def surviving(title: str, tables: Iterator[Table]) -> Iterator[Table]:
    """An error ends these tables with one that tells of it, so that what comes after them is still measured."""
    try:
        yield from tables
    except Exception as error:
        traceback.print_exc()
        yield Table(title, (), (), [f"{title}: {error!r:.500}"])
