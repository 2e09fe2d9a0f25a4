"""Messages between the supervisor, templates and jails: one packet each, with descriptors attached."""

from __future__ import annotations

import _socket
import os
import struct

READY = b"ready"
UNSUITABLE = b"no warm start: "
PIPED = "stdout follows"  # among a forked Python's variables: the next packet has the pipe to print to
MAX_BYTES = 128 * 1024
_MOST_FDS = 16


def send(link: _socket.socket, data: bytes, fds: list[int]) -> None:
    rights = [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, struct.pack(f"{len(fds)}i", *fds))]
    link.sendmsg([data], rights, _socket.MSG_NOSIGNAL)


def receive(link: _socket.socket, most_bytes: int = MAX_BYTES) -> tuple[bytes, list[int]]:
    """The next packet and its descriptors. The packet is empty once the other end has closed."""
    data, rights, _, _ = link.recvmsg(most_bytes, _socket.CMSG_SPACE(_MOST_FDS * 4), _socket.MSG_CMSG_CLOEXEC)
    return data, memoryview(rights[0][2]).cast("i").tolist() if rights else []


def report_failure(fd: int, error: BaseException) -> None:
    """Name the step that failed and the kernel's answer."""
    step, trace = "", error.__traceback__
    while trace:
        if trace.tb_frame.f_globals["__name__"].rpartition(".")[2] not in ("linux", "messages", "os"):
            step = trace.tb_frame.f_code.co_name
        trace = trace.tb_next
    os.write(fd, f"{step}: {error}".encode(errors="replace"))


def pack_start(argv: list[str], env: dict[str, str]) -> bytes:
    """The message that starts a program: NUL-separated, so that a driver in any language can read it."""
    return "\0".join([str(len(argv)), *argv, *map("=".join, env.items())]).encode()


def unpack_start(data: bytes) -> tuple[list[str], dict[str, str]]:
    count, *words = data.decode().split("\0")
    return words[: int(count)], dict(word.split("=", 1) for word in words[int(count) :])
