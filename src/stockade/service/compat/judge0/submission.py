"""Checks a submission as Judge0 does, and makes a job's order of it."""

import base64
import contextlib
import re
import shlex
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import msgspec

from stockade.jobs.webhooks import Webhooks
from stockade.model.errors import InvalidRequest
from stockade.model.limits import KIB, Limits
from stockade.model.request import Content, Request
from stockade.service.compat.allowance import Allowance
from stockade.service.compat.judge0.archive import unpack
from stockade.service.compat.judge0.languages import MULTI_FILE, TAKE_COMPILER_OPTIONS, Language
from stockade.store.job_records import Order

FORM = "judge0"
COMPILE_OUTPUT = ".judge0/compile_output"
COMPILE_FAILED = ".judge0/compile_failed"
_MULTI_FILE_ENTRY = ".judge0/start.sh"
_MULTI_FILE_DRIVER = f"""\
for name in compile compile.sh; do
    [ -f $name ] || continue
    bash $name </dev/null >{COMPILE_OUTPUT} 2>&1 || {{ : >{COMPILE_FAILED}; exit 1; }}
    break
done
[ -f run ] && exec bash run "$@"
exec bash run.sh "$@"
"""
_MOST_CHARACTERS = 512


class Bounds(NamedTuple):
    """Judge0's own, in its units; then the limit of ours that it becomes, and how many of our units make one of its."""

    default: float
    least: float
    most: float
    ours: str | None = None
    unit: int = 1


_BOUNDS = {
    "cpu_time_limit": Bounds(5.0, 0, 15.0, "cpu_time_ms", 1000),
    "cpu_extra_time": Bounds(1.0, 0, 5.0),
    "wall_time_limit": Bounds(10.0, 1, 20.0, "wall_time_ms", 1000),
    "memory_limit": Bounds(128_000, 2048, 512_000, "memory_bytes", KIB),
    "stack_limit": Bounds(64_000, 0, 128_000),
    "max_processes_and_or_threads": Bounds(60, 1, 120, "pids"),
    "max_file_size": Bounds(1024, 0, 4096, "output_bytes", KIB),
    "number_of_runs": Bounds(1, 1, 20),
}
LIMITS = list(_BOUNDS)
SWITCHES = [
    "redirect_stderr_to_stdout",
    "enable_network",
    "enable_per_process_and_thread_time_limit",
    "enable_per_process_and_thread_memory_limit",
]
ENCODED = ["source_code", "stdin", "expected_output"]
PLAIN = ["additional_files", "callback_url", "compiler_options", "command_line_arguments"]


class Invalid(Exception):
    """What is wrong, by field."""

    def __init__(self, faults: dict[str, list[str]]) -> None:
        self.faults = faults


def bounds_under(allowance: Allowance) -> dict[str, Bounds]:
    """The most is this server's ceiling, as if it were a Judge0 that had been configured so."""
    fitted = dict(_BOUNDS)
    for name, bounds in _BOUNDS.items():
        if bounds.ours:
            most = type(bounds.default)(allowance.most(bounds.ours) / bounds.unit)
            fitted[name] = bounds._replace(default=min(bounds.default, most), least=min(bounds.least, most), most=most)
    return fitted


class Reader:
    """Reads the submissions of one request."""

    def __init__(self, languages: dict[int, Language], allowance: Allowance, webhooks: Webhooks, encoded: bool) -> None:
        self._languages = languages
        self._allowance = allowance
        self._bounds = bounds_under(allowance)
        self._webhooks = webhooks
        self._encoded = encoded

    def order(self, given: Mapping[str, Any]) -> Order:
        """The order's note keeps the fields that a reply repeats. Raises `Invalid` with every fault that is found."""
        faults: dict[str, list[str]] = {}

        @contextlib.contextmanager
        def field(name: str) -> Iterator[None]:
            try:
                yield
            except ValueError as error:
                faults.setdefault(name, []).append(str(error))

        note: dict[str, Any] = {}
        for name in ["language_id", *ENCODED, *PLAIN, *LIMITS, *SWITCHES]:
            note[name] = None
            with field(name):
                note[name] = self._value(name, given.get(name))
        language, multi_file = self._languages.get(note["language_id"]), note["language_id"] == MULTI_FILE
        with field("source_code"):
            if multi_file == bool((note["source_code"] or b"").strip()):
                raise ValueError("must be blank" if multi_file else "can't be blank")
        with field("additional_files"):
            files = _files(note["additional_files"], multi_file)
        with field("command_line_arguments"):
            args = _words(note["command_line_arguments"])
        with field("compiler_options"):
            compile_args = _compiler_options(note["compiler_options"], language)
        with field("callback_url"):
            if note["callback_url"]:
                self._webhooks.check(note["callback_url"])
        if faults or not language:
            raise Invalid(faults)
        code, entry = note.pop("source_code"), _MULTI_FILE_ENTRY if multi_file else language.source_file
        files.pop(entry or "", None)
        request = Request(
            _MULTI_FILE_DRIVER if multi_file else code,
            language.ours,
            note.pop("stdin"),
            files,
            entry=entry if files else None,  # under our own name, a lone file starts warm
            args=args,
            compile_args=compile_args or None,
            collect=[COMPILE_OUTPUT, COMPILE_FAILED] if multi_file else None,
            preset="benchmark",
            limits=self._limits(note),
        )
        note["language"] = {"id": note["language_id"], "name": language.name}
        return Order(request, webhook_url=note["callback_url"] or None, form=FORM, note=note)

    def _value(self, name: str, value: Any) -> Any:
        if name == "language_id":
            return self._language_id(value)
        if name in self._bounds:
            return _limit(value, self._bounds[name])
        if name in SWITCHES:
            on = str(value).lower() not in ("none", "", "false", "f", "0", "off")
            if on and name == "enable_network":
                raise ValueError("enabling network is not allowed")
            return on
        if value is None:
            return None
        if type(value) not in (str, int, float):
            raise ValueError("must be a string")
        if name in PLAIN:
            return str(value)
        return _from_base64(str(value)) if self._encoded else str(value).encode()

    def _language_id(self, value: Any) -> int:
        if value in (None, ""):
            raise ValueError("can't be blank")
        if (number := _number(value)) not in self._languages:
            raise ValueError(f"language with id {value!s:.20} doesn't exist")
        return int(number)

    def _limits(self, note: dict[str, Any]) -> Limits:
        values = {bounds.ours: note[name] * bounds.unit for name, bounds in self._bounds.items() if bounds.ours}
        values["cpu_time_ms"] = values["cpu_time_ms"] or values["wall_time_ms"]  # to isolate, 0 is no limit
        values["output_bytes"] = values["output_bytes"] or self._bounds["max_file_size"].most * KIB
        return self._allowance.capped(**values)


def _number(value: Any) -> float:
    try:
        return msgspec.convert(value.strip() if isinstance(value, str) else value, float, strict=False)
    except msgspec.ValidationError:
        raise ValueError("is not a number") from None


def _limit(value: Any, bounds: Bounds) -> float:
    number = bounds.default if value in (None, "") else _number(value)
    if not number >= bounds.least:
        raise ValueError(f"must be greater than or equal to {bounds.least}")
    if number > bounds.most:
        raise ValueError(f"must be less than or equal to {bounds.most}")
    return type(bounds.default)(number)


def _from_base64(text: str) -> bytes:
    """As forgiving as Ruby: stray characters are skipped, and padding is optional."""
    digits = re.sub(r"[^A-Za-z0-9+/]+", "", text.partition("=")[0])
    return base64.b64decode((digits[:-1] if len(digits) % 4 == 1 else digits) + "==")


def _files(archive: str | None, multi_file: bool) -> dict[str, Content]:
    files = unpack(_from_base64(archive)) if archive else {}
    if multi_file and not {"run", "run.sh"} & files.keys():
        raise ValueError("must hold a script named run" if archive else "can't be blank")
    return files


def _words(text: str | None) -> list[str]:
    if len(text or "") > _MOST_CHARACTERS:
        raise ValueError(f"is too long (maximum is {_MOST_CHARACTERS} characters)")
    return shlex.split(re.sub(r"[$&;<>|`\0]", "", text or ""))


def _compiler_options(text: str | None, language: Language | None) -> list[str]:
    words = _words(text)
    if words and language and language.name.partition(" ")[0] not in TAKE_COMPILER_OPTIONS:
        allowed = " and ".join(TAKE_COMPILER_OPTIONS) if language.compile_cmd else "compiled languages"
        raise InvalidRequest(f"setting compiler options is only allowed for {allowed}")
    return words
