"""The programs that are timed. Each prints `OUTPUT`."""

from typing import NamedTuple

OUTPUT = "45\n"


class Program(NamedTuple):
    title: str
    language: str
    file: str
    code: str


_IMPORTS = "import json, re, math, collections, itertools, heapq, typing, functools, random\n"

SMALL = Program("Python, small", "python", "small.py", "print(sum(range(10)))\n")
IMPORTS = Program("Python, imports", "python", "imports.py", _IMPORTS + SMALL.code)
NODE = Program("JavaScript", "javascript", "small.js", "console.log([...Array(10).keys()].reduce((a, b) => a + b))\n")
BASH = Program("Bash", "bash", "small.sh", "echo $((9 * 10 / 2))\n")
PROGRAMS = (SMALL, IMPORTS, NODE, BASH)
