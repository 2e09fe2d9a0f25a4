"""Judge a solution on a problem's cases, or make a table of scores for a folder of submissions."""

import argparse
import csv
import io
import sys
from pathlib import Path
from typing import Any, get_args

import msgspec

from stockade.cli import FAILED
from stockade.cli.grading_options import add_grading_flags, allowance_from, printable, write_text
from stockade.cli.program import read_program
from stockade.cli.setup import open_runner
from stockade.grading.graders import Grader
from stockade.grading.grades import UNGRADED, Grade, Judgement
from stockade.grading.problem import Compare, Problem
from stockade.grading.problem_folder import load_problem, natural_order
from stockade.languages.catalog import Catalog
from stockade.model.errors import InvalidRequest
from stockade.model.limits import MIB
from stockade.settings import Settings, load_settings

_COLUMNS = ("submission", "verdict", "score", "passed", "total", "cpu_time_ms", "peak_memory_bytes", "reason")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("solution", metavar="SOLUTION", help="a file, or a folder of submissions")
    parser.add_argument("problem", metavar="PROBLEM_DIR", help=".in and .ans or .out files, or a Kattis package")
    parser.add_argument("-l", "--language", help="by default from the file's extension")
    parser.add_argument("--entry", metavar="FILE", help="SOLUTION is one program's folder, and this is its main file")
    parser.add_argument("--stop-on-failure", action="store_true", help="skip the cases after the first that fails")
    parser.add_argument("--compare", choices=get_args(Compare), help="default: tokens")
    parser.add_argument("--tolerance", type=float, help="absolute or relative, for numbers")
    parser.add_argument("--csv", "--out", metavar="FILE", help="write the table of scores here")
    parser.add_argument("--json", action="store_true", help="print each judgement as a line of JSON")
    add_grading_flags(parser)


def main(options: argparse.Namespace) -> int:
    problem, settings = load_problem(options.problem), load_settings()
    rules: dict[str, Any] = {"stop_on_failure": options.stop_on_failure, **allowance_from(options)}
    rules |= {name: value for name in ("compare", "tolerance") if (value := getattr(options, name)) is not None}
    is_many = Path(options.solution).is_dir() and not options.entry
    with open_runner(options.url) as runner:
        if is_many:
            judgements = _judge_all(runner, Path(options.solution), problem, rules, options.language, settings)
        else:
            program = read_program(options.solution, options.language, options.entry, settings)
            judgements = {Path(options.solution).name: runner.judge(cases=problem, **program, **rules)}
    if options.json:
        for name, judgement in judgements.items():
            fields = {"submission": printable(name), **msgspec.structs.asdict(judgement)}
            print(msgspec.json.encode(fields).decode())
    elif not is_many:
        _show(*judgements.values())
    elif not options.csv:
        print(_table(judgements, problem), end="")
    if options.csv:
        write_text(options.csv, _table(judgements, problem))
    if any(judgement.verdict in UNGRADED for judgement in judgements.values()):
        return FAILED
    return 0 if is_many or all(judgement.ok for judgement in judgements.values()) else 1


def _judge_all(
    runner: Grader, top: Path, problem: Problem, rules: dict[str, Any], language: str | None, settings: Settings
) -> dict[str, Judgement]:
    judgements = {}
    for path in _submissions(top, Catalog(settings.languages_dir), language):
        name = path.relative_to(top).as_posix()
        program = None
        try:
            program = read_program(str(path), language, None, settings)
            judgements[name] = runner.judge(cases=problem, **program, **rules)
        except InvalidRequest as error:  # one entrant's mess must not cost the others their scores
            if program and not _is_at_fault(runner, program):
                raise
            judgements[name] = Judgement(
                verdict=Grade.COMPILE_ERROR, reason=str(error), passed=0, total=len(problem.cases), score=0, cases=[]
            )
    if not judgements:
        raise InvalidRequest(f"{top} has no submissions")
    return judgements


def _is_at_fault(runner: Grader, program: dict[str, Any]) -> bool:
    """Whether it is refused whatever the problem. If even an empty program in its language is, that raises."""
    runner.judge("", [("", "")], program["language"])
    try:
        runner.judge(cases=[("", "")], **program)
    except InvalidRequest:
        return True
    return False


def _submissions(folder: Path, catalog: Catalog, language: str | None) -> list[Path]:
    """A link is left out, since it could lead to the answers."""
    found = []
    for path in sorted(folder.iterdir(), key=lambda path: natural_order(path.name)):
        if path.name.startswith((".", "__")):
            continue
        if path.is_symlink() or not (path.is_dir() or language or catalog.for_file(path.name)):
            print(f"stockade: left out {path.name!r}: it is a link, or in no known language", file=sys.stderr)
        elif path.is_dir() and path.name in ("accepted", "wrong_answer", "time_limit_exceeded", "run_time_error"):
            found += _submissions(path, catalog, language)  # as a Kattis package sorts its own
        else:
            found.append(path)
    return found


def _show(judgement: Judgement) -> None:
    if judgement.compile and judgement.verdict is Grade.COMPILE_ERROR:
        print(printable(judgement.compile.stdout + judgement.compile.stderr), file=sys.stderr)
    width = max(len(case.name) for case in judgement.cases)
    for case in judgement.cases:
        if case.verdict is not Grade.SKIPPED:
            used = f"{case.cpu_time_ms:>5} ms {case.peak_memory_bytes / MIB:>6.1f} MB"
            last_words = case.stderr.strip().rpartition("\n")[2] if case.verdict is Grade.RUNTIME_ERROR else ""
            line = f"{case.name:<{width}}  {case.verdict:<13} {used}  {case.reason or ''} {last_words}"
            print(printable(line.rstrip()))
    print(printable(f"{judgement.verdict} {judgement.passed}/{judgement.total} {judgement.reason or ''}".rstrip()))


def _table(judgements: dict[str, Judgement], problem: Problem) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow([*_COLUMNS, *(_cell(case.name or "") for case in problem.cases)])
    for name, each in judgements.items():
        cpu_ms = max((case.cpu_time_ms for case in each.cases), default=0)
        most_bytes = max((case.peak_memory_bytes for case in each.cases), default=0)
        score = "" if each.verdict in UNGRADED else round(each.score, 4)
        verdicts = [case.verdict for case in each.cases] or [Grade.SKIPPED] * each.total
        row = [_cell(name), each.verdict, score, each.passed, each.total, cpu_ms, most_bytes, _cell(each.reason or "")]
        writer.writerow([*row, *verdicts])
    return text.getvalue()


def _cell(text: str) -> str:
    """A spreadsheet would take text that starts like this for a formula."""
    return printable("'" + text if text.lstrip().startswith(("=", "+", "-", "@")) else text)
