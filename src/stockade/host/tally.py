"""What this process has counted and timed, for the service's metrics. Any layer may add to it."""

from bisect import bisect_left

from msgspec import Struct, field

BOUNDS_S = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)


class Timing(Struct):
    counts: list[int] = field(default_factory=lambda: [0] * (len(BOUNDS_S) + 1))
    total_s: float = 0

    def add(self, seconds: float) -> None:
        self.counts[bisect_left(BOUNDS_S, seconds)] += 1
        self.total_s += seconds


class Tally(Struct):
    slots: int = 0
    slots_in_use: int = 0
    runs_waiting: int = 0
    image_pull_failures: int = 0
    jail_start: Timing = field(default_factory=Timing)
    jail_stop: Timing = field(default_factory=Timing)


TALLY = Tally()
