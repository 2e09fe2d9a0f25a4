import os
import tempfile
from pathlib import Path

import pytest

import stockade
from stockade.languages.catalog import Catalog

PROBES = {path.stem: path for path in (Path(__file__).parent / "probes").iterdir()}
# Time limits that a program must not reach are multiplied by this, for emulated hosts.
SLOWNESS = int(os.environ.get("CONTAINMENT_SLOWNESS", 1))


class Probe:
    """Runs one language's probe program; see probes/README.md."""

    def __init__(self, box, language):
        self.box, self.language = box, language

    def __call__(self, *args, **limits):
        limits = stockade.Limits(**{"wall_time_ms": 15_000 * SLOWNESS, "cpu_cores": 1, **limits})
        return self.box.run(PROBES[self.language].read_bytes(), self.language, args=[*map(str, args)], limits=limits)

    def says(self, *args, **limits):
        result = self(*args, **limits)
        assert result.status == "SUCCESS", result
        return result.stdout.strip()


def _paths():
    for name, manifest in Catalog(None).manifests.items():
        if name in PROBES:
            yield from [f"{name}-warm", f"{name}-cold"] if manifest.warm else [f"{name}-cold"]


@pytest.fixture(params=list(_paths()))
def probe(request):
    """Each language, on each path that it can take."""
    language, path = request.param.split("-")
    return Probe(request.getfixturevalue("box" if path == "warm" else "cold_box"), language)


@pytest.fixture(params=["python-warm", "python-cold"])
def python(request):
    """Runs Python source, for what needs raw system calls. The warm path is the one that never calls exec."""
    box = request.getfixturevalue("box" if request.param == "python-warm" else "cold_box")

    def run(code, **limits):
        return box.run(code, limits=stockade.Limits(**{"wall_time_ms": 15_000 * SLOWNESS, "cpu_cores": 1, **limits}))

    return run


@pytest.fixture
def open_folder():
    """A folder of the host that any UID may read and write, so that only the jail stands in the way."""
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        os.chmod(folder, 0o777)
        yield Path(folder)
