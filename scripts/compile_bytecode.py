"""Cache bytecode for the package and the standard library.

Jails and the test guest cannot write to the host, so they would compile an uncached module again and again.
"""

import compileall
import os
import re
import sysconfig
from pathlib import Path

PACKAGE_SOURCE = Path(__file__).resolve().parents[1] / "src"
# Large, and some of their files are invalid on purpose.
SKIPPED_FOLDERS = re.compile(r"site-packages|test|lib2to3|idlelib|__pycache__")


def compile_standard_library() -> None:
    library = Path(sysconfig.get_path("stdlib"))
    if not os.access(library, os.W_OK):
        return
    compileall.compile_dir(library, maxlevels=0, quiet=2)
    for folder in library.iterdir():
        if folder.is_dir() and not SKIPPED_FOLDERS.fullmatch(folder.name):
            compileall.compile_dir(folder, quiet=2)


if __name__ == "__main__":
    compileall.compile_dir(PACKAGE_SOURCE, quiet=1)
    compile_standard_library()
