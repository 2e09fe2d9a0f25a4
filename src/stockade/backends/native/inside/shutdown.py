"""Ends a forked interpreter.

CPython's shutdown writes to every inherited page and costs more than most scripts do. It is skipped only when it could
do nothing visible: no thread to wait for, no exit handler, no finalizer and nothing to flush.
"""

from __future__ import annotations

import atexit
import builtins
import gc
import sys
from _signal import SIGINT  # type: ignore[import-not-found]
from _weakref import CallableProxyType, ProxyType, ReferenceType
from posix import getpid

from . import linux

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from .preloaded import Preloaded

globals()["__builtins__"] = dict(vars(builtins))  # the script may replace any of them

# Listing more objects than this could itself take a run over its memory limit.
_MOST_NEW_BLOCKS = 50_000

_at_exit, _unfreeze = atexit.register, gc.unfreeze


class _Witness:
    """Missing from the collector's list if the script has frozen its own objects."""


class Shutdown:
    def __init__(self, preloaded: Preloaded, thorough: bool, leave: Callable[[int], object]) -> None:
        """Unless `thorough`, the template's objects are left alone: with heavy packages they are far too many."""
        self._leave = leave
        self._let_go = preloaded.let_go
        self._thorough = thorough
        self._preloaded_thread_handlers = _thread_handlers(preloaded.peek("threading"))
        self._preloaded_handlers = atexit._ncallbacks()
        # Weakly, because a stream writes what finalizers have printed only when it is freed.
        self._streams = ReferenceType(sys.stdout), ReferenceType(sys.stderr)
        self._most_blocks = sys.getallocatedblocks() + _MOST_NEW_BLOCKS
        self._watch_system_exit()

    def get_ready(self, rehearse: bool) -> None:
        gc.freeze()
        self._pid = getpid()
        self._witness = _Witness()
        if rehearse:
            self._has_work()
            self._has_finalizers()

    def finish(self, failed: int, _: object) -> int:
        """Called when the script has returned or raised. Gives the exit code, if it comes back at all."""
        if failed and sys.last_type is KeyboardInterrupt:
            linux.raise_at_exit(SIGINT)
            self._end(None)
        else:
            self._end(1 if failed else 0)
        return 1 if failed else 0

    def _watch_system_exit(self) -> None:
        """The interpreter handles an uncaught SystemExit by itself. It reads `code` first, from no Python frame."""
        members = gc.get_referents(vars(SystemExit))[0]
        member, frame = members["code"], sys._getframe

        def code(error: SystemExit) -> object:
            value = member.__get__(error)
            try:
                is_exiting = frame().f_back is None
            except Exception:  # the script's audit hook has refused
                is_exiting = False
            if is_exiting:
                linux.PyThreadState_EnterTracing(linux.MAIN_THREAD_STATE)
                self._end(0 if value is None else value)
                linux.PyThreadState_LeaveTracing(linux.MAIN_THREAD_STATE)
            return value

        members["code"] = property(code, member.__set__, member.__delete__)
        linux.type_modified(SystemExit)

    def _end(self, code: object) -> None:
        try:
            if type(code) is int and 0 <= code < 256:
                self._try_shortcut(code)
        except Exception:  # the script may have replaced anything that the shortcut uses
            pass
        # The last collection must see the template's objects too: they may be all that holds one of the script's.
        if self._thorough:
            _at_exit(_unfreeze)
            _at_exit(self._let_go)

    def _try_shortcut(self, code: int) -> None:
        if self._has_work():
            return
        atexit._run_exitfuncs()
        if not self._has_finalizers():
            sys.stdout.flush()
            sys.stderr.flush()
            self._leave(code)

    def _has_work(self) -> bool:
        return bool(
            getpid() != self._pid
            or atexit._ncallbacks() != self._preloaded_handlers
            or sys.stdout is not self._streams[0]()
            or sys.stderr is not self._streams[1]()
            or (self._thorough and "_ctypes" in sys.modules)  # the C library has exit handlers of its own
            or len(sys._current_frames()) > 1
            or _thread_handlers(sys.modules.get("threading")) > self._preloaded_thread_handlers
            or sys.getallocatedblocks() > self._most_blocks
        )

    def _has_finalizers(self) -> bool:
        objects = gc.get_objects()  # the template's are frozen, so these are the script's
        kinds = set(map(type, objects))
        if _Witness not in kinds or ProxyType in kinds or CallableProxyType in kinds:
            return True
        suspects = {kind for kind in kinds if _has_del(kind) or issubclass(kind, ReferenceType)}
        return any(_acts_when_freed(thing) for thing in objects if type(thing) in suspects) if suspects else False


def _has_del(kind: type) -> bool:
    """`hasattr` would call a metaclass's `__getattr__`."""
    return any("__del__" in vars(base) for base in kind.__mro__)


def _thread_handlers(threading: object) -> int:
    return len(getattr(threading, "_threading_atexits", ()))


def _acts_when_freed(thing: object) -> bool:
    if type(thing).__module__ == "_io":
        return not thing.closed  # type: ignore[attr-defined]
    if isinstance(thing, ReferenceType) and not _has_del(type(thing)):
        # `_destroy` is how an abstract class keeps its cache tidy.
        return thing.__callback__ is not None and thing.__callback__.__name__ != "_destroy"
    return True
