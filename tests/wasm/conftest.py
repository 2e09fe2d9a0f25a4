import os

import pytest

import stockade


def without_a_jail(runtime_dir):
    """No jail can be made in a cgroup that cannot exist."""
    return {"backend": "wasm", "cgroup": "/cgroup.procs/none", "runtime_dir": os.fspath(runtime_dir)}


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
    with stockade.Sandbox(**without_a_jail(tmp_path_factory.mktemp("runtime")), allow_unjailed_wasm=True) as box:
        yield box


@pytest.fixture(params=["jailed", "cold", "unjailed"])
def anywhere(request):
    return request.getfixturevalue(request.param)
