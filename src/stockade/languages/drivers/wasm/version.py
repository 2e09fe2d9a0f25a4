"""Prints the version of wasmtime or, given `python`, of the CPython that componentize-py embeds."""

import mmap
import re
import sys
from importlib import metadata

if sys.argv[1:] == ["python"]:
    library = next(path for path in metadata.files("componentize_py") or () if path.suffix == ".so")
    with open(library.locate(), "rb") as file:
        found = re.search(rb"libpython(3\.\d+)", mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ))
    print(found and found[1].decode())
else:
    import wasm_engine  # noqa: F401

    print(metadata.version("wasmtime"))
