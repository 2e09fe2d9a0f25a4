"""Grades a stream of samples against a data set's problems."""

import contextlib
import hashlib
import itertools
import os
import threading
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

import msgspec

from stockade.grading import results_file
from stockade.grading.grades import UNGRADED
from stockade.grading.json_lines import Source, records
from stockade.grading.plans import drive
from stockade.grading.problem import Allowance
from stockade.grading.results_file import Line
from stockade.grading.samples import Sample, checked_task, grade, sample_of
from stockade.grading.scores import Evaluation
from stockade.grading.tasks import Task, id_of
from stockade.model.errors import InvalidRequest
from stockade.model.runner import Runner

# How far grading may run ahead of a slow sample whose line is due first.
_MOST_AHEAD = 1024


class _Job(NamedTuple):
    number: int
    task_id: str | int
    task: Task
    sample: Sample
    digest: str


def evaluate(
    runner: Runner,
    samples: Source,
    problems: Source,
    out: str | os.PathLike[str] | None = None,
    *,
    k: Iterable[int] = (1, 10, 100),
    restart: bool = False,
    same_process: bool = False,
    workers: int | None = None,
    progress: Callable[[int, int], None] | None = None,
    **limits: float | None,
) -> Evaluation:
    ks = sorted(k)
    if (ks and ks[0] < 1) or (workers is not None and workers < 1):
        raise InvalidRequest("k and workers must be at least 1")
    batch = _Batch(samples, problems, Allowance(**limits), same_process)
    evaluation = Evaluation(counts=Counter(), tasks={}, cpu_times=Counter(), unattempted=batch.unattempted)
    path = os.devnull if out is None else os.fspath(out)
    for source in (samples, problems):
        if isinstance(source, str | os.PathLike) and os.path.exists(path) and os.path.samefile(source, path):
            raise InvalidRequest(f"the results would overwrite {source}")
    abandoned = threading.Event()  # or a run that closing the runner stops would be tried again

    def grade_job(job: _Job) -> Line:
        label = str(job.task_id)
        label_fits = label.isprintable() and 0 < len(label) <= 256
        with _at(f"sample {job.number + 1}, of task {label!r:.100}"):
            mark = drive(grade(job.task, job.sample, same_process, label if label_fits else None), runner, abandoned)
        return Line(
            task_id=job.task_id,
            passed=mark.passed,
            status=mark.verdict,
            reason=mark.reason and mark.reason.encode(errors="replace").decode(),
            cpu_time_ms=mark.cpu_time_ms,
            peak_memory_bytes=mark.peak_memory_bytes,
            sample=job.number,
            digest=job.digest,
        )

    def count(line: Line) -> None:
        evaluation.add(_key(line.task_id), line.status, line.reason, line.cpu_time_ms)
        if progress:
            progress(evaluation.samples, batch.size)

    with results_file.alone_with(path):
        kept, keep_bytes, any_ungraded = (0, 0, False) if restart else _checkpoint(path, batch)
        if any_ungraded:
            keep_bytes = _grade_again(path, batch, grade_job)
        for line, _ in results_file.read_lines(path) if kept else ():
            count(line)
        pool = ThreadPoolExecutor(workers or max(8, 2 * (os.cpu_count() or 1)))
        try:
            with results_file.writing(path, keep_bytes) as file:
                for line in _in_order(pool, grade_job, itertools.islice(batch.jobs(), kept, None)):
                    results_file.append(file, line)
                    count(line)
        finally:
            abandoned.set()
            pool.shutdown(wait=False, cancel_futures=True)
    evaluation.resumed = kept
    evaluation.pass_at_k = evaluation.estimate(ks)
    return evaluation


class _Batch:
    """Checks every line of both files as it is made. It keeps the tasks that have samples, and no sample."""

    def __init__(self, samples: Source, problems: Source, overrides: Allowance, same_process: bool) -> None:
        if not isinstance(samples, str | os.PathLike):
            samples = list(samples)
        elif os.path.exists(samples) and not os.path.isfile(samples):
            raise InvalidRequest(f"{samples} must be a regular file, since it is read twice")
        self._samples = samples
        self._tasks: dict[str, tuple[Task, bytes]] = {}
        self.size = 0
        wanted: dict[str, str] = {}
        continued: set[str] = set()
        for place, task_id, sample in self._read():
            if not sample.is_whole and sample.text.lstrip("\r\n").startswith(("  ", "\t")):
                continued.add(_key(task_id))
            wanted.setdefault(_key(task_id), place)
            self.size += 1
        if not self.size:
            raise InvalidRequest("there are no samples")
        seen: set[str] = set()
        for place, record in records(problems, "problem"):
            with _at(place):
                key = _key(id_of(record))
                if key in seen:
                    raise InvalidRequest(f"task_id {key!r:.100} is there twice")
                seen.add(key)
                if key in continued and record.get("entry_point") and record.get("prompt") is None:
                    raise InvalidRequest('a completion goes on from its `prompt`, which is missing. For none, give ""')
                if key in wanted:
                    task = checked_task(record, overrides)
                    self._tasks[key] = task, hashlib.sha256(msgspec.msgpack.encode([task, same_process])).digest()
        for key, place in wanted.items():
            if key not in seen:
                raise InvalidRequest(f"{place}: no problem has the task_id {key!r:.100}")
        self.unattempted = len(seen) - len(wanted)

    def jobs(self) -> Iterator[_Job]:
        for number, (place, task_id, sample) in enumerate(self._read()):
            if _key(task_id) not in self._tasks:
                raise InvalidRequest(f"{place}: the file has changed since it was checked")
            task, digest = self._tasks[_key(task_id)]
            data = digest + bytes([sample.is_whole]) + sample.text.encode(errors="replace")
            yield _Job(number, task_id, task, sample, hashlib.sha256(data).hexdigest()[:16])

    def _read(self) -> Iterator[tuple[str, str | int, Sample]]:
        for place, record in records(self._samples, "sample"):
            yield place, *_identified(place, record)


def _identified(place: str, record: Mapping[str, Any]) -> tuple[str | int, Sample]:
    with _at(place):
        return id_of(record), sample_of(record)


def _key(task_id: str | int) -> str:
    return str(task_id).strip()


@contextlib.contextmanager
def _at(place: str) -> Iterator[None]:
    try:
        yield
    except (InvalidRequest, UnicodeEncodeError) as error:
        raise InvalidRequest(f"{place}: {error}") from None


def _checkpoint(path: str, batch: _Batch) -> tuple[int, int, bool]:
    """How many lines and bytes an earlier attempt has left, and whether any of its samples went ungraded."""
    count, size_bytes, any_ungraded, jobs = 0, 0, False, batch.jobs()
    for line, end in results_file.read_lines(path) if os.path.isfile(path) else ():
        job = next(jobs, None)
        if not job or job.digest != line.digest:
            raise InvalidRequest(
                f"result {count + 1} of {path} is for other samples, problems or limits. Name another file, or restart"
            )
        count, size_bytes, any_ungraded = count + 1, end, any_ungraded or line.status in UNGRADED
    return count, size_bytes, any_ungraded


def _grade_again(path: str, batch: _Batch, grade_job: Callable[[_Job], Line]) -> int:
    with results_file.writing(f"{path}.new", 0) as file:
        for (line, _), job in zip(results_file.read_lines(path), batch.jobs(), strict=False):
            results_file.append(file, grade_job(job) if line.status in UNGRADED else line)
    os.replace(f"{path}.new", path)
    return os.path.getsize(path)


def _in_order(pool: ThreadPoolExecutor, work: Callable[[_Job], Line], jobs: Iterable[_Job]) -> Iterator[Line]:
    pending: deque[Future[Line]] = deque()
    for job in jobs:
        pending.append(pool.submit(work, job))
        while pending and (len(pending) >= _MOST_AHEAD or pending[0].done()):
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()
