"""Each example, run as its reader would run it."""

import subprocess
import sys
from pathlib import Path

EXAMPLES = Path(__file__).parents[2] / "examples"


def output_of(name):
    return subprocess.check_output([sys.executable, EXAMPLES / name], text=True)


def test_the_agents_tool_keeps_its_state_through_an_error():
    _, counted, failed, summed = output_of("agent_tool.py").split(">>> ")
    assert (counted.splitlines()[1:], summed.splitlines()[1:]) == (["2"], ["450"])
    assert "TypeError" in failed
