"""Runs a session's calls in one namespace, as a notebook would. docs/languages.md has the channel's format."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import ast
import linecache
import os
import sys
import traceback

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_COROUTINE = 0x80  # inspect.CO_COROUTINE
_LAZY_ANNOTATIONS = 0x1000000  # __future__.annotations.compiler_flag
_MOST_FIGURES = 33


class Driver:
    def __init__(self) -> None:
        self.channel = os.dup(3)  # a copy is not inherited
        os.close(3)
        self.pid = os.getpid()
        self.running = False
        self.flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        self.loop: Any = None
        self.saver: Any = next((finder for finder in sys.meta_path if hasattr(finder, "next_path")), None)
        self.own_module, main = sys.modules["__main__"], type(sys)("__main__")
        sys.modules["__main__"] = main
        self.namespace = vars(main)
        sys.argv[:], sys.path[0] = [""], "/workspace"
        sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]

    def serve(self) -> None:
        _signal.signal(_signal.SIGINT, self.interrupt)
        with open(self.channel, "rb") as calls, open(self.channel, "wb", closefd=False) as answers:
            answers.write(b"0 0 - 0\n")
            answers.flush()
            while header := calls.readline():
                serial, code_bytes, most_bytes = map(int, header.split())
                shown = self.saver.shown if self.saver else 0
                exit_code, text = self.call(calls.read(code_bytes), f"<call {serial}>")
                if os.getpid() != self.pid:  # a fork has run off the end of the call
                    os._exit(exit_code)
                numbers = range(shown + 1, self.saver.shown + 1) if self.saver else range(0)
                figures = b"".join(b"figure-%d.png\n" % number for number in numbers[:_MOST_FIGURES])
                value = (text or "")[:most_bytes].encode(errors="backslashreplace")[:most_bytes]
                length = b"-" if text is None else b"%d" % len(value)
                answers.write(b"%d %d %b %d\n%b%b" % (serial, exit_code, length, len(figures), value, figures))
                answers.flush()

    def call(self, source: bytes, name: str) -> tuple[int, str | None]:
        exit_code, text = 0, None
        try:
            _signal.signal(_signal.SIGINT, self.interrupt)
            try:
                self.running = True
                text = self.show(self.evaluate(source.decode("utf-8-sig"), name))
            finally:
                self.running = False
        except SystemExit as error:
            exit_code = error.code & 255 if isinstance(error.code, int) else int(error.code is not None)
            if exit_code and not isinstance(error.code, int):
                attempt(lambda message: print(message, file=sys.stderr), error.code)
        except BaseException as error:
            exit_code = 130 if isinstance(error, KeyboardInterrupt) else 1
            attempt(report, error)
        for stream in (sys.stdout, sys.stderr):
            attempt(getattr(stream, "flush", None))
        return exit_code, text

    def evaluate(self, source: str, name: str) -> Any:
        linecache.cache[name] = (len(source), None, source.splitlines(True), name)
        flags = self.flags
        tree = compile(source, name, "exec", flags | ast.PyCF_ONLY_AST, True)
        last = tree.body.pop() if tree.body and isinstance(tree.body[-1], ast.Expr) else None
        parts = [compile(tree, name, "exec", flags, True)] if tree.body else []
        if last:
            parts.append(compile(ast.Expression(last.value), name, "eval", flags, True))
        value = None
        for part in parts:
            self.flags |= part.co_flags & _LAZY_ANNOTATIONS
            value = eval(part, self.namespace)
            if part.co_flags & _COROUTINE:
                value = self.wait_for(value)
        return value

    def wait_for(self, coroutine: Any) -> Any:
        import asyncio

        self.loop = self.loop or asyncio.new_event_loop()
        task = self.loop.create_task(coroutine)
        try:
            return self.loop.run_until_complete(task)
        finally:
            task.cancel()

    def show(self, value: Any) -> str | None:
        if self.saver and "matplotlib.pyplot" in sys.modules:
            self.saver.show()
        if value is None:
            return None
        self.namespace["_"] = value
        if self.saver and hasattr(type(value), "_repr_png_") and isinstance(png := value._repr_png_(), bytes):
            with open(self.saver.next_path(), "wb") as file:
                file.write(png)
        return repr(value)

    def interrupt(self, *_: Any) -> None:
        if self.running:
            raise KeyboardInterrupt


def report(error: BaseException) -> None:
    """The traceback, without our frames."""
    account = traceback.TracebackException.from_exception(error)
    account.stack[:] = [frame for frame in account.stack if frame.filename != report.__code__.co_filename]
    sys.stderr.write("".join(account.format()))


def attempt(action: Any, *arguments: Any) -> None:
    """The program may have closed or replaced its streams, and that should not cost it the session."""
    try:
        action(*arguments)
    except Exception:
        return


if __name__ == "__main__":
    Driver().serve()
