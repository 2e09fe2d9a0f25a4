"""What comes from a container's stdout. Under gVisor the program can write there too."""

import asyncio
import contextlib

from hypothesis import example, given
from hypothesis import strategies as st

from stockade import InvalidRequest, Request
from stockade.backends.docker.inside import frames
from tests.fuzz.agent import scripted_jail
from tests.fuzz.bounds import quickly, spliced

TOKEN = bytes(range(16))
SUCCESS = frames.ENDED_BODY.pack(0, False)
BODIES = spliced(b"1 a\0", b"-1 b/\0", b"1 ../c\0", b"9" * 5000, b" ", SUCCESS, frames.TAKEN_BODY.pack(0, 1), bytes(38))
FRAMES = st.lists(st.tuples(st.sampled_from([*range(6), *range(30, 39), 255]), BODIES), max_size=6)


@quickly()
@given(FRAMES, st.binary(max_size=30), st.integers(1, 40))
def test_frames_arrive_whole_however_they_are_cut_and_none_comes_without_the_token(sent, forged, piece_bytes):
    data = b"".join(frames.pack(TOKEN, *frame) for frame in sent) + forged + frames.pack(frames.NO_TOKEN, frames.ENDED)
    reader, heard = frames.Frames(), []
    reader.token = TOKEN
    with contextlib.suppress(frames.Garbled):
        for start in range(0, len(data), piece_bytes):
            for frame in reader.feed(data[start : start + piece_bytes]):
                heard.append(frame)
        assert forged.startswith(TOKEN)
    assert heard[: None if TOKEN not in forged else len(sent)] == sent


@quickly()
@given(FRAMES, st.binary(min_size=1, max_size=30))
def test_a_run_always_ends_and_a_stray_write_is_never_a_success(sent, stray):
    async def ending():
        async with scripted_jail(lambda kind, body: []) as (jail, container):
            for kind, body in sent:
                if kind != frames.ENDED:
                    container.say(kind, body)
            container.write(stray)
            container.say(frames.ENDED, SUCCESS)
            return await jail.ended

    with contextlib.suppress(InvalidRequest):  # the agent has refused a file
        ended = asyncio.run(ending())
        assert ended.exit_code is None and (ended.failure or ended.security_events)


@quickly()
@given(BODIES, BODIES)
@example(b"x\0", b"")
@example(b"1 ../c\0", b"x")
def test_a_listing_of_any_bytes_gives_only_usable_files_within_the_limits(listed, content):
    replies = {frames.LIST: (frames.LISTED, listed), frames.READ: (frames.FILE_DATA, content)}

    async def collect():
        async with scripted_jail(lambda kind, _: [replies[kind], (frames.DONE, b"")] if kind in replies else []) as (
            jail,
            _,
        ):
            return await jail.collect(["**"], 2, 4)

    files = asyncio.run(collect()).files
    assert len(files) <= 2 and sum(map(len, files.values())) <= 4
    Request("", files=files)
