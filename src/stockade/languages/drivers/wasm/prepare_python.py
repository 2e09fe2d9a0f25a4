"""Builds CPython for WASI with python_guest.py started in it, and turns that into machine code."""

import os
import shutil
import subprocess
import sys

from wasm_engine import ENGINE, OURS
from wasmtime import component

_WORLD = """
package stockade:python;
world script {
    import leave: func(exit-code: s32);
    export run: func() -> s32;
}
"""
_COMPONENTIZE = "import componentize_py; componentize_py.script()"

# componentize-py may write beside the application.
os.mkdir("app")
shutil.copy(f"{OURS}/wasm/python_guest.py", "app")
with open("script.wit", "w") as world:
    world.write(_WORLD)
arguments = ["-d", "script.wit", "-w", "script", "componentize", "-p", "app", "python_guest", "-o", "python.wasm"]
subprocess.run([sys.executable, "-c", _COMPONENTIZE, *arguments], check=True, env=os.environ | {"TMPDIR": os.getcwd()})
with open(".build/python.cwasm", "wb") as output:
    output.write(component.Component.from_file(ENGINE, "python.wasm").serialize())
