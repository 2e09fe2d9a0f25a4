"""An evaluation as one HTML file, with no script and nothing to fetch."""

from collections import Counter
from collections.abc import Sequence
from html import escape

from stockade.grading.scores import Evaluation

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; max-width: 60rem; margin: 2rem auto; padding: 0 1rem; }
:root { color-scheme: light dark; }
svg { width: 100%; max-width: 44rem; font-size: 13px; fill: currentColor; }
rect { fill: #3b82c4; }
table { border-collapse: collapse; width: 100%; }
th, td { text-align: left; padding: .2rem .6rem; border-bottom: 1px solid #8884; vertical-align: top; }
td:last-child { overflow-wrap: anywhere; font-family: monospace; font-size: 13px; }
"""
_ROW_PX, _LABEL_PX, _BAR_PX = 24, 200, 420


def html_report(evaluation: Evaluation, title: str = "Evaluation") -> str:
    tasks = sorted(evaluation.tasks.items(), key=lambda item: item[1].passed / item[1].samples)
    ks = sorted({1, 2, 5, 10, 20, 50, 100, 200, *evaluation.pass_at_k})
    fifths = Counter(min(4, score.passed * 5 // score.samples) for _, score in tasks)
    plots = [
        _plot("pass@k", [(f"pass@{k}", share, f"{share:.1%}") for k, share in evaluation.estimate(ks).items()], 1),
        _counts("Samples by status", evaluation.counts.most_common()),
        _counts("Tasks by share of samples passed", [(f"{20 * n} to {20 * n + 20}%", fifths[n]) for n in range(5)]),
        _counts("Samples by CPU time", [(f"under {2**n:,} ms", c) for n, c in sorted(evaluation.cpu_times.items())]),
    ]
    rows = "".join(
        f"<tr><td>{escape(name)}<td>{score.passed}<td>{score.samples}<td>{escape(score.first_failure or '')}\n"
        for name, score in tasks
    )
    return f"""<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{escape(title)}</title><style>{_STYLE}</style>
<h1>{escape(title)}</h1>
<p>{evaluation.passed:,} of {evaluation.samples:,} samples passed, on {len(tasks):,} tasks.
{f"{evaluation.ungraded:,} could not be graded, and are left out of pass@k." if evaluation.ungraded else ""}</p>
{"".join(plots)}
<h2>Tasks, the hardest first</h2>
<table><tr><th>Task<th>Passed<th>Samples<th>First failure
{rows}</table></html>
"""


def _counts(title: str, counts: Sequence[tuple[str, int]]) -> str:
    return _plot(title, [(label, count, f"{count:,}") for label, count in counts], max([1, *(c for _, c in counts)]))


def _plot(title: str, bars: Sequence[tuple[str, float, str]], full: float) -> str:
    shapes = []
    for row, (label, value, text) in enumerate(bars):
        top, width = row * _ROW_PX, round(_BAR_PX * value / full)
        shapes.append(
            f'<text x="{_LABEL_PX - 8}" y="{top + 15}" text-anchor="end">{escape(label)}</text>'
            f'<rect x="{_LABEL_PX}" y="{top + 2}" width="{width}" height="{_ROW_PX - 6}"/>'
            f'<text x="{_LABEL_PX + width + 6}" y="{top + 15}">{text}</text>'
        )
    box = f"0 0 {_LABEL_PX + _BAR_PX + 80} {len(bars) * _ROW_PX}"
    return f'<h2>{title}</h2><svg role="img" aria-label="{title}" viewBox="{box}">{"".join(shapes)}</svg>\n'
