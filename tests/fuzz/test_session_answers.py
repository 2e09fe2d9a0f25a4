"""A session's program can write what it likes where its driver answers."""

from unittest import mock

from hypothesis import example, given
from hypothesis import strategies as st

from stockade.engine.channel import Answer, Channel
from tests.fuzz.bounds import quickly, spliced

MOST_VALUE_BYTES = 20
HEADERS = spliced(b"0 0 - 0\n", b"0 ", b"1 ", b"- ", b"256 ", b"21 ", b"22 ", b"9999999999 ", b"9999\n", b"2\n")
FIGURES = spliced(b"figure-1.png", b"../", b"/", b"link", b"out/", b"*", b"**", b"[", b".", b"n" * 300, b"a/" * 600)
# It answers for the driver, and then keeps the driver from answering.
FORGE = """import os, socket, stat, time
def is_socket(fd):
    try: return stat.S_ISSOCK(os.fstat(fd).st_mode)
    except OSError: return False
os.mkdir('out'); open('figure-1.png', 'w').write('ours'); os.symlink('/proc/self/status', 'link')
os.write(next(filter(is_socket, range(3, 256))), %r)
time.sleep(60)"""


def heard(data, piece_bytes):
    channel = Channel(MOST_VALUE_BYTES, lambda: None)
    channel.connection_made(mock.Mock(get_write_buffer_size=lambda: 0))
    for start in range(0, len(data), piece_bytes):
        if not channel.garbled:
            channel.data_received(data[start : start + piece_bytes])
    return "garbled" if channel.garbled else channel.answer


@quickly()
@given(HEADERS, st.integers(1, 9))
def test_any_bytes_are_a_bounded_answer_or_garbled_however_they_are_cut(data, piece_bytes):
    answer = heard(data, piece_bytes)
    assert answer == heard(data, len(data) + 1)
    if isinstance(answer, Answer):
        assert 0 <= answer.exit_code < 256 and len(answer.value or b"") <= MOST_VALUE_BYTES + 1


@quickly()
@given(st.integers(0, 255), st.none() | st.binary(max_size=MOST_VALUE_BYTES), st.integers(0, 3), st.integers(1, 9))
def test_a_value_of_any_bytes_arrives_as_it_was_sent(exit_code, value, count, piece_bytes):
    figures = b"figure.png\n" * count
    header = b"0 %d %b %d\n" % (exit_code, b"-" if value is None else b"%d" % len(value), len(figures))
    assert heard(header + (value or b"") + figures, piece_bytes) == Answer(exit_code, value, ["figure.png"] * count)


@quickly(20)
@given(value=st.binary(max_size=9), figures=FIGURES)
@example(value=b"", figures=b"link\n../workspace/figure-1.png\n/workspace/figure-1.png\n*\nfigure-1.png")
def test_a_forged_answer_brings_out_nothing_but_the_workspaces_own_files(box, value, figures):
    with box.session() as session:
        result = session.execute(FORGE % (b"1 0 %d %d\n%b%b" % (len(value), len(figures), value, figures)))
    assert result.session_ended or result.value == value.decode(errors="replace")
    assert result.status == ("RUNTIME_ERROR" if result.session_ended else "SUCCESS")
    assert [(file.path, file.content) for file in result.files] in ([], [("figure-1.png", b"ours")])
