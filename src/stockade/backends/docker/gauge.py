"""Keeps the agent's readings, and corrects gVisor's idea of CPU time.

gVisor counts ticks in which a thread wanted to run, even if the host held it back, and forgets a child that nobody
waits for. The host's cgroup does neither, but Docker reports it only once a second.
"""

import asyncio
import contextlib
import time

from aiodocker.containers import DockerContainer

from stockade.backends.docker.daemon import FAULTS
from stockade.backends.docker.inside import frames
from stockade.backends.protocol import Usage

_FRESH_S = 0.5
_AUDIT_AFTER_S = 0.1
_QUOTA_PERIOD_S = 0.1
_GVISOR_IDLE_CORES = 0.02


class Gauge:
    def __init__(self, most_cores: float | None) -> None:
        """With `most_cores`, no more CPU time is believed than that share could have given."""
        self.usage = Usage(0, 0, 0, False, False)
        self._most_cores = most_cores
        self._runnable = (0, 0)
        self._started_at = self._read_at = 0.0
        self._agent_ns = self._said_ns = self._correction_ns = self._before_ns = 0

    @property
    def runnable_threads(self) -> int:
        """A reading stands for several of the watchdog's ticks, so it takes two in a row to be believed."""
        return min(self._runnable) if time.monotonic() - self._read_at < _FRESH_S else 0

    @property
    def cpu_ns(self) -> int:
        return self.usage.cpu_user_ns + self.usage.cpu_system_ns

    def start(self) -> None:
        """What has been counted so far stands, and nothing that was not believed is carried over."""
        self._started_at, self._before_ns = time.monotonic(), self.cpu_ns
        self._correction_ns = self._before_ns - self._said_ns

    def record(self, body: bytes) -> None:
        user, system, self._agent_ns, peak, killed, starved, runnable = frames.USAGE_BODY.unpack(body)
        self._runnable, self._read_at = (self._runnable[1], runnable), time.monotonic()
        self._said_ns = user + system
        total = self._said_ns + self._correction_ns
        if self._most_cores:
            most_s = (self._read_at - self._started_at + _QUOTA_PERIOD_S) * self._most_cores
            total = min(total, self._before_ns + int(most_s * 1e9))
        total = max(total, self.cpu_ns)
        system = total * system // max(1, self._said_ns)
        self.usage = Usage(total - system, system, peak, killed, starved)

    async def audit(self, container: DockerContainer) -> None:
        await asyncio.sleep(_AUDIT_AFTER_S)
        first = None
        with contextlib.suppress(*FAULTS, KeyError):  # the container has gone
            async for stats in container.stats(stream=True):
                overhead_ns = self._agent_ns + int(time.monotonic() * _GVISOR_IDLE_CORES * 1e9)
                gap_ns = stats["cpu_stats"]["cpu_usage"]["total_usage"] - overhead_ns - self._said_ns
                first = gap_ns - self._correction_ns if first is None else first
                self._correction_ns = gap_ns - first
