"""What a test needs from the machine. In CI nothing may be missing."""

import os
from pathlib import Path

import pytest

SHARED = Path(__file__).parents[2] / "shared"


def need(found, what):
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")
    return found


def public_data(name):
    """Public data sets lie beside the checkout, and the tests pass without them."""
    if not (SHARED / name).exists():
        pytest.skip(f"no public data at ../shared/{name}")
    return SHARED / name
