"""Run a program in a jail, with its stdin, output and exit code passed through."""

import argparse
import contextlib
import sys
from collections.abc import Iterable
from typing import Any, get_args

import msgspec

from stockade.cli import FAILED
from stockade.cli.setup import add_url_flag, open_runner
from stockade.cli.units import add_limit_flags, limits_from
from stockade.model.documents import ResultDocument
from stockade.model.errors import Unsupported
from stockade.model.events import Output
from stockade.model.limits import Preset
from stockade.model.request import Policy
from stockade.model.result import SIGNALS, Result, Status
from stockade.settings import load_settings

# Where the jail stopped the program, the code that a shell would show for the nearest thing.
_EXIT_CODES = {
    Status.COMPILE_ERROR: 126,
    Status.TIMEOUT: 124,
    Status.INTERNAL_ERROR: FAILED,
    Status.MEMORY_LIMIT_EXCEEDED: 137,
    Status.OUTPUT_LIMIT_EXCEEDED: 153,
    Status.SECURITY_VIOLATION: 159,
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "stockade run [options] FILE|DIR|- [-- ARG ...]"
    parser.add_argument("file", metavar="FILE", help="the program, a folder that holds it, or - to read it from stdin")
    parser.add_argument("-l", "--language", help="by default from the file's extension, and python for -")
    parser.add_argument("--entry", metavar="FILE", help="the file of the folder to run (default: main.*)")
    parser.add_argument("--collect", action="append", metavar="GLOB", help="files to bring out, such as 'out/**'")
    parser.add_argument("--into", default="stockade-out", metavar="DIR", help="where they go (default: %(default)s)")
    parser.add_argument("--policy", choices=get_args(Policy))
    parser.add_argument("--preset", choices=get_args(Preset))
    parser.add_argument("-e", "--env", action="append", default=[], type=_variable, metavar="NAME=VALUE")
    parser.add_argument("-u", "--unbuffered", action="store_true", help="as at a terminal, let no output wait")
    parser.add_argument("--json", action="store_true", help="print the whole result as JSON")
    parser.add_argument("--base64", action="store_true", help="with --json, give the output as base64")
    parser.set_defaults(args=[])
    add_url_flag(parser)
    add_limit_flags(parser)


def main(options: argparse.Namespace) -> int:
    # One run is over sooner than a template could be warmed for it.
    with open_runner(options.url, warm=False, waiting_jails=0) as box:
        from stockade.cli.program import read_program, write_files  # while the supervisor starts

        settings = getattr(box, "settings", None) or load_settings()
        request: dict[str, Any] = read_program(options.file, options.language, options.entry, settings) | {
            "collect": options.collect,
            "policy": options.policy,
            "stdin": sys.stdin.buffer if options.file != "-" and sys.stdin else b"",
            "args": options.args,
            "env": dict(options.env),
            "preset": options.preset,
            "limits": limits_from(options),
        }
        unbuffered = options.unbuffered or sys.stdout.isatty()
        result = None
        # A server takes larger requests, and sends the output only once, when it does not stream.
        if not options.json and (unbuffered or not options.url):
            with contextlib.suppress(Unsupported), box.stream(**request, unbuffered=unbuffered) as stream:
                _pass_on(stream)
                result = stream.result()
        if not result:
            result = box.run(**request)
            if not options.json:
                _pass_on([Output("stdout", result.stdout_bytes), Output("stderr", result.stderr_bytes)])
        if options.json:
            document = ResultDocument.of(result, "base64" if options.base64 else "text")
            sys.stdout.buffer.write(msgspec.json.encode(document) + b"\n")
        else:
            _show(result)
            for path in write_files(result.files, options.into):
                print(f"stockade: wrote {str(path)!r}", file=sys.stderr)
    return _exit_code(result)


def _variable(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=VALUE")
    return name, value


def _pass_on(outputs: Iterable[Output]) -> None:
    for output in outputs:
        target = getattr(sys, output.stream).buffer
        target.write(output.data)
        target.flush()


def _show(result: Result) -> None:
    if result.compile and result.status is Status.COMPILE_ERROR:
        sys.stderr.write(result.compile.stdout + result.compile.stderr)
    for stream, truncated in (("stdout", result.stdout_truncated), ("stderr", result.stderr_truncated)):
        if truncated:
            print(f"stockade: {stream} was cut short. Keep more with --output", file=sys.stderr)
    if result.files_truncated:
        print("stockade: some files were left behind: too many, too large or unreadable", file=sys.stderr)
    if result.status in _EXIT_CODES or result.signal:
        print(f"stockade: {result.status}: {result.reason}", file=sys.stderr)


def _exit_code(result: Result) -> int:
    if result.status in _EXIT_CODES:
        return _EXIT_CODES[result.status]
    if result.signal:
        name = result.signal.removeprefix("SIG")
        return 128 + (SIGNALS.index(name) + 1 if name in SIGNALS else int(name))
    return result.exit_code or 0
