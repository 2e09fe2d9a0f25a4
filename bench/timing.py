"""Times rivals in turn, so that a change in the machine's mood falls on all of them alike."""

import math
import random
import time
from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

GAP_S = 0.01
_WARM_UP_ROUNDS = 3
_FEWEST_TURNS = 3


class Latency(NamedTuple):
    p50_ms: float
    p99_ms: float


def interleave(
    rivals: Mapping[str, Callable[[], str]], expected: str, rounds: int, gap_s: float = GAP_S
) -> dict[str, Latency]:
    """Each call must return the expected output."""
    turns = {name: partial(timed_ms, call, expected, gap_s) for name, call in rivals.items()}
    samples = take_turns(turns, _WARM_UP_ROUNDS + rounds)
    return {name: summarize(times[_WARM_UP_ROUNDS:]) for name, times in samples.items()}


def take_turns(
    turns: Mapping[str, Callable[[], float]], rounds: int, each_s: float = math.inf
) -> dict[str, list[float]]:
    """The order is shuffled, since each leaves work behind for the next.

    A rival that would take more than `each_s` in all sits out some rounds, so that its turns still span the whole time.
    """
    samples: dict[str, list[float]] = {name: [] for name in turns}
    spent_s = dict.fromkeys(turns, 0.0)
    for number in range(rounds):
        share = (number + 0.5) / rounds
        for name in random.sample(list(turns), len(turns)):
            if spent_s[name] < share * each_s or len(samples[name]) < share * _FEWEST_TURNS:
                started = time.perf_counter()
                samples[name].append(turns[name]())
                spent_s[name] += time.perf_counter() - started
    return samples


def timed_ms(call: Callable[[], str], expected: str, rest_s: float = GAP_S) -> float:
    started = time.perf_counter()
    output = call()
    elapsed_ms = (time.perf_counter() - started) * 1000
    check(output, expected)
    time.sleep(rest_s)
    return elapsed_ms


def check(output: str, expected: str) -> None:
    if output != expected:
        raise RuntimeError(f"the output was {output!r:.300}, not {expected!r:.50}")


def summarize(times_ms: list[float]) -> Latency:
    ordered = sorted(times_ms)
    return Latency(_percentile(ordered, 0.5), _percentile(ordered, 0.99))


def _percentile(ordered: list[float], share: float) -> float:
    return ordered[math.ceil(share * len(ordered)) - 1]
