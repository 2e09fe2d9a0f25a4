"""The backend's life: the Jail seam, crashes, and what it says when something is missing."""

import asyncio
import os
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import stockade
from stockade.backends.docker import container, seccomp
from stockade.backends.docker.backend import DockerBackend
from stockade.backends.docker.daemon import Daemon, connected, examine
from stockade.backends.docker.sweep import sweep
from stockade.backends.protocol import JailSpec, Toolchain
from stockade.settings import load_settings
from tests.docker.daemon import docker, stalled_daemon
from tests.docker.test_container import PATIENT, running
from tests.waiting import wait_until

SPEC = JailSpec(
    toolchain=Toolchain(), memory_bytes=64 << 20, cpu_cores=1, pids=8, open_files=32, disk_bytes=1 << 20, channel=True
)


def test_streams_are_live_the_channel_goes_both_ways_and_a_frozen_jail_rests():
    async def play():
        async with connected() as client:
            backend = DockerBackend(await examine(client, load_settings()), {}, 0)
        try:
            jail, loop, output = await backend.jail(SPEC), asyncio.get_running_loop(), asyncio.Queue()
            script = "echo ready; read a; echo $a; head -c 1000000 <&3 >&3; exit 5"
            jail.start(["/bin/bash", "-c", script], {}, lambda stream, data: output.put_nowait(data))
            assert await output.get() == b"ready\n"
            jail.freeze(True)
            await jail.collect(["*"], 1, 1)
            await asyncio.sleep(0.2)
            jail.stdin.write(b"in\n")
            await asyncio.sleep(0.3)
            assert output.empty()
            jail.freeze(False)
            assert await output.get() == b"in\n"
            with socket.socket(fileno=os.dup(jail.channel)) as channel:
                channel.setblocking(False)
                sent, echo = os.urandom(1_000_000), b""
                sending = asyncio.create_task(loop.sock_sendall(channel, sent))
                while data := await loop.sock_recv(channel, 1 << 16):
                    echo += data
                await sending
            assert (echo == sent, (await jail.ended).exit_code) == (True, 5)
        finally:
            await backend.close()

    asyncio.run(asyncio.wait_for(play(), 200))


def test_a_killed_supervisors_containers_stop_and_are_swept():
    async def swept():
        async with connected() as client:
            await sweep(client)
        return not left & set(docker("ps", "--all", "--quiet").stdout.split())

    before = running()
    with stockade.Sandbox() as box, ThreadPoolExecutor() as threads:
        assert box.run("pass", limits=PATIENT).ok
        wait_until(lambda: not running() - before)
        run = threads.submit(box.run, "import time\ntime.sleep(50)", limits=PATIENT)
        left = wait_until(lambda: running() - before)
        os.kill(box._supervisor.pid, 9)
        assert run.result().status == "INTERNAL_ERROR"
    wait_until(lambda: not running() & left)
    wait_until(lambda: asyncio.run(swept()))


def test_a_container_that_is_killed_from_outside_is_our_failure(box):
    before = running()
    with box.stream("import time\nprint(flush=True)\ntime.sleep(50)", limits=PATIENT) as stream:
        events = iter(stream)
        next(events)
        docker("kill", *running() - before, check=False)
        list(events)
    assert stream.result().status == "INTERNAL_ERROR"


@pytest.mark.parametrize(("then", "status"), [("pass", "SUCCESS"), ("time.sleep(50)", "TIMEOUT")])
def test_a_pause_of_the_daemon_is_not_charged_to_the_program(box, then, status):
    code = f"import time\nprint(flush=True)\ninput()\n{then}"
    with box.stream(code, limits=stockade.Limits(wall_time_ms=3000)) as stream:
        events = iter(stream)
        next(events)
        with stalled_daemon():
            stream.write("\n")
            time.sleep(4)
        list(events)
    assert stream.result().status == status


def test_a_daemon_that_stays_silent_is_our_failure(box):
    with box.stream("print(flush=True)\ninput()") as stream:
        events = iter(stream)
        next(events)
        with stalled_daemon():
            list(events)
    assert stream.result().status == "INTERNAL_ERROR"
    assert "the Docker daemon has stopped answering" in stream.result().reason


def test_a_pruned_layer_is_made_again(box):
    assert box.run("true", "bash", limits=PATIENT).ok
    wait_until(lambda: not docker("ps", "--all", "--quiet").stdout)
    docker("image", "prune", "--all", "--force", "--filter=label=stockade.jail")
    assert not docker("images", "--quiet", "stockade-layer").stdout
    assert box.run("true", "bash", limits=PATIENT).ok


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"image": "absent:1"}, "no image absent:1"),
        ({"runtime": "kata"}, "no runtime 'kata'"),
        ({"runtime": "runsc-without-seccomp"}, "--oci-seccomp"),
        ({"apparmor_profile": "absent"}, "(?i)apparmor"),
        ({"backend": "native"}, "needs STOCKADE_BACKEND=docker"),
        ({"rootfs_dir": "/"}, "ROOTFS_DIR is for the native backend"),
    ],
)
def test_what_is_missing_is_named_and_nothing_runs(settings, cause):
    with stockade.Sandbox(**settings) as box, pytest.raises(stockade.StockadeError, match=cause):
        box.run("pass")


@pytest.mark.parametrize("runtime", ["runc", "runsc"])
def test_nothing_runs_where_the_apparmor_profile_is_ignored(runtime, monkeypatch):
    async def start():
        async with connected() as client:
            daemon = await examine(client, load_settings(runtime=runtime))
        backend = DockerBackend(daemon._replace(apparmor_profile="stockade-jail"), {}, 0)
        try:
            await backend.jail(SPEC)
        finally:
            await backend.close()

    whole = container.configuration
    monkeypatch.setattr(container, "configuration", lambda s, d, i: whole(s, d._replace(apparmor_profile=None), i))
    with pytest.raises(stockade.HostError, match="not loaded and enforcing: stockade-jail"):
        asyncio.run(start())


def test_a_failed_pull_is_named_and_counted():
    """The daemon has a network namespace of its own, in which nothing listens."""

    async def failures():
        async with stockade.AsyncSandbox(image=f"127.0.0.1:5000/absent@sha256:{'0' * 64}") as box:
            with pytest.raises(stockade.HostError, match="cannot pull"):
                await box.run("pass")
            return (await box.tally()).image_pull_failures

    assert asyncio.run(failures()) >= 1


def test_a_missing_daemon_is_named(monkeypatch, tmp_path):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/absent")
    with stockade.Sandbox() as box, pytest.raises(stockade.HostError, match=r"absent.*Start Docker"):
        box.run("pass")


def test_a_missing_tool_is_refused():
    refused = pytest.raises(stockade.InvalidRequest, match="/opt/absent is not a program")
    with stockade.Sandbox(toolchains={"bash": "/opt/absent"}) as box, refused:
        box.run("true", "bash")


@pytest.mark.parametrize("machine", seccomp.ARCHITECTURES)
@pytest.mark.parametrize("runtime", ["kata", "kata-fc", "io.containerd.kata.v2"])
def test_kata_is_sent_the_same_container_as_runc(runtime, machine):
    runc = Daemon(machine, 2, 1 << 30, "runc", False, "stockade", "name", "id")
    ours, theirs = (container.configuration(SPEC, daemon, "id") for daemon in (runc, runc._replace(runtime=runtime)))
    assert theirs == ours | {"HostConfig": ours["HostConfig"] | {"Runtime": runtime}}
    assert "apparmor=stockade" in theirs["HostConfig"]["SecurityOpt"]
    assert f"SCMP_ARCH_{machine.upper()}" in theirs["HostConfig"]["SecurityOpt"][1]


def test_the_guards_numbers_are_libseccomps():
    import pyseccomp

    for name, numbers in seccomp._NUMBERS.items():
        arches = (pyseccomp.Arch.X86_64, pyseccomp.Arch.AARCH64)
        assert numbers == tuple(pyseccomp.resolve_syscall(arch, name) for arch in arches)


@pytest.mark.parametrize("platform", ["darwin", "win32"])
def test_the_library_needs_nothing_of_linux_on_another_system(platform):
    """As near to it as this host gets: its platform name, and none of the calls that only Linux has."""
    script = f"""
import asyncio, concurrent.futures.thread, os, signal, socket, sys, tarfile, tempfile, aiodocker
asyncio.get_event_loop_policy()
sys.platform = {platform!r}
del os.environ["STOCKADE_BACKEND"], os.O_PATH, os.sched_getaffinity, os.pidfd_open, os.memfd_create
del socket.MSG_NOSIGNAL, socket.SOCK_SEQPACKET, socket.SOCK_NONBLOCK, socket.send_fds
sys.modules.update(dict.fromkeys(["pyseccomp", "uvloop", "resource"]))
if sys.platform == "win32":
    sys.modules["fcntl"] = None
    del os.geteuid, os.register_at_fork, os.fchmod, signal.SIGKILL
import stockade
async def main():
    async with stockade.AsyncSandbox() as box:
        print((await box.run("import os; os.kill(os.getpid(), 7)", limits={PATIENT})).signal)
        async with box.session(limits={PATIENT}) as session:
            print((await session.execute("44")).value)
asyncio.run(main())
result = stockade.run("print(45)", limits={PATIENT})
print(result.backend, result.stdout)
"""
    before = running()
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert printed.split() == ["SIGBUS", "44", "docker", "45"]
    assert not running() - before
