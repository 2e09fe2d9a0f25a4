"""Run a program in a jail, with its stdin, output and exit code passed through."""

import argparse
import signal
import sys
from typing import get_args

import msgspec

from stockade.cli import FAILED
from stockade.cli.setup import command_settings
from stockade.cli.units import add_limit_flags, limits_from
from stockade.languages.catalog import Catalog
from stockade.library.sandbox import Sandbox
from stockade.model.documents import ResultDocument
from stockade.model.errors import InvalidRequest
from stockade.model.limits import Preset
from stockade.model.result import Result, Status
from stockade.settings import Settings

# Where the jail stopped the program, the code that a shell would show for the nearest thing.
_EXIT_CODES = {
    Status.TIMEOUT: 124,
    Status.INTERNAL_ERROR: FAILED,
    Status.MEMORY_LIMIT_EXCEEDED: 137,
    Status.OUTPUT_LIMIT_EXCEEDED: 153,
    Status.SECURITY_VIOLATION: 159,
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "stockade run [options] FILE [-- ARG ...]"
    parser.add_argument("file", metavar="FILE", help="the program, or - to read it from stdin")
    parser.add_argument("-l", "--language", help="by default from the file's extension, and python for -")
    parser.add_argument("--preset", choices=get_args(Preset))
    parser.add_argument("-e", "--env", action="append", default=[], type=_variable, metavar="NAME=VALUE")
    parser.add_argument("--json", action="store_true", help="print the whole result as JSON")
    parser.add_argument("--base64", action="store_true", help="with --json, give the output as base64")
    parser.set_defaults(args=[])
    add_limit_flags(parser)


def main(options: argparse.Namespace) -> int:
    settings = command_settings(waiting_jails=0)
    code = _read(options.file)
    with Sandbox(settings) as box:
        result = box.run(
            code,
            options.language or _language_of(options.file, settings),
            stdin=sys.stdin.buffer if options.file != "-" and sys.stdin else None,
            args=options.args,
            env=dict(options.env),
            preset=options.preset,
            limits=limits_from(options),
        )
        if options.json:
            document = ResultDocument.of(result, "base64" if options.base64 else "text")
            sys.stdout.buffer.write(msgspec.json.encode(document) + b"\n")
        else:
            _show(result)
    return _exit_code(result)


def _variable(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=VALUE")
    return name, value


def _read(path: str) -> bytes:
    try:
        with open(0 if path == "-" else path, "rb") as file:
            return file.read()
    except OSError as error:
        raise InvalidRequest(f"cannot read {path}: {error.strerror}") from None


def _language_of(path: str, settings: Settings) -> str:
    if path == "-":
        return "python"
    if manifest := Catalog(settings.languages_dir).for_file(path):
        return manifest.name
    raise InvalidRequest(f"the extension of {path} names no language. Give one with --language")


def _show(result: Result) -> None:
    sys.stdout.buffer.write(result.stdout_bytes)
    sys.stdout.flush()
    sys.stderr.buffer.write(result.stderr_bytes)
    for stream, truncated in (("stdout", result.stdout_truncated), ("stderr", result.stderr_truncated)):
        if truncated:
            print(f"stockade: {stream} was cut short. Keep more with --output", file=sys.stderr)
    if result.status in _EXIT_CODES or result.signal:
        print(f"stockade: {result.status}: {result.reason}", file=sys.stderr)


def _exit_code(result: Result) -> int:
    if result.status in _EXIT_CODES:
        return _EXIT_CODES[result.status]
    if result.signal:
        return 128 + int(getattr(signal, result.signal, None) or result.signal.removeprefix("SIG"))
    return result.exit_code or 0
