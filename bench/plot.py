"""Bars as SVG: a row of panels for each measure, and a column for each program."""

from collections.abc import Container, Mapping
from html import escape

from bench.table import cell

_LABEL, _PANEL, _BAR, _LINE, _HEAD = 96, 176, 124, 18, 48
_OURS, _OTHERS = "#1f6fb5", "#a9b1ba"

# By measure, then program, then way.
Values = Mapping[str, Mapping[str, Mapping[str, float]]]


def bars(values: Values, ours: Container[str]) -> str:
    """Each panel has a scale of its own, from zero."""
    shapes, top = [], 0
    for measure, panels in values.items():
        names = list(dict.fromkeys(name for panel in panels.values() for name in panel))
        shapes.append(_text(8, top + 20, measure, 'font-weight="bold" font-size="14"'))
        tops = {name: top + _HEAD + row * _LINE for row, name in enumerate(names)}
        shapes += [_text(_LABEL - 8, y + 11, name, 'text-anchor="end"') for name, y in tops.items()]
        for column, (title, panel) in enumerate(panels.items()):
            left = _LABEL + column * _PANEL
            shapes.append(_text(left, top + _HEAD - 8, title, 'font-weight="bold"'))
            for name, value in panel.items():
                width, fill = max(1, round(_BAR * value / max(panel.values()))), _OURS if name in ours else _OTHERS
                shapes.append(f'<rect x="{left}" y="{tops[name]}" width="{width}" height="{_LINE - 4}" fill="{fill}"/>')
                shapes.append(_text(left + width + 4, tops[name] + 11, cell(value)))
        top += _HEAD + len(names) * _LINE + 10
    size = f'width="{_LABEL + _PANEL * max(map(len, values.values()))}" height="{top}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12" fill="#222">'
    return "\n".join([head, f'<rect {size} fill="#fff"/>', *shapes, "</svg>\n"])


def _text(x: int, y: int, text: str, style: str = "") -> str:
    return f'<text x="{x}" y="{y}" {style}>{escape(text)}</text>'
