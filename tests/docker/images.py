"""Our images, built once for each version of the code that builds them, and kept under .cache."""

import fcntl
import hashlib
import subprocess
from pathlib import Path

from tests.serving import STOCKADE

_CHECKOUT = Path(__file__).parents[2]
_PACKAGE = _CHECKOUT / "src/stockade"


def built(name):
    """The folder that `stockade image build` has made."""
    sources = [*sorted((_PACKAGE / "images").glob("*.*")), _PACKAGE / "backends/identity.py"]
    version = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
    folder = _CHECKOUT / ".cache/images" / name
    folder.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{folder}.version", "a+") as stamp:
        fcntl.flock(stamp, fcntl.LOCK_EX)
        stamp.seek(0)
        if stamp.read() != version or not (folder / "image.tar").exists():
            subprocess.run([*STOCKADE, "image", "build", name, "--output", folder], check=True, timeout=1800)
            stamp.truncate(0)
            stamp.write(version)
    return folder
