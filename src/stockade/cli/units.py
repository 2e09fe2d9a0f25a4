"""Limits as people write them."""

import argparse
import math
import re

from stockade.model.limits import GIB, KIB, MIB, Limits

_BYTES = {"": 1, "b": 1} | {
    letter + ending: size for letter, size in (("k", KIB), ("m", MIB), ("g", GIB)) for ending in ("", "b", "i", "ib")
}
_MILLISECONDS = {"": 1000, "s": 1000, "ms": 1, "m": 60_000, "min": 60_000}


def size(text: str) -> int:
    return _scaled(text, _BYTES, "a size, such as 512K, 256M or 1G")


def duration(text: str) -> int:
    return _scaled(text, _MILLISECONDS, "a time, such as 500ms, 2s or 1m")


_FLAGS = {
    "wall_time_ms": ("--timeout", duration, "TIME", "wall time, such as 2s or 500ms"),
    "cpu_time_ms": ("--cpu-time", duration, "TIME", "CPU time of all processes"),
    "memory_bytes": ("--memory", size, "SIZE", "memory, such as 256M or 1G"),
    "cpu_cores": ("--cpus", float, "CORES", "share of the CPU, such as 0.5 or 2"),
    "pids": ("--pids", int, "COUNT", "processes and threads"),
    "open_files": ("--open-files", int, "COUNT", "open files of each process"),
    "disk_bytes": ("--disk", size, "SIZE", "writable space"),
    "output_bytes": ("--output", size, "SIZE", "output that is kept of each stream"),
    "fuel": ("--fuel", int, "COUNT", "WebAssembly instructions, roughly"),
}


def add_limit_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("limits (what is left out comes from the preset)")
    for name, (flag, kind, metavar, text) in _FLAGS.items():
        group.add_argument(flag, dest=name, type=kind, metavar=metavar, help=text)


def limits_from(options: argparse.Namespace) -> Limits:
    return Limits(**{name: getattr(options, name) for name in _FLAGS})


def _scaled(text: str, units: dict[str, int], expected: str) -> int:
    found = re.fullmatch(r"\s*(\d{1,18}(?:\.\d{0,18})?|\.\d{1,18})\s*([a-z]*)\s*", text.lower())
    if not found or found[2] not in units:
        raise argparse.ArgumentTypeError(f"{text!r} is not {expected}")
    return math.ceil(round(float(found[1]) * units[found[2]], 6))
