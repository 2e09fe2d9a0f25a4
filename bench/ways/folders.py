"""Work as files, for the ways that are commands."""

import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from bench.inputs import MANIFESTS
from bench.work import Work


def laid_out(parent: Path, files: Mapping[str, str]) -> Path:
    folder = Path(tempfile.mkdtemp(dir=parent))
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(content)
    return folder


def source_name(work: Work) -> str:
    return MANIFESTS[work.language].source


def folder_of(parent: Path, work: Work) -> Path:
    return laid_out(parent, {source_name(work): work.code, **work.files})


def output_of(argv: Sequence[str | Path], env: Mapping[str, str], stdin: str = "", folder: Path | None = None) -> str:
    """With one pipe and no time-out, so that waiting for it needs no polling."""
    given = {"input": stdin.encode()} if stdin else {"stdin": subprocess.DEVNULL}
    return subprocess.run(argv, env=env, cwd=folder, stdout=subprocess.PIPE, check=True, **given).stdout.decode()
