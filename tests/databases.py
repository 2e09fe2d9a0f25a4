"""A real PostgreSQL and a real Redis, on Unix sockets in folders of their own."""

import contextlib
import glob
import itertools
import os
import shutil
import signal
import subprocess
import tempfile

import psycopg
import redis

from tests.needs import need
from tests.waiting import wait_until


class Daemon:
    stop_signal = signal.SIGKILL

    def __init__(self, folder):
        self.folder = folder
        self.process = None

    def stop(self):
        """Abruptly, as a crash would."""
        self.process.send_signal(self.stop_signal)
        self.process.wait()

    @contextlib.contextmanager
    def stopped(self):
        self.stop()
        try:
            yield
        finally:
            self.start()

    def _launch(self, argv, **options):
        self.process = subprocess.Popen(argv, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options)
        wait_until(self._answers)

    def _answers(self):
        assert self.process.poll() is None, f"{self.process.args[0]} exited"
        with contextlib.suppress(psycopg.OperationalError, redis.RedisError):
            self.ping()
            return True
        return False


class Postgres(Daemon):
    stop_signal = signal.SIGQUIT

    def __init__(self, folder):
        super().__init__(folder)
        self._bin = max(need(glob.glob("/usr/lib/postgresql/*/bin"), "PostgreSQL"))
        self._numbers = itertools.count()
        self._as_owner = {"cwd": folder}
        if os.getuid() == 0:
            shutil.chown(folder, "postgres")
            self._as_owner["user"] = "postgres"
        initdb = [f"{self._bin}/initdb", "-D", "data", "-A", "trust", "-U", "postgres", "--no-sync", "-E", "UTF8"]
        subprocess.run([*initdb, "--locale=C"], check=True, stdout=subprocess.DEVNULL, **self._as_owner)

    def start(self):
        options = ["-k", self.folder, "-h", "", "-c", "fsync=off", "-c", "timezone=Asia/Kolkata"]
        self._launch([f"{self._bin}/postgres", "-D", "data", *options], **self._as_owner)

    def ping(self):
        psycopg.connect(self._url("postgres")).close()

    def new_database(self):
        name = f"test{next(self._numbers)}"
        with psycopg.connect(self._url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self._url(name)

    def _url(self, database):
        return f"postgres://postgres@/{database}?host={self.folder}&sslmode=disable"


class Redis(Daemon):
    """It keeps nothing on disk, so a restart forgets everything."""

    def __init__(self, folder):
        super().__init__(folder)
        self.url = f"unix://{folder}/redis"

    def start(self):
        program = need(shutil.which("redis-server"), "redis-server")
        self._launch([program, "--port", "0", "--unixsocket", f"{self.folder}/redis", "--save", ""], cwd=self.folder)

    def client(self):
        return redis.Redis.from_url(self.url)

    def ping(self):
        with self.client() as client:
            client.ping()


@contextlib.contextmanager
def running(kind):
    with tempfile.TemporaryDirectory(prefix="stockade-test-") as folder:
        daemon = kind(folder)
        daemon.start()
        try:
            yield daemon
        finally:
            daemon.stop()
