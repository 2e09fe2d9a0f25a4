"""Reads a problem from a folder of cases, or from a Kattis problem package."""

import codecs
import os
import re
from pathlib import Path
from typing import Any

import msgspec

from stockade.grading.compare import with_flags
from stockade.grading.problem import Case, Checker, Problem, Protocol, Rules
from stockade.model.errors import InvalidRequest
from stockade.model.request import Content

_SOURCES = (".py", ".cpp", ".cc", ".cxx", ".c", ".java", ".rs", ".go", ".js", ".sh", ".r")
_HEADERS = (".h", ".hpp")
_JUNK = (".", "__MACOSX", "__pycache__")
_FLAG_KEYS = ("output_validator_flags", "output_validator_args")


def load_problem(folder: str | os.PathLike[str]) -> Problem:
    top = Path(folder)
    try:
        entries = _entries(top)
        is_package = "problem.yaml" in entries or ("data" in entries and "secret" in _entries(entries["data"]))
        return _package(top, entries) if is_package else _plain(top, entries)
    except OSError as error:
        raise InvalidRequest(f"cannot read {error.filename}: {error.strerror}") from None


def natural_order(name: str) -> list[tuple[int, str]]:
    """So that 2 comes before 10."""
    return [(int(part), "") if part.isdecimal() else (-1, part) for part in re.split(r"(\d+)", name.lower())]


def _plain(top: Path, entries: dict[str, Path]) -> Problem:
    programs = {}
    for role in ("checker", "interactor"):
        found = [path for name, path in entries.items() if name in (role, *(role + ending for ending in _SOURCES))]
        if len(found) > 1:
            raise InvalidRequest(f"{top} has more than one {role}: {', '.join(path.name for path in found)}")
        programs[role] = _program(found[0], "testlib") if found else None
    rules = _rules(_table(entries.get("problem.toml")), entries.get("problem.toml"))
    cases = _cases(top, top, (), needs_answers=not any(programs.values()))
    return _problem(top, cases, rules, **programs)


def _package(top: Path, entries: dict[str, Path]) -> Problem:
    source = entries.get("problem.yaml")
    described = _table(source)
    limits = described.get("limits") or {}
    if not isinstance(limits, dict):
        raise InvalidRequest(f"{source}: limits must be a table")
    kinds = _words(described.get("validation")) + _words(described.get("type"))
    if unsupported := {"multi-pass", "submit-answer"}.intersection(kinds):
        raise InvalidRequest(f"{source}: {unsupported.pop()} problems are not supported")
    fields = {
        "time_limit": limits.get("time_limit") or _time_limit_file(entries),
        "memory_limit": limits.get("memory"),
        "output_limit": limits.get("output"),
        "ignore_case": True,
    }
    own = {name: value for name, value in described.items() if name in Rules.__struct_fields__}
    rules = _rules(fields | own, source)
    validator = _validator(top, entries, required="custom" in kinds or "interactive" in kinds)
    data = entries.get("data", top)
    groups = [group for name, group in _entries(data).items() if name in ("sample", "secret")]
    flags, inherited = _words(described.get("validator_flags")), _group_flags(_entries(data), ())
    interactive = "interactive" in kinds
    cases = [
        msgspec.structs.replace(case, flags=flags + case.flags)
        for group in groups or [data]
        for case in _cases(data, group, inherited, needs_answers=not interactive)
    ]
    for case in cases if not validator else ():
        with_flags(rules, case.flags)
    return _problem(top, cases, rules, **{"interactor" if interactive else "checker": validator})


def _problem(top: Path, cases: list[Case], rules: Rules, **programs: Any) -> Problem:
    if not cases:
        raise InvalidRequest(f"{top} has no cases: files such as 1.in, each with its 1.ans or 1.out")
    return Problem(cases=cases, **programs, **msgspec.structs.asdict(rules))


def _cases(top: Path, folder: Path, flags: tuple[str, ...], needs_answers: bool) -> list[Case]:
    entries, cases = _entries(folder), []
    flags = _group_flags(entries, flags)
    for name, path in entries.items():
        stem, ending = os.path.splitext(name)
        if path.is_dir():
            cases += [] if path.is_symlink() else _cases(top, path, flags, needs_answers)
        elif ending == ".in":
            answer = entries.get(f"{stem}.ans") or entries.get(f"{stem}.out")
            if not answer and needs_answers:
                raise InvalidRequest(f"{path} has no answer: neither {path.stem}.ans nor {path.stem}.out is there")
            label = path.relative_to(top).with_suffix("").as_posix()
            own_flags = _flags_in(entries.get(f"{stem}.yaml"), flags)
            cases.append(Case(_data(path), _data(answer) if answer else b"", label, own_flags))
        elif ending == ".ans" and f"{stem}.in" not in entries:
            raise InvalidRequest(f"{path} has no input: {path.stem}.in is not there")
    return cases


def _group_flags(entries: dict[str, Path], inherited: tuple[str, ...]) -> tuple[str, ...]:
    return _flags_in(entries.get("test_group.yaml") or entries.get("testdata.yaml"), inherited)


def _flags_in(path: Path | None, inherited: tuple[str, ...]) -> tuple[str, ...]:
    table = _table(path)
    return next((_words(table[key]) for key in _FLAG_KEYS if key in table), inherited)


def _validator(top: Path, entries: dict[str, Path], required: bool) -> Checker | None:
    """The older format names its kind of validation, and the newer one goes by the folder."""
    folder = entries.get("output_validator") or (entries.get("output_validators") if required else None)
    if not folder:
        if required:
            raise InvalidRequest(f"{top} asks for a custom validator, but has no output_validators folder")
        return None
    inside = list(_entries(folder).values())
    if len(inside) > 1 and all(path.is_dir() for path in inside):
        raise InvalidRequest(f"{folder} has {len(inside)} validators, and only one is supported")
    return _program(inside[0] if len(inside) == 1 else folder, "kattis")


def _program(path: Path, protocol: Protocol) -> Checker:
    if path.is_dir():
        paths = [each for each in _entries(path).values() if each.is_file()]
    else:
        paths = [path, *(each for each in _entries(path.parent).values() if each.suffix.lower() in _HEADERS)]
    sources = [each for each in paths if each.suffix.lower() in _SOURCES]
    mains = [each for each in sources if re.search(rb"\bmain\s*\(|__main__", each.read_bytes())]
    main = next(iter([each for each in sources if each.stem.lower() in ("main", "__main__")] or mains or sources), None)
    if not main:
        raise InvalidRequest(f"{path} has no source file that ends in {', '.join(_SOURCES)}")
    files: dict[str, Content] = {each.name: each.read_bytes() for each in paths if each != main}
    return Checker(main.read_bytes(), main.suffix[1:].lower(), protocol, main.name, files)


def _time_limit_file(entries: dict[str, Path]) -> str | None:
    for name, before in ((".timelimit", rb"\A"), ("domjudge-problem.ini", rb"(?m)^timelimit\s*=")):
        if name in entries and (found := re.search(before + rb"""\s*['"]?([^\s'"]+)""", _data(entries[name]))):
            return found[1].decode(errors="replace")
    return None


def _entries(folder: Path) -> dict[str, Path]:
    """By name in lower case, in natural order."""
    paths = sorted(folder.iterdir(), key=lambda path: natural_order(path.name))
    entries: dict[str, Path] = {}
    for path in paths:
        is_wanted = path.name == ".timelimit" or not path.name.startswith(_JUNK)
        if is_wanted and entries.setdefault(path.name.lower(), path) != path:
            raise InvalidRequest(f"{path} and {entries[path.name.lower()]} differ only in letter case")
    return entries


def _data(path: Path) -> bytes:
    """As a Unix editor would have saved it, unless it is binary."""
    data = path.read_bytes()
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise InvalidRequest(f"{path} is saved as UTF-16. Save it as UTF-8")
    if b"\0" in data:
        return data
    return data.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n").replace(b"\r", b"\n")


def _table(path: Path | None) -> dict[str, Any]:
    if not path:
        return {}
    try:
        table = (msgspec.toml if path.suffix.lower() == ".toml" else msgspec.yaml).decode(_data(path)) or {}
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InvalidRequest(f"{path}: {error}") from None
    if not isinstance(table, dict):
        raise InvalidRequest(f"{path} must hold keys and their values")
    return {str(key).lower(): value for key, value in table.items()}


def _rules(fields: dict[str, Any], source: Path | None) -> Rules:
    try:
        return msgspec.convert(fields, Rules, strict=False)
    except msgspec.ValidationError as error:
        raise InvalidRequest(f"{source or 'the problem'}: {error}") from None


def _words(value: object) -> tuple[str, ...]:
    return tuple(map(str, value)) if isinstance(value, list) else tuple(str(value or "").split())
