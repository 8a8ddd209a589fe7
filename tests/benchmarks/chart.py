"""Draws the speed over PyTorch as an SVG bar chart, with one scale for all workloads."""

from xml.sax.saxutils import escape

from tests.benchmarks.results import Results
from tests.benchmarks.wide import standing

_WIDTH = 760
_MARGIN = 16
_BARS_LEFT = 290
_BARS_WIDTH = 400
_ROW = 20
_FASTER, _SLOWER, _INK = "#1a7f37", "#b35900", "#52606d"


def _text(x: float, y: float, content: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}"{style}>{escape(content)}</text>'


def _panels(results: Results) -> dict[str, dict[str, float]]:
    """Each one's heading, and its ratios by title."""
    panels = {}
    wide = standing.Standing.of(results)
    if wide.speedups:
        panels[f"The wide set: geometric mean {wide.mean:.2f} x"] = wide.speedups
    latency = {
        results.workloads[name]["title"]: ratio
        for name, cells in results.results.items()
        if (ratio := standing.speedup(cells))
    }
    if latency:
        panels["The latency models"] = latency
    return panels


def draw(results: Results) -> str:
    title = f"Speed over the better of compiled and plain PyTorch in a CUDA graph, {results.gpu}"
    shapes = [_text(_MARGIN, _MARGIN + 12, title)]
    panels = _panels(results)
    unit = _BARS_WIDTH / max([1, *(max(ratios.values()) for ratios in panels.values())])
    y = _MARGIN + _ROW + 6
    for heading, ratios in panels.items():
        shapes.append(_text(_MARGIN, y + 14, heading, ' font-weight="bold"'))
        shapes.append(_text(_BARS_LEFT + unit, y + 14, "PyTorch", ' text-anchor="middle"'))
        top = y + _ROW
        for name, ratio in ratios.items():
            y += _ROW
            shapes += [
                _text(_BARS_LEFT - 8, y + 13, name, ' text-anchor="end"'),
                f'<rect x="{_BARS_LEFT}" y="{y + 2}" width="{unit * ratio:.1f}" height="14"'
                f' fill="{_FASTER if ratio >= 1 else _SLOWER}"/>',
                _text(_BARS_LEFT + unit * max(1, ratio) + 6, y + 13, f"{ratio:.2f} x"),
            ]
        y += _ROW
        shapes.append(f'<path d="M{_BARS_LEFT + unit:.1f} {top}V{y}" stroke="{_INK}"/>')
        y += _MARGIN
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{y}"'
            f' viewBox="0 0 {_WIDTH} {y}" font-family="sans-serif" font-size="13">',
            '<rect width="100%" height="100%" fill="white"/>',
            *shapes,
            "</svg>\n",
        ]
    )
