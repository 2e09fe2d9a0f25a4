"""Runs the suite and every language's self-test, and reports on each."""

import sys
from collections.abc import Generator, Iterator
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from stockade.doctor.suite import CASES
from stockade.doctor.suite.case import Case
from stockade.doctor.suite.subject import Subject, Target, Unmet, opened, what_happened
from stockade.host import remedies
from stockade.languages.catalog import Catalog
from stockade.languages.manifest import Manifest
from stockade.library.sandbox import Sandbox
from stockade.model.errors import HostError, InvalidRequest, SupervisorLost
from stockade.settings import Settings


class Check(Struct, frozen=True):
    """Neither a language that is `absent` nor a case in which the backend `differs` is a failure."""

    kind: Literal["host", "image", "layer", "language", "case"]
    name: str
    outcome: Literal["ok", "failed", "absent", "differs"]
    detail: str


def examine(settings: Settings, languages: list[str], full: bool = False) -> Iterator[Check]:
    """With no language named, all are tested. With `full`, each that works then takes the whole suite."""
    catalog = Catalog(settings.languages_dir, settings.backend)
    manifests = [catalog.find(name) for name in languages or catalog.manifests]
    if sys.platform != "linux" and settings.backend != "docker":
        yield Check("host", "jail", "failed", remedies.NOT_LINUX)
        return
    try:
        if settings.backend == "wasm":
            yield from _layers_around_wasm(settings)
            working = yield from _self_tests(settings, manifests)
            if full:
                with opened(settings) as target:
                    yield from _cases(target, working, [])
        else:
            with opened(settings) as target:
                proven = yield from _layers(target)
                working = yield from _self_tests(settings, manifests)
                yield from _cases(target, working if full else [], proven)
    except (HostError, InvalidRequest, SupervisorLost) as error:
        yield Check("host", "jail", "failed", str(error))
        if settings.backend == "docker":
            return
        # Cgroups are tried first, and their failure would hide this one.
        restriction = remedies.user_namespace_restriction()
        if restriction and restriction not in str(error) and not remedies.in_unprivileged_container():
            yield Check("host", "user namespaces", "failed", restriction)


def _layers(target: Target) -> Generator[Check, None, list[Case]]:
    yield Check("host", "jail", "ok", "a jail can be built")
    layers = {case.layer: case for case in CASES if case.layer and not case.excuse(target.kind)}
    for layer, case in layers.items():
        yield replace(_prove(case, target, "python"), kind="layer", name=layer)
    return list(layers.values())


def _layers_around_wasm(settings: Settings) -> Iterator[Check]:
    """The layers are the native jail's. A missing jail is a failure, even where the self-tests may run without it."""
    try:
        with opened(replace(settings, backend="native")) as target:
            yield from _layers(target)
    except HostError as error:
        if not settings.allow_unjailed_wasm:
            raise
        yield Check("host", "jail", "failed", f"WebAssembly is the only boundary here: {error}")


def _cases(target: Target, languages: list[str], proven_in_python: list[Case]) -> Iterator[Check]:
    for language in languages:
        for case in CASES:
            if language in case.languages and not (language == "python" and case in proven_in_python):
                yield _prove(case, target, language)


def _prove(case: Case, target: Target, language: str) -> Check:
    if difference := case.excuse(target.kind):
        return Check("case", language, "differs", f"{case.claim}: {difference.text}")
    try:
        remark = case.prove(Subject(target, language))
    except (Unmet, ValueError, LookupError) as error:  # the last two: the output was not even of the right form
        return Check("case", language, "failed", f"expected: {case.claim}; {error}")
    return Check("case", language, "ok", f"{case.claim} ({remark})" if remark else case.claim)


def _self_tests(settings: Settings, manifests: list[Manifest]) -> Generator[Check, None, list[str]]:
    """Under the operator's own limits. Returns the languages that work."""
    working = []
    with Sandbox(settings) as box:
        for manifest in manifests:
            yield (check := _self_test(box, manifest))
            working += [manifest.name] if check.outcome == "ok" else []
    return working


def _self_test(box: Sandbox, manifest: Manifest) -> Check:
    try:
        result = box.run(manifest.self_test.code, manifest.name)
    except InvalidRequest as error:
        return Check("language", manifest.name, "absent", str(error))
    except HostError as error:
        return Check("language", manifest.name, "failed", str(error))
    if result.ok and result.stdout == manifest.self_test.stdout:
        return Check("language", manifest.name, "ok", "its self-test passes")
    detail = f"its self-test should print {manifest.self_test.stdout!r}; got {what_happened(result)}"
    return Check("language", manifest.name, "failed", detail)
