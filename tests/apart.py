"""Sandboxes and servers whose admission is their own, and runs that hold a slot until they are told to end."""

import contextlib
import os
import signal
import tempfile
from concurrent.futures import ThreadPoolExecutor

import psutil

from stockade import Limits, Sandbox
from tests import footprint
from tests.serving import running_server
from tests.waiting import wait_until

PATIENT = Limits(wall_time_ms=120_000)


@contextlib.contextmanager
def own_box(**settings):
    with tempfile.TemporaryDirectory() as folder, Sandbox(**{"runtime_dir": folder, **settings}) as box:
        yield box


@contextlib.contextmanager
def own_server(**env):
    with tempfile.TemporaryDirectory() as folder, running_server(STOCKADE_RUNTIME_DIR=folder, **env) as server:
        yield server


class Sleeper:
    """A program that can be found on the host, and prints `woken` when it is told to."""

    def __init__(self):
        self.name = os.urandom(6).hex()
        self.code = (
            "import signal; signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])\n"
            f"{footprint.named(self.name)}signal.sigwait([signal.SIGUSR1]); print('woken')"
        )

    def processes(self):
        return footprint.programs(psutil.Process(), self.name)

    def wait_for_start(self):
        return wait_until(self.processes)[0]

    def wait_for_end(self):
        wait_until(lambda: not self.processes())

    def wake(self):
        for process in self.processes():
            with contextlib.suppress(psutil.NoSuchProcess):
                process.send_signal(signal.SIGUSR1)


@contextlib.contextmanager
def sleeping(run):
    """Call `run` with a sleeper's code in a thread. Gives the sleeper, once it runs, and the call's future."""
    sleeper = Sleeper()
    with ThreadPoolExecutor(1) as thread:
        future = thread.submit(run, sleeper.code)
        try:
            wait_until(lambda: sleeper.processes() or future.done())
            assert not future.done(), future.result()
            yield sleeper, future
        finally:
            sleeper.wake()
