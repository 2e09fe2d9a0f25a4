"""The blocking interface to a server."""

import contextlib
import time
from collections.abc import Iterable, Iterator
from typing import Any, Self, TypeVar

import httpx
from msgspec.structs import replace

from stockade.grading.graders import Grader
from stockade.library import remote, remote_session
from stockade.model.job import Job
from stockade.model.language import LanguageInfo
from stockade.model.program import Program
from stockade.model.request import Content, Request
from stockade.model.result import Result
from stockade.model.runner import RequestLike, to_request
from stockade.model.session import Operation, Session, session_request
from stockade.model.stream import Stream, take_file

T = TypeVar("T")


class Client(Grader):
    """The calls of `Sandbox`, made by a server, and jobs. Share one between threads.

    `url` and `key` default to STOCKADE_URL and STOCKADE_KEY. A call that the server turns away for now is tried again
    when it says, for up to `patience_s`.
    """

    def __init__(self, url: str | None = None, key: str | None = None, *, patience_s: float = 120) -> None:
        self._http = httpx.Client(**remote.http_options(url, key))
        self._patience_s = patience_s

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def run(self, code: Content | Request, language: str | None = None, **options: Any) -> Result:
        """Run one program. If `stdin` is an open file, it is read to its end first."""
        return self._call(remote.execute(code, language, options)).to_result()

    def stream(
        self, code: Content | Request, language: str | None = None, *, unbuffered: bool = True, **options: Any
    ) -> Stream:
        """It returns once the program has started."""
        from stockade.library.remote_stream import Dialing, RemoteStream

        file = take_file(options)
        dialing = Dialing(self._http, to_request(code, language, **options), unbuffered, self._patience_s)
        return RemoteStream(dialing).feed_from(file)

    def session(self, language: str = "python", **options: Any) -> Session:
        info = self._call(remote_session.opening(session_request(language, **options)))

        def perform(operation: Operation) -> Any:
            call = remote_session.call_for(info.id, operation)
            with remote_session.tolerating(operation):
                return remote_session.answer_of(call, (self._send(call)).content)

        return Session(info, perform)

    def map(self, requests: Iterable[RequestLike], **options: Any) -> list[Result]:
        return list(self.imap(requests, **options))

    def imap(self, requests: Iterable[RequestLike], **options: Any) -> Iterator[Result]:
        for batch in remote.batches(requests, options):
            with contextlib.closing(self._send(batch.call, stream=True)) as response:
                try:
                    for data in response.iter_bytes():
                        yield from batch.feed(data)
                except httpx.TransportError as failure:
                    raise remote.unreachable(failure) from None
            batch.check_complete()

    def compile(self, code: Content | Request, language: str | None = None, **options: Any) -> Program:
        request = to_request(code, language, **options)
        return Program(self, request, self.run(replace(request, compile_only=True)))

    def languages(self) -> list[LanguageInfo]:
        return self._call(remote.LANGUAGES)

    def submit(
        self,
        code: Content | Request,
        language: str | None = None,
        *,
        webhook_url: str | None = None,
        idempotency_key: str | None = None,
        **options: Any,
    ) -> Job:
        """Queue a run."""
        return self._call(remote.submit(to_request(code, language, **options), webhook_url, idempotency_key)).to_job()

    def job(self, job_id: str, wait_s: float | None = 0) -> Job:
        """The job, once it has finished or `wait_s` has passed. None waits for as long as it takes."""
        for call in remote.polls(job_id, wait_s):
            if (document := self._call(call)).finished_at:
                break
        return document.to_job()

    def cancel(self, job_id: str) -> Job:
        return self._call(remote.cancel(job_id)).to_job()

    def close(self) -> None:
        self._http.close()

    def _call(self, call: remote.Call[T]) -> T:
        return call.read(self._send(call).content)

    def _send(self, call: remote.Call[Any], stream: bool = False) -> httpx.Response:
        retries = remote.Retries(call, self._patience_s)
        while True:
            try:
                response = self._http.send(self._http.build_request(*call[:2], content=call.body), stream=stream)
                if response.is_success:
                    return response
                response.read()
                pause_s = retries.after_refusal(response)
            except httpx.TransportError as failure:
                pause_s = retries.after_failure(failure)
            time.sleep(pause_s)
