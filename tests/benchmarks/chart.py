"""Draws the median times as an SVG bar chart, with a panel and a scale for each workload."""

from xml.sax.saxutils import escape

from tests.benchmarks.results import COMPILED, CONTENDERS, GRAPH, OURS, QUEUED, Results

_WIDTH = 760
_MARGIN = 16
_BARS_LEFT = 200
_BARS_WIDTH = 440
_ROW = 20
_PEER_COLOR = "#9aa5b1"
_COLORS = {OURS: "#1a7f37", QUEUED: "#1a7f37", COMPILED: "#52606d"}


def _text(x: float, y: float, content: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}"{style}>{escape(content)}</text>'


def _panel(top: int, heading: str, medians: dict[str, float]) -> list[str]:
    # Against an eager run, the bars that matter would be slivers. Longer ones are cut off.
    graphs = [medians[name] for name in (GRAPH, COMPILED, OURS) if name in medians]
    longest = min(max(medians.values()), 1.15 * max(graphs or medians.values()))
    shapes = [_text(_MARGIN, top + 14, heading, ' font-weight="bold"')]
    for row, (contender, median) in enumerate(medians.items(), start=1):
        y = top + row * _ROW
        length = _BARS_WIDTH * min(1, median / longest)
        color = _COLORS.get(contender, _PEER_COLOR)
        shapes += [
            _text(_BARS_LEFT - 8, y + 13, contender, ' text-anchor="end"'),
            f'<rect x="{_BARS_LEFT}" y="{y + 2}" width="{length:.1f}" height="14" fill="{color}"/>',
            _text(_BARS_LEFT + length + 6, y + 13, f"{median:,.0f} µs"),
        ]
        if median > longest:
            cut = _BARS_LEFT + length - 24
            shapes.append(f'<path d="M{cut:.0f} {y + 18}l8 -18" stroke="white" stroke-width="5"/>')
    return shapes


def draw(results: Results) -> str:
    title = f"Median time of one call, fp16, {results.gpu}. Shorter is better."
    shapes = [_text(_MARGIN, _MARGIN + 12, title)]
    top = _MARGIN + _ROW + 6
    for name, cells in results.results.items():
        if not cells:
            continue
        heading = results.workloads.get(name, {}).get("title", name)
        if OURS in cells and COMPILED in cells:
            speedup = cells[COMPILED]["median_us"] / cells[OURS]["median_us"]
            heading += f": {speedup:.2f} x the speed of compiled PyTorch"
        shapes += _panel(top, heading, {c: cells[c]["median_us"] for c in CONTENDERS if c in cells})
        top += (len(cells) + 1) * _ROW + _MARGIN
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{top}"'
            f' viewBox="0 0 {_WIDTH} {top}" font-family="sans-serif" font-size="13">',
            '<rect width="100%" height="100%" fill="white"/>',
            *shapes,
            "</svg>\n",
        ]
    )
