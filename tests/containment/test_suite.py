"""The suite that the package ships, for each language on each path. tests/docker/plugin.py puts it on Docker."""

import pytest

from stockade.doctor.suite import CASES
from stockade.doctor.suite.subject import Subject
from stockade.languages.catalog import Catalog

WASM_PATHS = {"wasm": ["python", "c"], "unjailed": ["python"]}
WASM_KINDS = {"wasm": "wasm", "unjailed": "wasm-unjailed"}


def _questions():
    manifests = Catalog(None).manifests
    paths = {"warm": [name for name in manifests if manifests[name].warm], "cold": list(manifests), **WASM_PATHS}
    for path, languages in paths.items():
        for language in languages:
            for case in CASES:
                if language in case.languages and not case.excuse(WASM_KINDS.get(path, "native")):
                    yield pytest.param(case, language, path, id=f"{language}-{path}-{case.name}")


@pytest.mark.parametrize(("case", "language", "path"), list(_questions()))
def test_case(case, language, path, request):
    target = request.getfixturevalue(path)
    assert not case.excuse(target.kind)
    case.prove(Subject(target, language))
