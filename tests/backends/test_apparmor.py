"""tests/vm shows the profile enforced. This is for every host."""

import pytest

import stockade


@pytest.mark.parametrize("backend", ["native", "wasm"])
def test_nothing_runs_without_the_profile_that_was_asked_for(backend):
    with (
        stockade.Sandbox(backend=backend, apparmor_profile="never-loaded") as box,
        pytest.raises(stockade.HostError, match="not loaded and enforcing: never-loaded"),
    ):
        box.run('(module (func (export "_start")))', "wasm")
