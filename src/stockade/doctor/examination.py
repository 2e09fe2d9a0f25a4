"""Runs every proof and every language's self-test, and reports on each."""

import sys
import tempfile
from collections.abc import Iterator
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from stockade.doctor.proofs import Proof, proofs
from stockade.host import remedies
from stockade.languages.catalog import Catalog
from stockade.languages.manifest import Manifest
from stockade.library.sandbox import Sandbox
from stockade.model.errors import HostError, InvalidRequest, SupervisorLost
from stockade.model.result import Result
from stockade.settings import LimitSettings, Settings

# Long enough that a slow machine fails no proof.
_WALL_TIME_MS = 30_000


class Check(Struct, frozen=True):
    """A language that is not installed is `absent`, which is no failure."""

    kind: Literal["host", "image", "layer", "language"]
    name: str
    outcome: Literal["ok", "failed", "absent"]
    detail: str


def examine(settings: Settings, languages: list[str]) -> Iterator[Check]:
    """With no language named, all are tested."""
    catalog = Catalog(settings.languages_dir, settings.backend)
    manifests = [catalog.find(name) for name in languages or catalog.manifests]
    if sys.platform != "linux" and settings.backend != "docker":
        yield Check("host", "jail", "failed", remedies.NOT_LINUX)
        return
    try:
        yield from _layers_around_wasm(settings) if settings.backend == "wasm" else _layers(settings)
        with Sandbox(settings) as box:
            yield from (_self_test(box, manifest) for manifest in manifests)
    except (HostError, InvalidRequest, SupervisorLost) as error:
        yield Check("host", "jail", "failed", str(error))
        if settings.backend == "docker":
            return
        # Cgroups are tried first, and their failure would hide this one.
        restriction = remedies.user_namespace_restriction()
        if restriction and restriction not in str(error) and not remedies.in_unprivileged_container():
            yield Check("host", "user namespaces", "failed", restriction)


def _layers(settings: Settings) -> Iterator[Check]:
    """The proofs bring their own limits, which the operator's presets and ceilings must not change."""
    limits = LimitSettings(default=replace(LimitSettings().default, wall_time_ms=_WALL_TIME_MS))
    with Sandbox(replace(settings, limits=limits)) as box, tempfile.NamedTemporaryFile() as host_file:
        first = box.run("pass")
        if not first.ok:
            raise HostError(f"an empty program fails: {_what_happened(first)}")
        yield Check("host", "jail", "ok", "a jail can be built")
        for proof in proofs(host_file.name, in_container=settings.backend == "docker"):
            yield _prove(box, proof)


def _layers_around_wasm(settings: Settings) -> Iterator[Check]:
    """The proofs are native programs. A missing jail is a failure, even where the self-tests may run without it."""
    try:
        yield from _layers(replace(settings, backend="native"))
    except HostError as error:
        if not settings.allow_unjailed_wasm:
            raise
        yield Check("host", "jail", "failed", f"WebAssembly is the only boundary here: {error}")


def _prove(box: Sandbox, proof: Proof) -> Check:
    result = box.run(proof.code, limits=proof.limits)
    if proof.holds(result):
        return Check("layer", proof.layer, "ok", proof.claim)
    return Check("layer", proof.layer, "failed", f"expected: {proof.claim}; got {_what_happened(result)}")


def _self_test(box: Sandbox, manifest: Manifest) -> Check:
    try:
        result = box.run(manifest.self_test.code, manifest.name)
    except InvalidRequest as error:
        return Check("language", manifest.name, "absent", str(error))
    except HostError as error:
        return Check("language", manifest.name, "failed", str(error))
    if result.ok and result.stdout == manifest.self_test.stdout:
        return Check("language", manifest.name, "ok", "its self-test passes")
    detail = f"its self-test should print {manifest.self_test.stdout!r}; got {_what_happened(result)}"
    return Check("language", manifest.name, "failed", detail)


def _what_happened(result: Result) -> str:
    reason = f" ({result.reason})" if result.reason else ""
    return f"{result.status}{reason} with stdout {result.stdout[:200]!r} and stderr {result.stderr[-300:]!r}"
