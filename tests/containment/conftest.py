import pytest

from stockade.doctor.suite.subject import opened
from stockade.settings import load_settings
from tests.wasm.conftest import without_a_jail


@pytest.fixture(scope="session")
def warm(own_settings):
    with opened(load_settings()) as target:
        yield target


@pytest.fixture(scope="session")
def cold(own_settings):
    with opened(load_settings(warm=False)) as target:
        yield target


@pytest.fixture(scope="session")
def wasm(own_settings):
    with opened(load_settings(backend="wasm")) as target:
        yield target


@pytest.fixture(scope="session")
def unjailed(own_settings, tmp_path_factory):
    with opened(
        load_settings(**without_a_jail(tmp_path_factory.mktemp("runtime")), allow_unjailed_wasm=True)
    ) as target:
        yield target
