import time


def wait_until(condition, seconds=60):
    """Return the condition's first true value. The bound is for a hang, and is no claim about speed."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return value
