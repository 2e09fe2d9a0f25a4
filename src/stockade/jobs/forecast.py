"""What the engine will make of a request, worked out without it, for a run that is to be made later or elsewhere."""

import functools
from typing import NamedTuple

from stockade.engine import limits as limit_rules
from stockade.languages.catalog import Catalog
from stockade.model.errors import InvalidRequest
from stockade.model.limits import AppliedLimits, Limits, Preset
from stockade.model.request import Request
from stockade.settings import Settings

# The host that makes the run has the last word on this.
_MOST_CORES = 4096


class Expected(NamedTuple):
    language: str
    limits: AppliedLimits
    counts_fuel: bool


class Forecast:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._expected = functools.lru_cache(maxsize=256)(self._work_out)

    @functools.cached_property
    def catalog(self) -> Catalog:
        return Catalog(self._settings.languages_dir, self._settings.backend)

    def of(self, request: Request) -> Expected:
        """Raises `InvalidRequest` for an unknown language, or a limit above the server's ceiling."""
        return self._expected(request.language, request.preset or "default", request.limits or Limits())

    def name_of(self, language: str) -> str:
        try:
            return self.catalog.find(language).name
        except InvalidRequest:
            return "unknown"

    def _work_out(self, language: str, preset: Preset, asked: Limits) -> Expected:
        manifest = self.catalog.find(language)
        limits = limit_rules.of_run(manifest, preset, asked, self._settings.limits, _MOST_CORES)
        return Expected(manifest.name, limits, manifest.counts_fuel)
