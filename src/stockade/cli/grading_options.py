"""What `judge` and `eval` share: where the runs are made, the limits, and the file that they write."""

import argparse
from pathlib import Path

from stockade.cli.setup import add_url_flag
from stockade.grading.problem import Allowance
from stockade.model.errors import InvalidRequest

_FLAGS = {
    "time_limit": ("SECONDS", "CPU time, in place of the problem's"),
    "memory_limit": ("MB", "memory, in place of the problem's"),
    "output_limit": ("MB", "output, in place of the problem's"),
    "timeout_override": ("SECONDS", "wall time; wins over any time limit"),
    "memory_override": ("MB", "memory; wins over any memory limit"),
}


def add_grading_flags(parser: argparse.ArgumentParser) -> None:
    add_url_flag(parser)
    group = parser.add_argument_group("limits (what is left out comes from the problem, then the benchmark preset)")
    for name, (metavar, text) in _FLAGS.items():
        group.add_argument("--" + name.replace("_", "-"), type=float, metavar=metavar, help=text)


def allowance_from(options: argparse.Namespace) -> dict[str, float]:
    return {name: value for name in Allowance.__struct_fields__ if (value := getattr(options, name)) is not None}


def write_text(path: str, text: str) -> None:
    try:
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_bytes(text.encode(errors="replace"))
    except OSError as error:
        raise InvalidRequest(f"cannot write {path}: {error.strerror}") from None


def printable(text: str) -> str:
    """A program's words must not steer the terminal."""
    return "".join(char if char.isprintable() or char in "\n\t" else repr(char)[1:-1] for char in text)
