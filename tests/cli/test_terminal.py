import os
import pty
import subprocess

from tests.serving import STOCKADE


def test_a_program_at_a_terminal_is_heard_before_it_is_answered(tmp_path):
    (tmp_path / "ask.py").write_text("import sys\nprint('name?', end='')\nsys.exit(len(sys.stdin.readline()))")
    ours, theirs = pty.openpty()
    command = [*STOCKADE, "run", "--timeout", "2m", str(tmp_path / "ask.py")]
    with subprocess.Popen(command, stdin=theirs, stdout=theirs) as process, open(ours, "r+b", 0) as terminal:
        os.close(theirs)
        assert terminal.read(100) == b"name?"
        terminal.write(b"Ann\n")
        assert process.wait() == 4
