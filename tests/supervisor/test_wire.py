import msgspec
from hypothesis import given, settings
from hypothesis import strategies as st

from stockade.supervisor import wire


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.binary(max_size=50)), st.integers(1, 100))
def test_frames_survive_however_the_stream_is_cut(messages, step):
    stream = b"".join(wire.pack(number, message) for number, message in enumerate(messages))
    frames = wire.Frames()
    got = [frame for start in range(0, len(stream), step) for frame in frames.feed(stream[start : start + step])]
    assert [(number, msgspec.msgpack.decode(payload)) for number, payload in got] == list(enumerate(messages))
