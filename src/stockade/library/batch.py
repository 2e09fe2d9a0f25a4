"""Keeps a supervisor busy with a stream of requests, and gives their results in order."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

from stockade.library.line import Line
from stockade.model.errors import InvalidRequest, SupervisorLost
from stockade.model.request import Request
from stockade.model.result import Result, internal_error
from stockade.model.runner import RequestLike, numbered, to_request
from stockade.supervisor import wire
from stockade.supervisor.handle import Handle

# How far the batch may run ahead of a slow request whose result is due first.
_MOST_AHEAD = 1024


class Batch:
    def __init__(self, supervisor: Handle, requests: Iterable[RequestLike], options: dict[str, Any]) -> None:
        self._supervisor = supervisor
        self._source = numbered(requests)
        self._options = options
        self._running: dict[int, Request] = {}
        self._finished: dict[int, Result | InvalidRequest] = {}

    def __iter__(self) -> Iterator[Result]:
        self._line = Line(self._supervisor.connect())
        try:
            for due in itertools.count():
                while due not in self._finished:
                    if not self._advance():
                        return
                outcome = self._finished.pop(due)
                if isinstance(outcome, InvalidRequest):
                    raise InvalidRequest(f"request {due}: {outcome}")
                yield outcome
        finally:
            self._line.close()

    def _advance(self) -> bool:
        """Top up the running requests and wait for one result. False when there is nothing left."""
        try:
            room = min(self._supervisor.window, _MOST_AHEAD - len(self._finished)) - len(self._running)
            for index, given in itertools.islice(self._source, max(0, room)):
                self._send(index, given)
            if self._running:
                self._receive()
        except SupervisorLost as error:
            self._supervisor.explain_loss()
            self._finished |= {index: internal_error(request, str(error)) for index, request in self._running.items()}
            self._running.clear()
            self._line.close()
            self._line = Line(self._supervisor.connect())
        return bool(self._running or self._finished)

    def _send(self, index: int, given: RequestLike) -> None:
        try:
            self._running[index] = to_request(given, **self._options)
            self._line.send(wire.Run(self._running[index]), index)
        except InvalidRequest as error:
            self._running.pop(index, None)
            self._finished[index] = error

    def _receive(self) -> None:
        index, payload = self._line.receive()
        try:
            self._finished[index] = wire.unpack_reply(payload, wire.RESULT)
        except InvalidRequest as error:
            self._finished[index] = error
        del self._running[index]
