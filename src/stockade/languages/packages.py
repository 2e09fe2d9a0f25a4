"""Installs packages for jails, on the host and ahead of any run, with the language's own package manager."""

import os
import subprocess
from typing import Literal

from stockade.languages.catalog import Catalog
from stockade.languages.finder import find_tool, packages_folder
from stockade.languages.placeholders import fill_argv
from stockade.model.errors import InvalidRequest
from stockade.settings import Settings


def manage(action: Literal["add", "remove", "list"], language: str, names: list[str], settings: Settings) -> None:
    catalog = Catalog(settings.languages_dir, settings.backend)
    manifest = catalog.find(language)
    if not manifest.packages:
        with_packages = ", ".join(name for name, other in catalog.manifests.items() if other.packages)
        raise InvalidRequest(f"{manifest.name} has no packages; these languages do: {with_packages}")
    if settings.rootfs_dir:
        raise InvalidRequest("with ROOTFS_DIR, packages belong in that root file system")
    if settings.backend == "docker":
        raise InvalidRequest("with Docker, packages belong in the image: stockade image build --with PACKAGE")
    folder = packages_folder(manifest, settings)
    words = {name: find_tool(name, manifest, settings) for name in manifest.tools} | {"packages": folder}
    # The package manager lies beside the runtime that the jails use.
    path = os.pathsep.join([*(os.path.dirname(words[name]) for name in manifest.tools), *os.get_exec_path()])
    marker = f"{folder}/.changed"
    if manifest.name not in settings.packages and not os.path.exists(marker):
        if action != "add":
            return
        os.makedirs(settings.data_folder, 0o700, exist_ok=True)
        os.makedirs(folder, exist_ok=True)
        if manifest.packages.create:
            _call(fill_argv(manifest.packages.create, words), path)
    _call([*fill_argv(getattr(manifest.packages, action), words), *names], path)
    if action != "list" and manifest.name not in settings.packages:
        with open(marker, "w"):
            os.utime(folder)  # a running supervisor watches this


def _call(argv: list[str], path: str) -> None:
    try:
        # A jail's UID owns nothing, so every file must be open to all.
        code = subprocess.call(argv, env=os.environ | {"PATH": path}, umask=0o022)
    except OSError as error:
        raise InvalidRequest(f"cannot start {argv[0]}: {error.strerror}") from None
    if code:
        raise InvalidRequest(f"{' '.join(argv)} failed with exit code {code}")
