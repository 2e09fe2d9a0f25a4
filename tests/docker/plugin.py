"""`pytest -p tests.docker.plugin --runtime=NAME` puts every sandbox of a test run on a private Docker daemon."""

import contextlib
import os

from tests.docker import images, selection
from tests.docker.daemon import docker, running_daemon


def pytest_addoption(parser):
    parser.addoption("--runtime", choices=["runc", "runsc"], default="runc")
    parser.addoption("--image", choices=["minimal", "standard", "full"], default="standard")
    parser.addoption("--thorough", action="store_true", help="also run the tests that are left out to save time")


def pytest_sessionstart(session):
    """Not a fixture, so that building an image does not come out of the first test's time."""
    config = session.config
    archive = images.built(config.option.image) / "image.tar"
    stack = contextlib.ExitStack()
    config.add_cleanup(stack.close)
    stack.enter_context(running_daemon())
    docker("load", "--input", archive)
    os.environ.update(STOCKADE_BACKEND="docker", SANDBOX_RUNTIME=config.option.runtime)
    os.environ.update(STOCKADE_IMAGE=f"stockade:{config.option.image}")
    # Most tests have limits of their own, and so no use for a container that was started ahead.
    os.environ["STOCKADE_WAITING_JAILS"] = "0"


def pytest_collection_modifyitems(config, items):
    left_out = [item for item in items if not selection.applies(item, config.option)]
    config.hook.pytest_deselected(items=left_out)
    items[:] = [item for item in items if item not in left_out]
