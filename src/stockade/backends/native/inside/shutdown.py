"""Ends a forked interpreter.

CPython's shutdown writes to every inherited page and costs more than most scripts do. It is skipped only when it could
do nothing visible: no thread to wait for, no exit handler, no finalizer and nothing to flush.
"""

from __future__ import annotations

import atexit
import gc
import os
import sys
from _signal import SIGINT  # type: ignore[import-not-found]
from _weakref import CallableProxyType, ProxyType, ReferenceType

from . import linux

# Listing more objects than this could itself take a run over its memory limit.
_MOST_NEW_BLOCKS = 50_000
_PROGRAM_PID = 2


class _Witness:
    """Missing from the collector's list if the script has frozen its own objects."""


class Shutdown:
    def __init__(self) -> None:
        self._preloaded_handlers = atexit._ncallbacks()
        self._streams = sys.stdout, sys.stderr
        self._most_blocks = sys.getallocatedblocks() + _MOST_NEW_BLOCKS
        self._watch_system_exit()

    def get_ready(self, rehearse: bool) -> None:
        gc.freeze()
        self._witness = _Witness()
        if rehearse:
            self._has_work()
            self._has_finalizers()

    def finish(self, failed: int, _: object) -> int:
        """Called when the script has returned or raised. Gives the exit code, if it comes back at all."""
        if failed and sys.last_type is KeyboardInterrupt:
            linux.raise_at_exit(SIGINT)
        else:
            self._try_shortcut(1 if failed else 0)
        return 1 if failed else 0

    def _watch_system_exit(self) -> None:
        """The interpreter handles an uncaught SystemExit by itself. It reads `code` first, from no Python frame."""
        members = gc.get_referents(vars(SystemExit))[0]
        member, frame = members["code"], sys._getframe

        def code(error: SystemExit) -> object:
            value = member.__get__(error)
            if frame().f_back is None and (value is None or (type(value) is int and 0 <= value < 256)):
                self._try_shortcut(value or 0)
            return value

        members["code"] = property(code, member.__set__, member.__delete__)
        linux.type_modified(SystemExit)

    def _try_shortcut(self, code: int) -> None:
        try:
            if self._has_work():
                return
            atexit._run_exitfuncs()
            if self._has_finalizers():
                return
            sys.stdout.flush()
            sys.stderr.flush()
        except Exception:  # the script may have replaced anything that is used above
            return
        linux.announce_exit(code)

    def _has_work(self) -> bool:
        return bool(
            os.getpid() != _PROGRAM_PID
            or atexit._ncallbacks() != self._preloaded_handlers
            or (sys.stdout, sys.stderr) != self._streams
            or len(sys._current_frames()) > 1
            or getattr(sys.modules.get("threading"), "_threading_atexits", None)
            or sys.getallocatedblocks() > self._most_blocks
        )

    def _has_finalizers(self) -> bool:
        objects = gc.get_objects()  # the template's are frozen, so these are the script's
        kinds = set(map(type, objects))
        if _Witness not in kinds or ProxyType in kinds or CallableProxyType in kinds:
            return True
        suspects = {kind for kind in kinds if hasattr(kind, "__del__") or issubclass(kind, ReferenceType)}
        return any(_acts_when_freed(thing) for thing in objects if type(thing) in suspects) if suspects else False


def _acts_when_freed(thing: object) -> bool:
    if type(thing).__module__ == "_io":
        return not thing.closed  # type: ignore[attr-defined]
    if isinstance(thing, ReferenceType) and not hasattr(thing, "__del__"):
        # `_destroy` is how an abstract class keeps its cache tidy.
        return thing.__callback__ is not None and thing.__callback__.__name__ != "_destroy"
    return True
