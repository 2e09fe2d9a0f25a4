"""Servers that are set up as an operator would: with keys and quotas, and on other databases."""

from typing import Any

from bench.ways.rig import Rig
from tests import databases

_QUOTAS = {"quota_runs_per_minute": 1e9, "quota_concurrent_runs": 1024, "quota_cpu_seconds_per_day": 1e9}


class Deployed(Rig):
    def __init__(self, on_postgres: bool = False, **settings: Any) -> None:
        super().__init__(**settings)
        self.env |= {f"STOCKADE_{name.upper()}": str(value) for name, value in _QUOTAS.items()}
        self.env["STOCKADE_DATA_DIR"] = str(self.folder / "data")
        self.daemons: dict[str, databases.Daemon] = {}
        if on_postgres:
            postgres, redis = (
                self.enter_context(databases.running(kind)) for kind in (databases.Postgres, databases.Redis)
            )
            self.daemons = {"PostgreSQL": postgres, "Redis": redis}
            self.env |= {"POSTGRES_URL": postgres.new_database(), "REDIS_URL": redis.url}
        self.key = self.command("keys", "create", "bench").split()[0]
