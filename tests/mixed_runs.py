"""A seeded mix of runs in three languages, of which a tenth hit a limit."""

import random
from typing import NamedTuple

from stockade import Limits, Request

_ORDINARY = [
    (50, "python", "print(input())"),
    (15, "python", "import json, re\nprint(json.loads(re.sub(' ', '', input())))"),
    (5, "python", "import threading\nthreading.Thread(target=lambda: print(input())).start()"),
    (5, "python", "import subprocess\nsubprocess.run(['cat'])"),
    (5, "python", "open('f', 'w').write(input())\nprint(open('f').read())"),
    (15, "bash", "sleep 60 & cat"),
    (5, "javascript", "process.stdin.pipe(process.stdout)"),
]
_AT_A_LIMIT = [
    ("TIMEOUT", "import time; time.sleep(60)", Limits(wall_time_ms=30)),
    ("TIMEOUT", "for _ in range(10**9): pass", Limits(cpu_time_ms=20)),
    ("MEMORY_LIMIT_EXCEEDED", "b'x' * (64 << 20)", Limits(memory_bytes=16 << 20)),
    ("OUTPUT_LIMIT_EXCEEDED", "for _ in range(10**4): print('x' * 999)", Limits(output_bytes=1024)),
    ("SECURITY_VIOLATION", "import socket; socket.socket()", None),
    ("RUNTIME_ERROR", "open('f', 'wb').write(bytes(17 << 20))", None),
    ("RUNTIME_ERROR", "[open('main.py') for _ in range(300)]", None),
]


class Case(NamedTuple):
    request: Request
    status: str

    def is_met_by(self, result):
        return result.status == self.status and (not result.ok or result.stdout == self.request.stdin)


def mixed_runs(count, seed):
    choose, cases = random.Random(seed), []
    for number in range(count):
        if number % 10 == 9:
            status, code, limits = choose.choice(_AT_A_LIMIT)
            cases.append(Case(Request(code, limits=limits), status))
        else:
            _, language, code = choose.choices(_ORDINARY, [weight for weight, *_ in _ORDINARY])[0]
            cases.append(Case(Request(code, language, stdin=f"{choose.randrange(10**9)}\n"), "SUCCESS"))
    return cases
