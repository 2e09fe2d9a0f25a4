"""Keeps supervisors busy with a stream of requests, and gives their results in order."""

import itertools
import selectors
from collections.abc import Iterable, Iterator
from typing import Any

from stockade.library.line import Line
from stockade.model.errors import InvalidRequest, SupervisorLost
from stockade.model.request import Request
from stockade.model.result import Result, internal_error
from stockade.model.runner import RequestLike, numbered, to_request
from stockade.supervisor import wire
from stockade.supervisor.handle import Handle, next_in_line

# How far the batch may run ahead of a slow request whose result is due first.
_MOST_AHEAD = 1024


class Batch:
    def __init__(
        self, supervisors: list[Handle], window: int, requests: Iterable[RequestLike], options: dict[str, Any]
    ) -> None:
        self._supervisors = supervisors
        self._window = window
        self._source = numbered(requests)
        self._options = options
        self._lines: dict[int, Line] = {}  # by the supervisor's number, as is what runs
        self._running: list[dict[int, Request]] = [{} for _ in supervisors]
        self._finished: dict[int, Result | InvalidRequest] = {}

    def __iter__(self) -> Iterator[Result]:
        self._selector = selectors.DefaultSelector()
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
            self._selector.close()
            for line in self._lines.values():
                line.close()

    def _advance(self) -> bool:
        """Top up the running requests and wait for a result. False when there is nothing left."""
        room = min(self._window, _MOST_AHEAD - len(self._finished)) - sum(map(len, self._running))
        for index, given in itertools.islice(self._source, max(0, room)):
            self._send(next_in_line([*map(len, self._running)]), index, given)
        if any(self._running):
            for key, _ in self._selector.select():
                self._receive(key.data)
        return bool(any(self._running) or self._finished)

    def _send(self, number: int, index: int, given: RequestLike) -> None:
        if number not in self._lines:
            self._lines[number] = Line(self._supervisors[number].connect())
            self._selector.register(self._lines[number], selectors.EVENT_READ, number)
        try:
            request = self._running[number][index] = to_request(given, **self._options)
            self._lines[number].send(wire.Run(request), index)
        except InvalidRequest as error:
            self._running[number].pop(index, None)
            self._finished[index] = error
        except SupervisorLost as error:
            self._lose(number, error)

    def _receive(self, number: int) -> None:
        try:
            for index, payload in self._lines[number].read():
                try:
                    self._finished[index] = wire.unpack_reply(payload, wire.RESULT)
                except InvalidRequest as error:
                    self._finished[index] = error
                del self._running[number][index]
        except SupervisorLost as error:
            self._lose(number, error)

    def _lose(self, number: int, error: SupervisorLost) -> None:
        self._supervisors[number].explain_loss()
        lost, self._running[number] = self._running[number], {}
        self._finished |= {index: internal_error(request, str(error)) for index, request in lost.items()}
        self._selector.unregister(self._lines[number])
        self._lines.pop(number).close()
