"""What a suite reports."""

from collections.abc import Sequence
from typing import NamedTuple


class Table(NamedTuple):
    """`failures` are faults that the suite saw. They are printed last, and make the exit code 1."""

    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[object]]
    failures: Sequence[str] = ()

    def markdown(self) -> str:
        lines = [self.columns, ["---"] * len(self.columns), *self.rows]
        return f"### {self.title}\n\n" + "".join(f"| {' | '.join(map(_cell, line))} |\n" for line in lines)


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.2f}" if value < 100 else f"{value:,.0f}"
    return f"{value:,}" if isinstance(value, int) else str(value)
