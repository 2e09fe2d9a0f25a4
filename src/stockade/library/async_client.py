"""The asyncio interface to a server."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Iterable
from typing import Any, Self, TypeVar

import httpx
from msgspec.structs import replace

from stockade.grading.graders import AsyncGrader
from stockade.library import remote, remote_session
from stockade.library.remote_stream import AsyncRemoteStream, Dialing
from stockade.model.job import Job
from stockade.model.language import LanguageInfo
from stockade.model.program import AsyncProgram
from stockade.model.request import Content, Request
from stockade.model.result import Result
from stockade.model.runner import RequestLike, to_request
from stockade.model.session import AsyncSession, Opening, Operation, session_request

T = TypeVar("T")


class AsyncClient(AsyncGrader):
    """The twin of `Client` for asyncio, for one event loop. Cancelling a call stops its run."""

    def __init__(self, url: str | None = None, key: str | None = None, *, patience_s: float = 120) -> None:
        self._http = httpx.AsyncClient(**remote.http_options(url, key))
        self._patience_s = patience_s

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.close()

    async def run(self, code: Content | Request, language: str | None = None, **options: Any) -> Result:
        return (await self._call(remote.execute(code, language, options))).to_result()

    def stream(
        self, code: Content | Request, language: str | None = None, *, unbuffered: bool = True, **options: Any
    ) -> AsyncRemoteStream:
        request = to_request(code, language, **options)
        return AsyncRemoteStream(Dialing(self._http, request, unbuffered, self._patience_s))

    def session(self, language: str = "python", **options: Any) -> Opening:
        return Opening(self.open_session(session_request(language, **options)))

    async def open_session(self, request: Request) -> AsyncSession:
        info = await self._call(remote_session.opening(request))

        async def perform(operation: Operation) -> Any:
            call = remote_session.call_for(info.id, operation)
            with remote_session.tolerating(operation):
                return remote_session.answer_of(call, (await self._send(call)).content)

        return AsyncSession(info, perform)

    async def map(self, requests: Iterable[RequestLike], **options: Any) -> list[Result]:
        return [result async for result in self.imap(requests, **options)]

    async def imap(self, requests: Iterable[RequestLike], **options: Any) -> AsyncIterator[Result]:
        for batch in remote.batches(requests, options):
            async with contextlib.aclosing(await self._send(batch.call, stream=True)) as response:
                try:
                    async for data in response.aiter_bytes():
                        for result in batch.feed(data):
                            yield result
                except httpx.TransportError as failure:
                    raise remote.unreachable(failure) from None
            batch.check_complete()

    async def compile(self, code: Content | Request, language: str | None = None, **options: Any) -> AsyncProgram:
        request = to_request(code, language, **options)
        return AsyncProgram(self, request, await self.run(replace(request, compile_only=True)))

    async def languages(self) -> list[LanguageInfo]:
        return await self._call(remote.LANGUAGES)

    async def submit(
        self,
        code: Content | Request,
        language: str | None = None,
        *,
        webhook_url: str | None = None,
        idempotency_key: str | None = None,
        **options: Any,
    ) -> Job:
        return (
            await self._call(remote.submit(to_request(code, language, **options), webhook_url, idempotency_key))
        ).to_job()

    async def job(self, job_id: str, wait_s: float | None = 0) -> Job:
        for call in remote.polls(job_id, wait_s):
            if (document := await self._call(call)).finished_at:
                break
        return document.to_job()

    async def cancel(self, job_id: str) -> Job:
        return (await self._call(remote.cancel(job_id))).to_job()

    async def close(self) -> None:
        await self._http.aclose()

    async def _call(self, call: remote.Call[T]) -> T:
        return call.read((await self._send(call)).content)

    async def _send(self, call: remote.Call[Any], stream: bool = False) -> httpx.Response:
        retries = remote.Retries(call, self._patience_s)
        while True:
            try:
                response = await self._http.send(self._http.build_request(*call[:2], content=call.body), stream=stream)
                if response.is_success:
                    return response
                await response.aread()
                pause_s = retries.after_refusal(response)
            except httpx.TransportError as failure:
                pause_s = retries.after_failure(failure)
            await asyncio.sleep(pause_s)
