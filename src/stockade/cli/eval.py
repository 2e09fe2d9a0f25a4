"""Grade a model's samples on HumanEval, HumanEval-X, MBPP or APPS problems, and print pass@k."""

import argparse
import contextlib
import sys
from collections.abc import Callable, Iterator

from stockade.cli import FAILED
from stockade.cli.grading_options import add_grading_flags, allowance_from, write_text
from stockade.cli.setup import open_runner
from stockade.grading.evaluation import evaluate
from stockade.grading.report import html_report
from stockade.grading.scores import Evaluation

_USUAL_KS = [1, 10, 100]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("samples", metavar="SAMPLES", help="JSON Lines of task_id, and completion or solution")
    parser.add_argument("--problems", required=True, metavar="FILE", help="JSON Lines, gzipped or not")
    parser.add_argument("--out", metavar="RESULTS", help="gets a line for each sample; if it is there, resume")
    parser.add_argument("--restart", action="store_true", help="overwrite RESULTS")
    parser.add_argument("--report", metavar="FILE", help="write an HTML report with plots")
    parser.add_argument("-k", "--k", type=whole_numbers, metavar="K,...", help="default: 1,10,100")
    parser.add_argument("--workers", type=int, metavar="COUNT", help="samples under way at once")
    parser.add_argument(
        "--same-process", action="store_true", help="run Python tests in the solution's process, where it can cheat"
    )
    add_grading_flags(parser)


def whole_numbers(text: str) -> list[int]:
    return [int(word) for word in text.split(",")]


def main(options: argparse.Namespace) -> int:
    with open_runner(options.url) as runner, _progress_bar() as progress:
        evaluation = evaluate(
            runner,
            options.samples,
            options.problems,
            options.out,
            k=options.k or _USUAL_KS,
            restart=options.restart,
            same_process=options.same_process,
            workers=options.workers,
            progress=progress,
            **allowance_from(options),
        )
    _show(evaluation, options.k or [])
    if options.report:
        write_text(options.report, html_report(evaluation, f"Evaluation of {options.samples}"))
    return FAILED if evaluation.ungraded else 0


@contextlib.contextmanager
def _progress_bar() -> Iterator[Callable[[int, int], None] | None]:
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    with Progress(*columns, console=Console(stderr=True), refresh_per_second=4) as bar:
        task = bar.add_task("Grading", total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def _show(evaluation: Evaluation, asked_ks: list[int]) -> None:
    print(f"{evaluation.passed}/{evaluation.samples} samples passed, on {len(evaluation.tasks)} tasks")
    for k, share in evaluation.pass_at_k.items():
        print(f"pass@{k}: {share:.4f}")
    for status, count in evaluation.counts.most_common():
        print(f"{count:>8}  {status}")
    notes = [f"pass@{k} needs {k} samples of every task" for k in asked_ks if k not in evaluation.pass_at_k]
    if evaluation.resumed:
        notes.append(f"{evaluation.resumed} results were kept from an earlier attempt")
    if evaluation.unattempted:
        notes.append(f"{evaluation.unattempted} problems have no sample, and are left out of pass@k")
    if evaluation.ungraded:
        notes.append(f"{evaluation.ungraded} samples could not be graded, and are left out. Resume to try them again")
        notes.append(f"the first of them: {evaluation.first_fault!r}")
    for note in notes:
        print(f"stockade: {note}", file=sys.stderr)
