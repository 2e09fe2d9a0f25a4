"""Runs what compile.py has made. Its first argument says whether that is a module or a component."""

import sys

from wasm_run import RUN, load_component, load_module

RUN.start(sys.argv[2:], load_module if sys.argv[1] == "module" else load_component)
