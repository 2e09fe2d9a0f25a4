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


def test_only_the_right_completion_is_rewarded():
    assert output_of("reward_function.py") == "right: 1.0\nwrong: 0.0\nexits early: 0.0\nequals everything: 0.0\n"


def test_the_judge_tells_right_from_slow_from_wrong():
    assert [line.split()[:3] for line in output_of("small_judge.py").splitlines()] == [
        ["formula:", "ACCEPTED", "3/3"],
        ["loop:", "TIMEOUT", "2/3"],
        ["overflow:", "WRONG_ANSWER", "2/3"],
    ]
