import pytest

from tests.deployment import Deployment

CONFIG = """
webhook_networks = ["127.0.0.1"]
[tenants.small]
ceiling = { memory_bytes = 67108864, wall_time_ms = 2000 }
concurrent_runs = 1
[tenants.full]
queued_jobs = 0
"""


@pytest.fixture(scope="session")
def keyed(own_settings, tmp_path_factory):
    site = Deployment(tmp_path_factory.mktemp("compat"), CONFIG)
    keys = {tenant: site.key(tenant) for tenant in ("ann", "small", "full")}
    with site.serve() as server:
        yield server, keys
