"""The floor for a new process for each run: a bare fork that waits for its program, with no sandbox at all.

It speaks as sandlock_worker does. Its arguments are the modules to load first.
"""

import gc
import io
import json
import os
import sys


def serve_one() -> int:
    if not (line := sys.stdin.readline()):
        return 1
    code, given = json.loads(line)
    sys.stdin, sys.stdout = io.StringIO(given), io.StringIO()
    exec(code, {})
    print(json.dumps(sys.stdout.getvalue()), file=sys.__stdout__, flush=True)
    return 0


if __name__ == "__main__":
    for name in sys.argv[1:]:
        __import__(name)
    gc.freeze()
    while not os.waitpid(os.fork() or os._exit(serve_one()), 0)[1]:
        pass
