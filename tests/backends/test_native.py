"""The Jail seam, used as the engine uses it."""

import asyncio
import os
import socket

import psutil
import pytest
from msgspec.structs import replace

from stockade.backends.native import seccomp, template
from stockade.backends.native.backend import NativeBackend
from stockade.backends.protocol import JailSpec, Toolchain
from stockade.cli.setup import command_settings
from tests import footprint
from tests.waiting import wait_until


def _spec(**fields):
    limits = {"memory_bytes": 64 << 20, "cpu_cores": 1, "pids": 8, "open_files": 32, "disk_bytes": 1 << 20}
    return JailSpec(toolchain=Toolchain(), **limits, **fields)


@pytest.fixture
def scenario(tmp_path):
    def run(play):
        async def main():
            backend = NativeBackend(command_settings(), str(tmp_path))
            try:
                await asyncio.wait_for(play(backend), 120)
            finally:
                await asyncio.wait_for(backend.close(), 60)

        asyncio.run(main())

    return run


def _start(jail, script):
    output = asyncio.Queue()
    jail.start(["/bin/bash", "-c", script], {}, lambda stream, data: output.put_nowait(data))
    return output


def test_streams_are_live_and_the_channel_goes_both_ways(scenario):
    async def play(backend):
        jail, loop = await backend.jail(_spec(channel=True)), asyncio.get_running_loop()
        output = _start(jail, "read a; echo $a; read b <&3; echo $a$b >&3; exit 5")
        jail.stdin.write(b"in\n")
        assert await output.get() == b"in\n"
        with socket.socket(fileno=os.dup(jail.channel)) as channel:
            channel.setblocking(False)
            channel.send(b"side\n")
            assert await loop.sock_recv(channel, 99) == b"inside\n"
        assert (await jail.ended).exit_code == 5
        jail.close()

    scenario(play)


def test_a_notice_that_the_keepers_death_withdraws_is_our_failure_and_no_violation(scenario, monkeypatch):
    receive = seccomp.receive

    async def play(backend):
        before = set(psutil.Process().children())
        jail = await backend.jail(_spec())
        (keeper,) = set(footprint.keepers(psutil.Process())) - before

        def receive_too_late(listener):
            keeper.kill()
            wait_until(lambda: template.is_readable(jail._program))
            return receive(listener)

        monkeypatch.setattr(seccomp, "receive", receive_too_late)
        _start(jail, "unshare --mount true")
        ending = await jail.ended
        assert (ending.failure, ending.security_events) == ("the jail's keeper was killed", [])
        jail.close()

    scenario(play)


def test_a_jail_inherits_neither_the_cpu_time_nor_the_process_limit_of_the_one_before(scenario):
    async def ending_of(backend, pids, script):
        jail = await backend.jail(replace(_spec(once=True), pids=pids))
        _start(jail, script)
        ending = await jail.ended
        jail.close()
        while jail._init >= 0:
            await asyncio.sleep(0.01)
        return ending

    async def play(backend):
        busy = await ending_of(backend, 1, "for ((i = 0; i < 150000; i++)); do :; done")
        idle = await ending_of(backend, 8, "true | true")
        assert (busy.exit_code, idle.exit_code) == (0, 0)
        assert idle.usage.cpu_user_ns + idle.usage.cpu_system_ns < busy.usage.cpu_user_ns + busy.usage.cpu_system_ns
        assert all(len(list(tree.glob("counter-*"))) <= 1 for tree in footprint.cgroups_of(os.getpid()))

    scenario(play)


@pytest.mark.parametrize("end", ["thaw", "kill", "close"])
def test_a_frozen_jail_does_nothing_until_it_is_thawed_and_can_be_ended(scenario, end):
    async def play(backend):
        jail = await backend.jail(_spec(freezable=True))
        output = _start(jail, "echo ready; read a; echo $a")
        await output.get()
        jail.freeze(True)
        await asyncio.sleep(0.05)
        jail.stdin.write(b"late\n")
        await asyncio.sleep(0.2)
        assert output.empty()
        {"thaw": lambda: jail.freeze(False), "kill": jail.kill, "close": jail.close}[end]()
        ending = await jail.ended
        assert (ending.exit_code, ending.signal) == ((0, None) if end == "thaw" else (None, 9))
        jail.close()

    scenario(play)


def test_a_command_that_cannot_start_is_our_failure(scenario):
    async def play(backend):
        jail = await backend.jail(_spec())
        jail.start(["/absent"], {}, lambda stream, data: None)
        assert "No such file" in (await jail.ended).failure
        jail.close()

    scenario(play)


def test_a_worn_template_is_replaced_while_its_last_jail_runs_on(scenario, monkeypatch):
    monkeypatch.setattr(template, "_MOST_JAILS", 5)

    async def play(backend):
        oldest = await backend.jail(_spec())
        _start(oldest, "read")
        used = {oldest.template}
        while len(used) < 3:
            jail = await backend.jail(_spec())
            _start(jail, "exit 4")
            assert (await jail.ended).exit_code == 4
            used.add(jail.template)
            jail.close()
        assert oldest.template.retired
        oldest.stdin.write(b"\n")
        assert (await oldest.ended).exit_code == 0
        oldest.close()
        await oldest.template.gone

    scenario(play)
