"""Runs a script on the prepared CPython component."""

import sys

from wasm_python import load_python
from wasm_run import RUN

RUN.start(sys.argv[1:], load_python)
