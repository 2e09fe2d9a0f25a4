"""A session in this host's jails, for asyncio."""

from typing import Any

from stockade.library.async_line import AsyncLine, attach
from stockade.library.session_line import check_open, lost_answer
from stockade.model.errors import SupervisorLost
from stockade.model.request import Request
from stockade.model.session import AsyncSession, Close, Operation
from stockade.supervisor import wire
from stockade.supervisor.handle import Handle


async def open_session(supervisor: Handle, request: Request, wait_s: float | None) -> AsyncSession:
    line = await attach(supervisor.connect(), AsyncLine)
    try:
        info = wire.unpack_reply(await line.exchange(wire.OpenSession(request, wait_s)), wire.SESSION)
    except BaseException as error:
        line.close()
        if isinstance(error, SupervisorLost):
            supervisor.explain_loss()
        raise

    async def perform(operation: Operation) -> Any:
        if isinstance(operation, Close) and not line.usable:
            return None
        check_open(not line.usable)
        try:
            return wire.unpack_reply(await line.exchange(operation), wire.ANSWERS[type(operation)])
        except SupervisorLost as error:
            line.close()
            return lost_answer(info, operation, error)
        finally:
            if isinstance(operation, Close):
                line.close()

    return AsyncSession(info, perform)
