import contextlib
import os
import sys
import time
from collections.abc import Callable

action, argument = [*sys.argv[1:], ""][:2]


def count(most: int, attempt: Callable[[int], object]) -> None:
    done = 0
    with contextlib.suppress(OSError):
        while done < most:
            attempt(done)
            done += 1
    print(done)


if action == "spin":
    end = time.monotonic() + 20
    while time.monotonic() < end:
        pass
elif action == "sleep":
    time.sleep(20)
elif action == "memory":
    held = [b"x" * 2**20 for _ in range(512)]
    print("survived")
elif action == "flood":
    for _ in range(1024):
        os.write(1, b"x" * 65536)
elif action == "fill":
    with open(argument, "wb", buffering=0) as file:
        count(64, lambda _: [file.write(b"x" * 2**16) for _ in range(16)])  # WASI writes no more at once
elif action == "create":
    count(20_000, lambda n: os.close(os.open(f"f{n}", os.O_CREAT | os.O_WRONLY)))
elif action == "open":
    count(2000, lambda _: os.open(__file__, os.O_RDONLY))
elif action == "spawn":
    count(100, lambda _: os.posix_spawn("/bin/sleep", ["sleep", "20"], {}))
elif action in ("read", "write"):
    try:
        with open(argument, action[0]) as text:
            print(text.read() if action == "read" else text.write("x") and "written", end="")
    except OSError:
        print("refused")
elif action == "connect":
    import socket

    socket.socket().connect(("127.0.0.1", int(argument)))
elif action == "shell":
    os.system(argument)
