import pytest

from stockade.grading.compare import first_difference
from stockade.grading.grades import Difference
from stockade.grading.problem import Rules


@pytest.mark.parametrize(
    ("output", "answer", "rules", "difference"),
    [
        (b" 1\r\n\n2", b"1 2\n", {}, None),
        (b"1\n2 4", b"1\n2 3", {}, Difference(2, "3", "4")),
        (b"1\n", b"1 2", {}, Difference(1, "2", None)),
        (b"1\n2", b"1", {}, Difference(2, None, "2")),
        (b"1.0", b"1", {}, Difference(1, "1", "1.0")),
        (b"yes", b"YES", {"ignore_case": True}, None),
        (b"1", b"1\n", {"compare": "exact"}, Difference(1, "\n", None)),
        (b"1 2  \r\n\n", b"1 2", {"compare": "lines"}, None),
        (b"1\n2", b"1 2", {"compare": "lines"}, Difference(1, " ", "\n")),
        (b"0.3333333 x", b"0.33333333333 x", {"compare": "float"}, None),
        (b"0.3334", b"0.3333", {"compare": "float"}, Difference(1, "0.3333", "0.3334")),
        (b"1.1", b"1", {"tolerance": 0.1}, None),
        (b"1001", b"1000", {"absolute_tolerance": 0.01}, Difference(1, "1000", "1001")),
        (b"1001", b"1e3", {"relative_tolerance": 0.01}, None),
        (b"nan", b"1", {"tolerance": 1}, Difference(1, "1", "nan")),
        (b"1_0", b"10", {"tolerance": 1}, Difference(1, "10", "1_0")),
        (b"5", b"1e999", {"tolerance": 1}, Difference(1, "1e999", "5")),
        (b"a" * 99 + b"b", b"a" * 100, {}, Difference(1, "…" + "a" * 31, "…" + "a" * 30 + "b")),
    ],
)
def test_first_difference(output, answer, rules, difference):
    assert first_difference(output, answer, Rules(**rules)) == difference
