"""The languages that are known: ours, and those in the operator's folder."""

import os

from stockade.languages.manifest import Manifest
from stockade.model.errors import InvalidRequest, InvalidSettings
from stockade.settings import parse, read_toml

_SHIPPED = os.path.join(os.path.dirname(__file__), "manifests")


class Catalog:
    def __init__(self, operators_folder: str | None, backend: str = "native") -> None:
        self.manifests: dict[str, Manifest] = {}
        self.folders: dict[str, str] = {}
        shipped = (_SHIPPED, f"{_SHIPPED}/wasm") if backend == "wasm" else (_SHIPPED,)
        for folder in filter(None, (*shipped, operators_folder)):
            if not os.path.isdir(folder):
                raise InvalidSettings(f"languages_dir {folder} is not a folder")
            for file in sorted(os.listdir(folder)):
                if file.lower().endswith(".toml") and not file.startswith("."):
                    path = os.path.join(folder, file)
                    manifest = parse(read_toml(path), Manifest, path)
                    self.manifests[manifest.name], self.folders[manifest.name] = manifest, folder
        if backend == "wasm":
            self.manifests = {name: manifest for name, manifest in self.manifests.items() if manifest.wasm}
        aliases = {alias.lower(): manifest for manifest in self.manifests.values() for alias in manifest.aliases}
        self._by_name = aliases | self.manifests

    def find(self, language: str) -> Manifest:
        if manifest := self._by_name.get(language.strip().lower()):
            return manifest
        raise InvalidRequest(
            f"unknown language {language[:50]!r}; the languages are {', '.join(sorted(self.manifests))}"
        )

    def for_file(self, path: str) -> Manifest | None:
        extension = os.path.splitext(path)[1].lower()
        return next((m for m in reversed(self.manifests.values()) if extension in map(str.lower, m.extensions)), None)
