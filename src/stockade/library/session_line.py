"""A session in this host's jails. It has a connection to itself, and ends when that closes."""

import contextlib
import itertools
import threading
from typing import Any

from stockade.library.line import Line
from stockade.model.errors import NotFound, SupervisorLost
from stockade.model.request import Request
from stockade.model.result import Status, our_fault
from stockade.model.session import (
    CallResult,
    Close,
    Execute,
    Interrupt,
    Operation,
    Session,
    SessionInfo,
)
from stockade.supervisor import wire
from stockade.supervisor.handle import Handle


class SessionLine:
    def __init__(self, supervisor: Handle, request: Request) -> None:
        self._supervisor = supervisor  # it stops when nothing refers to it
        self._line = Line(supervisor.connect())
        self._numbers = itertools.count()
        self._turn = threading.Lock()
        self._over = False
        try:
            self._info = wire.unpack_reply(self._exchange(wire.OpenSession(request)), wire.SESSION)
        except BaseException as error:
            self._line.close()
            if isinstance(error, SupervisorLost):
                supervisor.explain_loss()
            raise

    def session(self) -> Session:
        return Session(self._info, self._perform)

    def _perform(self, operation: Operation) -> Any:
        if isinstance(operation, Interrupt | Close):
            with contextlib.suppress(SupervisorLost):  # these do not wait for a call that is under way
                self._line.send(operation, next(self._numbers))
            if isinstance(operation, Interrupt):
                return None
        with self._turn:
            try:
                check_open(self._over)
                return wire.unpack_reply(self._exchange(operation), wire.ANSWERS[type(operation)])
            except SupervisorLost as error:
                self._over = True
                return lost_answer(self._info, operation, error)
            except NotFound:
                if not isinstance(operation, Close):
                    raise
            finally:
                if self._over or isinstance(operation, Close):
                    self._over = True
                    self._line.close()

    def _exchange(self, call: wire.Call) -> bytearray:
        """Answers that nobody waits for any more are passed over."""
        number = next(self._numbers)
        self._line.send(call, number)
        try:
            while (reply := self._line.receive())[0] != number:
                pass
        except KeyboardInterrupt:
            self._line.send(wire.Cancel(), number)
            raise
        return reply[1]


def check_open(over: bool) -> None:
    if over:
        raise NotFound("the session has ended")


def lost_answer(info: SessionInfo, operation: Operation, error: SupervisorLost) -> CallResult | None:
    if isinstance(operation, Close):
        return None
    if not isinstance(operation, Execute):
        raise NotFound(f"the session has ended: {error}")
    return CallResult(
        tenant_id=info.tenant_id,
        task_id=operation.task_id,
        language=info.language,
        status=Status.INTERNAL_ERROR,
        reason=f"{our_fault(str(error))} The session has ended.",
        session_ended=True,
    )
