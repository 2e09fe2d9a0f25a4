"""The gate for a new image: what it must not hold, and then the self-tests and the whole suite."""

import json
from collections.abc import Iterator

from msgspec.structs import replace

from stockade.doctor.examination import Check, examine
from stockade.images.definition import LOCK_IN_IMAGE
from stockade.library.sandbox import Sandbox
from stockade.model.limits import MIB, Limits
from stockade.settings import LimitSettings, Settings

_LIMITS = Limits(wall_time_ms=300_000, cpu_time_ms=60_000, cpu_cores=1, memory_bytes=512 * MIB)
_SEARCH = f"""
import json, os, shutil, subprocess
managers = [name for name in "apt apt-get dpkg apk rpm dnf yum pip pip3 npm cargo conda".split() if shutil.which(name)]
tops = [f"/{{name}}" for name in os.listdir("/") if name not in ("proc", "sys", "dev")]
search = subprocess.run(["find", *tops, "-type", "f", "-perm", "/6000"], capture_output=True, text=True)
promised = json.load(open({LOCK_IN_IMAGE!r}))["languages"] if os.path.exists({LOCK_IN_IMAGE!r}) else []
print(json.dumps([managers, search.stdout.splitlines()[:20], promised]))
"""


def examine_image(settings: Settings, languages: list[str]) -> Iterator[Check]:
    """A language fails if it is absent, and was named or is one that the image was built for."""
    with Sandbox(replace(settings, limits=LimitSettings(), policy="default")) as box:
        result = box.run(_SEARCH, limits=_LIMITS)
    if not result.ok:
        yield Check("image", "contents", "failed", f"it cannot be searched: {result.reason} {result.stderr[-300:]}")
        return
    managers, setuid, promised = json.loads(result.stdout)
    for name, found in {"package managers": managers, "setuid files": setuid}.items():
        yield Check("image", name, "failed" if found else "ok", f"it has {', '.join(found) or 'none'}")
    if managers or setuid:
        return
    for check in examine(settings, languages, full=True):
        is_missed = check.outcome == "absent" and (languages or check.name in promised)
        yield replace(check, outcome="failed") if is_missed else check
