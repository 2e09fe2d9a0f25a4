"""A reward function for a training loop. The tests run in a jail of their own, so a cheat earns nothing."""

import stockade

PROBLEM = {
    "task_id": "add",
    "prompt": 'def add(a, b):\n    """The sum of a and b."""\n',
    "entry_point": "add",
    "test": "def check(candidate):\n    assert candidate(2, 3) == 5\n    assert candidate(-1, 1) == 0\n",
}


def reward(completions: list[str], problems: list[dict[str, str]]) -> list[float]:
    """1.0 for each completion that passes its problem's tests, and else 0.0. They are graded in parallel."""
    return stockade.reward(completions, problems, time_limit=1)


if __name__ == "__main__":
    # These stand for a model's samples.
    samples = {
        "right": "    return a + b\n",
        "wrong": "    return a - b\n",
        "exits early": "    import os; os._exit(0)\n",
        "equals everything": "    return type('Any', (), {'__eq__': lambda *_: True})()\n",
    }
    for name, score in zip(samples, reward(list(samples.values()), [PROBLEM] * len(samples)), strict=True):
        print(f"{name}: {score}")
