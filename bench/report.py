"""Prints each table as it comes, and keeps it in a folder with its raw figures."""

import os
import platform
from pathlib import Path

import msgspec

from bench.table import Table


class Report:
    def __init__(self, folder: Path, seed: int) -> None:
        self.folder = folder
        self.failures: list[str] = []
        self._tables: list[dict[str, object]] = []
        self._heading = (
            f"{os.cpu_count()} cores, {platform.machine()}, Linux {platform.release()}, "
            f"Python {platform.python_version()}, load average {os.getloadavg()[0]:.1f}, seed {seed}\n"
        )
        folder.mkdir(parents=True, exist_ok=True)
        self._say(self._heading)

    def add(self, suite: str, table: Table) -> None:
        self.failures += table.failures
        self._say(table.markdown())
        self._tables.append({"suite": suite, **table._asdict(), "plots": list(table.plots or ())})
        (self.folder / "figures.json").write_bytes(msgspec.json.encode({"run": self._heading, "tables": self._tables}))
        for name, svg in (table.plots or {}).items():
            (self.folder / name).write_text(svg)

    def _say(self, text: str) -> None:
        print(text, flush=True)
        with open(self.folder / "tables.md", "a") as file:
            print(text, file=file)
