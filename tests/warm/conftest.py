import pytest


@pytest.fixture
def same(box, cold_box):
    """Run a program warm and cold, check that a caller could not tell which was which, and give the warm result."""

    def compare(code, language="python", **options):
        warm, cold = box.run(code, language, **options), cold_box.run(code, language, **options)
        assert (warm.warm, cold.warm) == (True, False)
        assert _seen(warm) == _seen(cold)
        assert cold.stdout or cold.stderr or not cold.ok, "the program shows nothing to compare"
        return warm

    return compare


def _seen(result):
    return {name: getattr(result, name) for name in ("status", "exit_code", "signal", "stdout", "stderr")}
