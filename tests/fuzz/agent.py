"""A container whose agent says what a test tells it to. A real one cannot be made to go wrong in so many ways."""

import asyncio
import contextlib

from aiodocker.stream import Message

from stockade.backends.docker.inside import frames
from stockade.backends.docker.jail import DockerJail


class Container:
    """It is its own attached stream too."""

    def __init__(self, answer):
        self.has_token = asyncio.Event()
        self._answer = answer
        self._token = frames.NO_TOKEN
        self._heard = frames.Frames()
        self._said = asyncio.Queue()

    def say(self, kind, body=b""):
        self.write(frames.pack(self._token, kind, body))

    def write(self, data):
        self._said.put_nowait(Message(frames.STDOUT, data))

    def attach(self, **streams):
        return self

    async def start(self):
        self.say(frames.READY)

    async def read_out(self):
        return await self._said.get()

    async def write_in(self, data):
        for kind, body in self._heard.feed(data):
            if kind == frames.TOKEN:
                self._token = body
                self.has_token.set()
            for frame in self._answer(kind, body):
                self.say(*frame)

    async def _nothing(self, **options):
        pass

    __aenter__ = close = delete = _nothing


@contextlib.asynccontextmanager
async def scripted_jail(answer):
    """`answer` is given each frame from the supervisor, and returns the agent's."""
    container = Container(answer)
    jail = DockerJail(container, {"gvisor": False, "channel": False}, 1)
    try:
        await container.has_token.wait()
        yield jail, container
    finally:
        jail.close()
        await jail.gone
