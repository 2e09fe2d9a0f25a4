import os

import pytest

import stockade
from tests.serving import running_server


@pytest.fixture(scope="session", autouse=True)
def own_settings(tmp_path_factory):
    """No test reads the developer's settings or writes to their data folder."""
    with pytest.MonkeyPatch.context() as patch:
        for name in ("PORT", "POSTGRES_URL", "REDIS_URL", "STOCKADE_URL", "STOCKADE_KEY", "STOCKADE_CONFIG"):
            patch.delenv(name, raising=False)
        patch.setenv("STOCKADE_DATA_DIR", os.fspath(tmp_path_factory.mktemp("data")))
        yield


@pytest.fixture(scope="session")
def box(own_settings):
    with stockade.Sandbox() as sandbox:
        yield sandbox


@pytest.fixture(scope="session")
def cold_box(own_settings):
    with stockade.Sandbox(warm=False) as sandbox:
        yield sandbox


@pytest.fixture(scope="session")
def server(own_settings):
    with running_server() as started:
        yield started


@pytest.fixture(scope="session")
def postgres():
    from tests import databases

    with databases.running(databases.Postgres) as daemon:
        yield daemon


@pytest.fixture
def redis():
    from tests import databases

    with databases.running(databases.Redis) as daemon:
        yield daemon


@pytest.fixture(params=["sqlite", "postgres"])
def database_env(request):
    """The variables that choose a new, empty database of each kind."""
    return {"POSTGRES_URL": request.getfixturevalue("postgres").new_database()} if request.param == "postgres" else {}
