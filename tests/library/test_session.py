import asyncio
import os
import signal
import subprocess
import sys
import threading
import time

import psutil
import pytest

import stockade
from stockade import InvalidRequest, Limits, NotFound, Status
from tests.waiting import wait_until

BRIEF = Limits(wall_time_ms=500)
REMEMBER = {"python": "x = 44", "javascript": "let x = 44", "bash": "declare x=44"}
RECALL = {"python": "print(x + 1)", "javascript": "console.log(x + 1)", "bash": "echo $((x + 1))"}
FAILURES = [
    ("python", "1 / 0", 1, "ZeroDivisionError"),
    ("python", "def (", 1, "SyntaxError"),
    ("python", "import sys; sys.exit(3)", 3, ""),
    ("python", "input()", 1, "EOFError"),
    ("javascript", "null.a", 1, "TypeError"),
    ("javascript", "let (", 1, "SyntaxError"),
    ("javascript", "await Promise.reject(new Error('no'))", 1, "Error: no"),
    ("javascript", "1; import os from 'os'", 1, "importModule"),
    ("javascript", "await import('os')", 1, "importModule"),
    ("bash", "nonesuch", 127, "command not found"),
    ("bash", "if then", 2, "syntax error"),
    ("bash", "echo ${unset?is missing}", 1, "is missing"),
    ("bash", "set -e; (exit 7); x=0", 7, ""),
    ("bash", "set -e; f() { false; x=0; }; f; x=0", 1, ""),
]
STALLS = [
    ("python", "while True: pass"),
    ("python", "import time; time.sleep(100)"),
    ("javascript", "for (;;);"),
    ("javascript", "await new Promise(() => {})"),
    ("bash", "while :; do :; done; x=0"),
    ("bash", "sleep 100; x=0"),
]


def remembering(box, language):
    session = box.session(language)
    assert session.execute(REMEMBER[language]).ok
    return session


def recalls(session):
    result = session.execute(RECALL[session.info.language])
    return (result.status, result.stdout, result.stderr) == (Status.SUCCESS, "45\n", "")


def jailed(command):
    return [p for p in psutil.process_iter(["cmdline", "status"]) if p.info["cmdline"] == command.split()]


@pytest.mark.parametrize(("language", "code", "exit_code", "message"), FAILURES)
def test_an_error_keeps_the_state(box, language, code, exit_code, message):
    with remembering(box, language) as session:
        result = session.execute(code)
        assert (result.status, result.exit_code, result.session_ended) == (Status.RUNTIME_ERROR, exit_code, False)
        assert message in result.stderr and "session." not in result.stderr
        assert recalls(session)


@pytest.mark.parametrize(("language", "code"), STALLS)
def test_a_timeout_interrupts_the_call_and_keeps_the_state(box, language, code):
    with remembering(box, language) as session:
        result = session.execute(code, limits=BRIEF)
        assert (result.status, result.session_ended, result.limits.wall_time_ms) == (Status.TIMEOUT, False, 500)
        assert recalls(session)


@pytest.mark.parametrize(("language", "code"), STALLS[::2])
def test_another_thread_can_interrupt(box, language, code):
    with remembering(box, language) as session:
        threading.Timer(0.3, session.interrupt).start()
        result = session.execute(code)
        assert (result.status, result.reason) == (Status.RUNTIME_ERROR, "The call was interrupted.")
        assert recalls(session)


@pytest.mark.parametrize(
    ("language", "code", "value"),
    [
        ("python", "a = 'é'\na * 2", "'éé'"),
        ("python", "\ufeffa = 1\r\n", None),
        ("python", "", None),
        ("python", "import asyncio\nawait asyncio.sleep(0, 5)", "5"),
        ("python", "import pickle\nclass A: pass\ntype(pickle.loads(pickle.dumps(A()))).__name__", "'A'"),
        ("python", "import os\nif os.fork(): os.wait()\n1", "1"),
        ("javascript", "const a = await Promise.resolve('é'); ({a, n: 1n})", "{ a: 'é', n: 1n }"),
        ("javascript", "let a = 1", None),
        ("javascript", "(await importModule('node:path')).sep", "'/'"),
        (
            "javascript",
            "//\nimport p, {\nsep as s} from 'path'\nimport * as q from 'os'; p.sep + s + !q.EOL",
            "'//false'",
        ),
        ("javascript", "import 'os'; `import a from 'b'`.length", "17"),
        ("javascript", "require('path').basename('/a/b')", "'b'"),
        ("javascript", "'" + "é" * 200_000 + "'.length", "200000"),
        ("bash", "a='" + "é" * 100_000 + "'\r\n[[ ${#a} == 100000 ]]\r\n", None),
        ("bash", "", None),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_the_last_expression_comes_back(box, language, code, value):
    with box.session(language) as session:
        for _ in range(2):
            result = session.execute(code)
            assert (result.status, result.value, result.stderr) == (Status.SUCCESS, value, "")


def test_bash_keeps_its_jobs_and_last_status_as_a_terminal_does(box):
    with box.session("bash") as session:
        assert session.execute("/bin/true; sleep 100 & /bin/false").exit_code == 1
        assert session.execute("echo $?").stdout == "1\n"
        assert session.execute("jobs").stdout.split() == ["[1]+", "Running", "sleep", "100", "&"]
        assert "line 2:" in session.execute("true\nif then").stderr


def test_braces_are_an_object_where_they_can_be(box):
    with box.session("javascript") as session:
        assert session.execute("{a: 1, b: await 2}").value == "{ a: 1, b: 2 }"
        assert session.execute("{ let a = 1; a + 2 }").value == "3"


def test_lazy_annotations_last_for_the_session(box):
    with box.session("python") as session:
        session.execute("from __future__ import annotations")
        assert session.execute("def f(a: Later): pass").ok


def test_a_cold_python_has_sessions_too(cold_box):
    with remembering(cold_box, "python") as session:
        assert recalls(session)


@pytest.mark.parametrize("language", REMEMBER)
def test_each_call_gets_all_of_its_own_output(box, language):
    code = {"python": "print('x' * 299_999)", "javascript": "console.log('x'.repeat(299999))"}
    with box.session(language) as session:
        for _ in range(3):
            assert len(session.execute(code.get(language, "head -c 300000 /dev/zero")).stdout) == 300_000


def test_output_and_value_are_bounded(box):
    with box.session(limits=Limits(output_bytes=10)) as session:
        result = session.execute("print('o' * 50); 'v' * 50")
        assert (result.stdout, result.value) == ("o" * 10, "'" + "v" * 9)
        assert result.stdout_truncated and result.value_truncated
        assert session.execute("while True: print('flood')").status is Status.OUTPUT_LIMIT_EXCEEDED


def test_the_cpu_limit_is_for_each_call(box):
    burn = "import time\nend = time.process_time() + 0.15\nwhile time.process_time() < end: pass"
    with box.session(limits=Limits(cpu_time_ms=400)) as session:
        assert [session.execute(burn).status for _ in range(4)] == [Status.SUCCESS] * 4
        assert "CPU time" in session.execute("while True: pass").reason


@pytest.mark.parametrize(
    ("code", "status"),
    [
        ("import signal, time; signal.signal(2, signal.SIG_IGN); time.sleep(100)", Status.TIMEOUT),
        ("b'x' * 2**28", Status.MEMORY_LIMIT_EXCEEDED),
        ("import ctypes; ctypes.CDLL(None).ptrace(0, 0, 0, 0)", Status.SECURITY_VIOLATION),
        ("import os; os._exit(0)", Status.SUCCESS),
        ("import os, time; os.write(4, b'nonsense\\n'); time.sleep(100)", Status.RUNTIME_ERROR),
        ("import os, time; os.write(4, b'1 0 9999999999 0\\n'); time.sleep(100)", Status.RUNTIME_ERROR),
        ("import os, time; os.write(4, b'7 0 - 0\\n'); time.sleep(100)", Status.RUNTIME_ERROR),
    ],
)
def test_a_call_that_costs_the_jail_ends_the_session_and_says_so(box, code, status):
    with box.session(limits=Limits(memory_bytes=2**26)) as session:
        result = session.execute(code, limits=BRIEF if status is Status.TIMEOUT else None)
        assert (result.status, result.session_ended) == (status, True)
        assert "The session has ended" in result.reason
        with pytest.raises(NotFound, match="ended"):
            session.execute("1")


def test_a_call_cannot_talk_its_way_out_of_a_timeout(box):
    with box.session() as session:
        result = session.execute("import time\ntry: time.sleep(100)\nexcept KeyboardInterrupt: pass", limits=BRIEF)
        assert (result.status, result.session_ended) == (Status.TIMEOUT, False)


def test_a_network_call_fails_and_is_recorded_and_the_state_stays(box):
    with remembering(box, "python") as session:
        result = session.execute("import socket; socket.socket()")
        assert (result.status, result.session_ended) == (Status.SECURITY_VIOLATION, False)
        assert [event.detail for event in result.security_events] == ["socket(AF_INET)"]
        assert "Network is unreachable" in result.stderr
        assert recalls(session)


def test_a_network_call_that_a_signal_withdraws_keeps_the_state_too(box):
    code = """
import os, signal, socket, time
signal.signal(signal.SIGALRM, lambda *_: None)
child = not (os.fork() and os.fork())
signal.setitimer(signal.ITIMER_REAL, 1e-4, 1e-4)
end = time.monotonic() + 2
while time.monotonic() < end:
    try: socket.socket()
    except OSError: pass
signal.setitimer(signal.ITIMER_REAL, 0)
if not child: os.wait(), os.wait()
"""
    with remembering(box, "python") as session:
        result = session.execute(code)
        assert (result.status, result.session_ended) == (Status.SECURITY_VIOLATION, False)
        assert recalls(session)


def test_nothing_runs_between_calls(box):
    with box.session("bash") as session:
        session.execute("while :; do echo >> ticks; done & until [[ -s ticks ]]; do :; done")
        time.sleep(0.3)
        ticks = session.download("ticks")
        time.sleep(0.3)
        assert session.download("ticks") == ticks
        session.execute(f"until (($(wc -c < ticks) > {len(ticks)})); do :; done")
        assert session.download("ticks") != ticks


def test_resting_sessions_hold_no_slot(own_settings):
    with stockade.Sandbox(slots=1) as box, remembering(box, "python") as one, remembering(box, "bash") as other:
        assert box.run("print(45)").ok and recalls(one) and recalls(other)


def test_files_go_up_and_down(box):
    with box.session("bash", files={"given": "1"}) as session:
        session.upload("in/a [1]*.bin", b"old")
        session.upload("in/a [1]*.bin", b"\xff\0")
        assert session.execute("cat given in/a* > in/out && echo more >> in/a*").ok
        assert session.download("in/out") == b"1\xff\0"
        assert session.download("in/a [1]*.bin") == b"\xff\0more\n"
        assert [(file.path, file.size_bytes) for file in session.files().files][::2] == [("given", 1), ("in/out", 3)]
        with pytest.raises(NotFound, match="no regular file 'in'"):
            session.download("in")
        with pytest.raises(InvalidRequest, match="relative"):
            session.upload("../a", "")


def test_no_link_is_followed(box, tmp_path):
    (tmp_path / "host").write_text("kept")
    with box.session("bash") as session:
        assert session.execute(f"ln -s {tmp_path}/host file; ln -s {tmp_path} folder; mkfifo pipe").ok
        for path in ("file", "folder/host", "pipe"):
            with pytest.raises(NotFound):
                session.download(path)
        with pytest.raises(InvalidRequest, match="is a link"):
            session.upload("folder/host", "changed")
        with pytest.raises(InvalidRequest, match="is a link or a file"):
            session.upload("pipe/deep/file", "changed")
        session.upload("file", "new")
        session.upload("pipe", "er")
        assert session.execute("cat file pipe").stdout == "newer"
    assert [path.read_text() for path in tmp_path.iterdir()] == ["kept"]


def test_an_upload_that_does_not_fit_loses_nothing(box):
    with box.session(limits=Limits(disk_bytes=2**16), files={"a": "old"}) as session:
        with pytest.raises(InvalidRequest, match="no room"):
            session.upload("a", bytes(2**17))
        assert [file.path for file in session.files().files] == ["a"]
        assert session.download("a") == b"old"


def test_a_call_returns_only_its_own_figures(box):
    with box.session() as session:
        first = session.execute("class Image:\n def _repr_png_(self): return b'picture'\nImage()")
        assert first.files == [stockade.File("figure-1.png", "image/png", b"picture")]
        assert session.execute("1").files == []
        assert [file.path for file in session.execute("Image()").files] == ["figure-2.png"]


def test_data_folders_are_read_only_and_not_for_plain_runs(own_settings, tmp_path):
    tmp_path.chmod(0o755)
    (tmp_path / "a.csv").write_text("1,2")
    with stockade.Sandbox(session_data={"sales": tmp_path}) as box, box.session("bash") as session:
        result = session.execute("cat /data/sales/a.csv; touch /data/sales/b")
        assert result.stdout == "1,2" and "Read-only" in result.stderr
        assert box.run("cat /data/sales/a.csv", "bash", preset="interactive").stdout == "1,2"
        assert not box.run("ls /data", "bash").ok


def test_what_cannot_be_is_named(box):
    with pytest.raises(InvalidRequest, match="c has no sessions"):
        box.session("c")
    with stockade.Sandbox(policy="strict") as strict, pytest.raises(InvalidRequest, match="strict"):
        strict.session()
    with remembering(box, "bash") as session:
        for code, limits, cause in [("a\0", None, "NUL"), ("", Limits(pids=5), "pids is set when"), (5, None, "str")]:
            with pytest.raises(InvalidRequest, match=cause):
                session.execute(code, limits=limits)
        assert recalls(session)


def test_closing_ends_a_running_call(box):
    session = box.session("bash")
    threading.Thread(target=lambda: wait_until(lambda: jailed("sleep 118.5")) and session.close()).start()
    assert session.execute("sleep 118.5").session_ended
    wait_until(lambda: not jailed("sleep 118.5"))


def test_cancelling_an_async_call_interrupts_it():
    async def use():
        async with stockade.AsyncSandbox() as box, box.session() as session:
            await session.execute("x = 45")
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(session.execute("while True: pass"), 0.3)
            return (await session.execute("x")).value

    assert asyncio.run(use()) == "45"


def test_a_frozen_jail_dies_with_its_supervisor():
    code = """
import stockade
box = stockade.Sandbox()
session = box.session("bash")
session.execute("sleep 119.5 & until grep -q 119.5 /proc/$!/cmdline; do :; done")
print(flush=True)
input()
print(session.execute("true").status)
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", code], **pipes) as owner:
        owner.stdout.readline()
        assert jailed("sleep 119.5")
        (supervisor,) = psutil.Process(owner.pid).children()
        os.kill(supervisor.pid, signal.SIGKILL)
        wait_until(lambda: not jailed("sleep 119.5"))
        assert owner.communicate("\n")[0] == "INTERNAL_ERROR\n"
