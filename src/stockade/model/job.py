"""A queued run, as the service and its clients see it."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from stockade.model.result import Result

JobState = Literal["queued", "running", "done", "cancelled", "failed"]


class JobStatus(Struct, frozen=True, kw_only=True):
    """The part of a job that is spelled the same in Python and in JSON.

    A job is `done` whatever its program did. One that could not be run has `failed`, and `error` says why.
    """

    id: str
    state: JobState
    error: str | None = None
    created_at: datetime
    finished_at: datetime | None = None


class Job(JobStatus, frozen=True, kw_only=True):
    result: Result | None = None
