"""A seeded mix of runs, of which a tenth hit a limit."""

import random
from typing import NamedTuple

from msgspec.structs import replace

from stockade import Limits, Request


class Case(NamedTuple):
    """One that succeeds must repeat its input. One that does not must have the `sign` in its reason or its stderr."""

    request: Request
    status: str = "SUCCESS"
    sign: str = ""

    def is_met_by(self, result):
        shown = result.stdout == self.request.stdin if result.ok else self.sign in f"{result.reason} {result.stderr}"
        return result.status == self.status and shown


# Each with its weight.
ORDINARY = [
    (50, Case(Request("print(input())"))),
    (15, Case(Request("import json, re\nprint(json.loads(re.sub(' ', '', input())))"))),
    (5, Case(Request("import threading\nthreading.Thread(target=lambda: print(input())).start()"))),
    (3, Case(Request("import subprocess\nsubprocess.run(['cat'])"))),
    (5, Case(Request("open('f', 'w').write(input())\nprint(open('f').read())"))),
    (15, Case(Request("sleep 60 & cat", "bash"))),
    (2, Case(Request("process.stdin.pipe(process.stdout)", "javascript"))),
]
AT_A_LIMIT = [
    (10, Case(Request(code, limits=limits), status, sign))
    for status, sign, code, limits in [
        ("TIMEOUT", "wall time", "import time; time.sleep(60)", Limits(wall_time_ms=30)),
        ("TIMEOUT", "CPU time", "for _ in range(10**9): pass", Limits(cpu_time_ms=10)),
        ("MEMORY_LIMIT_EXCEEDED", "memory", "b'x' * (64 << 20)", Limits(memory_bytes=16 << 20)),
        ("OUTPUT_LIMIT_EXCEEDED", "wrote", "for _ in range(10**4): print('x' * 999)", Limits(output_bytes=1024)),
        ("SECURITY_VIOLATION", "socket", "import socket; socket.socket()", None),
        ("RUNTIME_ERROR", "No space left", "open('f', 'wb').write(bytes(2 << 20))", Limits(disk_bytes=1 << 20)),
        ("RUNTIME_ERROR", "Too many open files", "[open('main.py') for _ in range(300)]", None),
    ]
]


def mixed_runs(count, seed, ordinary=ORDINARY, at_a_limit=AT_A_LIMIT):
    choose, cases = random.Random(seed), []
    for number in range(count):
        weights, kinds = zip(*(at_a_limit if number % 10 == 9 else ordinary), strict=True)
        [case] = choose.choices(kinds, weights)
        cases.append(case._replace(request=replace(case.request, stdin=f"{choose.randrange(10**9)}\n")))
    return cases
