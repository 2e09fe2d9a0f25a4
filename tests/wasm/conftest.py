import os

import pytest

import stockade


@pytest.fixture(scope="session")
def jailed(own_settings):
    with stockade.Sandbox(backend="wasm") as box:
        yield box


@pytest.fixture(scope="session")
def cold(own_settings):
    with stockade.Sandbox(backend="wasm", warm=False) as box:
        yield box


@pytest.fixture(scope="session")
def unjailed(own_settings, tmp_path_factory):
    """No jail can be made in a cgroup that cannot exist."""
    settings = {"cgroup": "/cgroup.procs/none", "runtime_dir": os.fspath(tmp_path_factory.mktemp("runtime"))}
    with stockade.Sandbox(backend="wasm", allow_unjailed_wasm=True, **settings) as box:
        yield box


@pytest.fixture(params=["jailed", "cold", "unjailed"])
def anywhere(request):
    return request.getfixturevalue(request.param)
