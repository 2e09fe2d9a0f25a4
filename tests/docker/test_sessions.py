"""Where a session in a container differs. tests/library/test_session.py runs here too."""

import stockade
from tests.docker.test_container import PATIENT, running
from tests.waiting import wait_until


def test_a_network_call_fails_and_the_state_stays(box):
    with box.session(limits=PATIENT) as session:
        result = session.execute("x = 45\nimport socket\nsocket.socket()")
        assert (result.status, result.session_ended, "[Errno " in result.stderr) == ("RUNTIME_ERROR", False, True)
        assert session.execute("x").value == "45"


def test_a_session_that_wakes_itself_between_calls_is_ended(box):
    code = """
import ctypes, signal, struct, threading, time
libc, timer = ctypes.CDLL(None), ctypes.c_void_p()
signal.signal(signal.SIGCONT, lambda *_: None)
for tenths in range(1, 600):
    assert libc.timer_create(time.CLOCK_MONOTONIC, struct.pack("qii48x", 0, 18, 0), ctypes.byref(timer)) == 0
    assert libc.timer_settime(timer, 0, struct.pack("4q", 0, 0, tenths // 10, tenths % 10 * 10**8), None) == 0
def spin():
    while time.process_time() < 20: pass
threading.Thread(target=spin).start()
"""
    before = running()
    with box.session(limits=PATIENT) as session:
        [container] = running() - before
        assert session.execute(code).ok
        wait_until(lambda: container not in running())
        assert session.execute("1").session_ended


def test_a_session_sees_the_data_as_it_is_when_it_opens(tmp_path):
    with stockade.Sandbox(session_data={"sales": tmp_path}) as box:
        for text in ("old", "new"):
            (tmp_path / "a.csv").write_text(text)
            with box.session("bash", limits=PATIENT) as session:
                assert session.execute("cat /data/sales/a.csv").stdout == text
