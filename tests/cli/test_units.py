import argparse

import pytest

from stockade.cli.units import duration, size


@pytest.mark.parametrize(
    ("text", "expected"),
    [("4096", 4096), ("512k", 512 << 10), ("256M", 256 << 20), ("256 MiB", 256 << 20), ("1.5GB", 3 << 29)],
)
def test_sizes(text, expected):
    assert size(text) == expected


@pytest.mark.parametrize(
    ("text", "expected"), [("2", 2000), ("2S", 2000), ("1.1s", 1100), (".5s", 500), ("500ms", 500), ("1m", 60_000)]
)
def test_durations(text, expected):
    assert duration(text) == expected


@pytest.mark.parametrize("parse", [size, duration])
@pytest.mark.parametrize("text", ["", "M", "-1", "1,5", "1e3", "nan", "2 parsecs", "9" * 400])
def test_anything_else_is_refused_with_an_example(parse, text):
    with pytest.raises(argparse.ArgumentTypeError, match="such as"):
        parse(text)
