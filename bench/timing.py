"""Times rivals in turn, so that a change in the machine's mood falls on all of them alike."""

import math
import random
import time
from collections.abc import Callable, Mapping
from typing import NamedTuple

_GAP_S = 0.01
_WARM_UP_ROUNDS = 3


class Latency(NamedTuple):
    p50_ms: float
    p99_ms: float


def interleave(
    rivals: Mapping[str, Callable[[], str]], expected: str, rounds: int, gap_s: float = _GAP_S
) -> dict[str, Latency]:
    """Each call must return the expected output. The order is shuffled, since each leaves work behind for the next."""
    samples: dict[str, list[float]] = {name: [] for name in rivals}
    order = random.Random(0)
    for _ in range(_WARM_UP_ROUNDS + rounds):
        for name in order.sample(list(rivals), len(rivals)):
            time.sleep(gap_s)
            started = time.perf_counter()
            output = rivals[name]()
            samples[name].append((time.perf_counter() - started) * 1000)
            if output != expected:
                raise RuntimeError(f"{name} printed {output!r}, not {expected!r}")
    return {name: summarize(times[_WARM_UP_ROUNDS:]) for name, times in samples.items()}


def summarize(times_ms: list[float]) -> Latency:
    ordered = sorted(times_ms)
    return Latency(_percentile(ordered, 0.5), _percentile(ordered, 0.99))


def _percentile(ordered: list[float], share: float) -> float:
    return ordered[math.ceil(share * len(ordered)) - 1]
