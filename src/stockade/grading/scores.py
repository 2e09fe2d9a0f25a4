"""Adds marks up, in memory that grows with the tasks and not with the samples."""

import math
from collections import Counter
from collections.abc import Iterable

from msgspec import Struct

from stockade.grading.grades import UNGRADED, Grade


class TaskScore(Struct):
    samples: int = 0  # that were graded
    passed: int = 0
    first_failure: str | None = None


class Evaluation(Struct, kw_only=True):
    """Samples that could not be graded are in `counts`, but not in `tasks` or in pass@k."""

    counts: Counter[Grade]
    tasks: dict[str, TaskScore]
    cpu_times: Counter[int]  # how many samples took under 2**key ms
    pass_at_k: dict[int, float] = {}
    resumed: int = 0
    unattempted: int = 0  # problems with no sample
    first_fault: str | None = None  # why the first sample that could not be graded was not

    @property
    def samples(self) -> int:
        return self.counts.total()

    @property
    def passed(self) -> int:
        return self.counts[Grade.ACCEPTED]

    @property
    def ungraded(self) -> int:
        return sum(self.counts[grade] for grade in UNGRADED)

    def add(self, task_id: str, status: Grade, reason: str | None, cpu_time_ms: int) -> None:
        self.counts[status] += 1
        if status not in UNGRADED:
            score = self.tasks.setdefault(task_id, TaskScore())
            score.samples += 1
            score.passed += status is Grade.ACCEPTED
            score.first_failure = score.first_failure or reason
            self.cpu_times[cpu_time_ms.bit_length()] += 1
        else:
            self.first_fault = self.first_fault or reason

    def estimate(self, ks: Iterable[int]) -> dict[int, float]:
        """For each k that every task has enough samples for."""
        scores = self.tasks.values()
        fewest = min((score.samples for score in scores), default=0)
        return {
            k: math.fsum(pass_at_k(score.samples, score.passed, k) for score in scores) / len(scores)
            for k in ks
            if k <= fewest
        }


def pass_at_k(samples: int, passed: int, k: int) -> float:
    """The chance that k of the samples, drawn without replacement, include one that passed."""
    return 1 - math.comb(samples - passed, k) / math.comb(samples, k)
