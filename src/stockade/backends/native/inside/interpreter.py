"""Runs a script in the forked interpreter, as `python3 main.py` would.

CPython's own `PyRun_SimpleFile` runs it, with no frame of ours beneath, so tracebacks, encodings and `__main__` need no
imitation.
"""

from __future__ import annotations

import _functools  # type: ignore[import-not-found]
import _io
import _operator
import _signal  # type: ignore[import-not-found]
import gc
import os
import sys
from itertools import starmap

from . import linux, messages
from .preloaded import Preloaded
from .shutdown import Shutdown

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import ModuleType

_REHEARSAL = b'''
from typing import List
def total(values: List[int], start=0.5):
    """Text."""
    for value in values:
        if not value % 2 == 0 and value in {1: "a"}:
            start += len(f"{value}") * [v for v in values][0]
    return start
assert total([1, 2]) > 0
print(sum(range(10)), "text", file=sink, flush=True)
'''


class _Script(SystemExit):
    """Raised out of the template's last frame. The interpreter then asks for its `code`, and that runs the script."""


class Interpreter:
    def __init__(
        self, preload: list[str], heavy: list[str], leave: Callable[[int], object] = linux.announce_exit
    ) -> None:
        """`leave` ends the process with an exit code, where nothing is left for the interpreter's shutdown to do."""
        self.own_bytes, self._leave = _private_bytes(), leave
        self._to_run: list[tuple[int, bytes, int, None]] = []
        names = list(sys.modules)
        del sys.path[0]
        first_of_ours = names.index(__name__.partition(".")[0])
        at_start = set(names[:first_of_ours]) - {"linecache"}  # which `-c` loads from 3.13 on
        self._preloaded = Preloaded(preload, heavy, at_start)
        if heavy:
            self.own_bytes = _private_bytes()
        sys.meta_path.insert(0, self._preloaded)
        sys.path.insert(0, "/workspace")
        for folder in [folder for folder in sys.path_importer_cache if folder.startswith("/proc/")]:
            del sys.path_importer_cache[folder]
        main = vars(sys.modules["__main__"])
        for name in [name for name in main if not name.startswith("__")]:
            del main[name]
        self._shutdown = Shutdown(self._preloaded, thorough=not heavy, leave=leave)
        # Inits are clones of the template and must have no handlers, so ours go back on in each jail.
        ours = [number for number in _signal.valid_signals() if callable(_signal.getsignal(number))]
        self._handlers = {number: _signal.signal(number, _signal.SIG_DFL) for number in ours}
        gc.collect()
        for _ in range(12):
            self._rehearse()  # fills the interpreter's caches once, and not in every jail

    def get_ready(self, rehearse: bool) -> None:
        for number, handler in self._handlers.items():
            _signal.signal(number, handler)
        # The standard library's generator reseeds itself after a fork. This one does not.
        if numpy_random := self._preloaded.peek("numpy.random"):
            numpy_random.seed()
        if rehearse:
            self._rehearse()
        self._shutdown.get_ready(rehearse)
        # Our frames hold the first `__main__` to the end, and the script's globals would never be freed.
        _replace_main()
        # Lazy iterators chain the steps in C. A tracer that the script leaves on must not see our last step.
        run = starmap(linux.PyRun_SimpleFileExFlags, self._to_run)
        hide = map(linux.PyThreadState_EnterTracing, [linux.MAIN_THREAD_STATE])
        show = map(linux.PyThreadState_LeaveTracing, [linux.MAIN_THREAD_STATE])
        exit_code = map(_operator.itemgetter(0), zip(map(self._shutdown.finish, run, hide), show))  # noqa: B905
        _Script.code = property(_functools.partial(next, exit_code))  # type: ignore[assignment]

    def _rehearse(self) -> None:
        """Pay now, while the jail waits, for the pages that any script will touch."""
        main = _replace_main()
        vars(sys.modules["__main__"])["sink"] = _io.TextIOWrapper(_io.BytesIO())
        argv, _ = messages.unpack_start(messages.pack_start(["main.py"], {}))
        if linux.PyRun_SimpleFileExFlags(linux.fmemopen(_REHEARSAL), _path_of(argv).encode(), 1, None):
            raise RuntimeError("the interpreter cannot run a script")
        sys.modules["__main__"] = main
        self._preloaded.hide_again()

    def open_script(self, argv: list[str], control_fd: int) -> BaseException:
        """Returns the exception whose raising runs the script. With `-m`, a module's `main` runs instead."""
        if argv[0] == "-m":
            module = self._preloaded.peek(argv[1]) or __import__(argv[1], fromlist=["main"])
            sys.argv[:] = argv[1:]
            os.close(control_fd)
            return SystemExit(module.main(self._leave))
        path = _path_of(argv)
        sys.argv[:] = argv
        sys.orig_argv = [sys.executable, *argv]
        sys.path[0] = path.rpartition("/")[0]
        self._to_run.append((linux.fopen(path.encode()), path.encode(), 1, None))
        os.close(control_fd)
        if sys.version_info < (3, 12):
            # The two C calls beneath the script would count towards its recursion limit.
            linux.Py_LeaveRecursiveCall()
            linux.Py_LeaveRecursiveCall()
        return _Script()


def _path_of(argv: list[str]) -> str:
    return os.path.join("/workspace", argv[0])


def _replace_main() -> ModuleType:
    """Put a copy in its place, and return it."""
    main = sys.modules["__main__"]
    sys.modules["__main__"] = copy = type(sys)("__main__")
    vars(copy).update(vars(main))
    return main


def _private_bytes() -> int:
    """What a fresh interpreter takes before its script starts. A fork gets that from the template for nothing."""
    with open("/proc/self/statm", "rb") as file:
        _, resident, shared = file.read().split()[:3]
    return (int(resident) - int(shared)) * os.sysconf("SC_PAGE_SIZE")
