"""Results as Markdown tables, aligned so that a terminal shows them well too."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from tests.benchmarks.results import (
    COMPILED,
    CONTENDERS,
    FUSED_PROVIDER,
    GRAPH,
    OURS,
    PROVIDER,
    QUEUED,
    Results,
)
from tests.benchmarks.wide import standing

_PROFILE_LINES = 12


def table(heads: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    if not rows:
        return ""
    widths = [max(map(len, column)) for column in zip(heads, *rows, strict=True)]
    lines = [heads, ["-" * width for width in widths], *rows]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def with_rows(
    page: str, mark: str, heads: Sequence[str], names: Iterable[str], rows: Mapping[str, list[str]]
) -> str:
    """The page with these rows in its marked table, in the order of `names`. Others are kept."""
    found = re.search(f"(?<=<!-- {mark} -->\n).*?(?=<!-- end -->)", page, re.DOTALL)
    if found is None:
        raise ValueError(f"the page lacks <!-- {mark} --> or the <!-- end --> after it")
    lines = found[0].strip().splitlines()[2:]
    old = [[cell.strip() for cell in line.strip("|").split("|")] for line in lines]
    merged = {cells[0].strip("`"): cells for cells in old} | dict(rows)
    filled = table(heads, [merged[name] for name in names if name in merged])
    return f"{page[: found.start()]}{filled}\n\n{page[found.end() :]}"


def number(value: float) -> str:
    """With three digits or more."""
    decimals = 0 if abs(value) >= 100 or value == round(value) else 1 if abs(value) >= 10 else 2
    return f"{value:,.{decimals}f}"


def _title(results: Results, workload: str) -> str:
    return str(results.workloads.get(workload, {}).get("title", workload))


def setting(results: Results) -> str:
    packages = ", ".join(f"{name} {version}" for name, version in results.packages.items())
    return f"Measured on an {results.gpu}" + (f" with {packages}." if packages else ".")


def latency(results: Results) -> str:
    """Each cell is the median and the 99th percentile, in µs."""
    present = [c for c in CONTENDERS if any(c in cells for cells in results.results.values())]
    rows = []
    for name, cells in results.results.items():
        times = [
            f"{cells[c]['median_us']:,.0f} / {cells[c]['p99_us']:,.0f}" if c in cells else ""
            for c in present
        ]
        verdict = results.workloads.get(name, {})
        standing = f"{verdict['speedup']:.2f} x" if "speedup" in verdict else ""
        if verdict.get("of") == QUEUED and OURS in cells:
            plain = cells[COMPILED]["median_us"] / cells[OURS]["median_us"]
            standing = f"{plain:.2f} x, queued {standing}"
        rows.append([_title(results, name), *times, standing])
    return table(["Median / p99 in µs", *present, "Over compiled"], rows)


def _median(cells: dict[str, Any], contender: str) -> str:
    return f"{cells[contender]['median_us']:,.0f}" if contender in cells else ""


def _all_workloads(results: Results) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each one's title and cells."""
    yield from ((_title(results, name), cells) for name, cells in results.results.items())
    yield from ((row["title"], row["contenders"]) for row in results.wide.values())


def wide(results: Results) -> str:
    contenders = (GRAPH, COMPILED, OURS)
    rows = []
    for row in results.wide.values():
        ratio = standing.speedup(row["contenders"])
        times = [_median(row["contenders"], contender) for contender in contenders]
        rows.append([row["title"], *times, f"{ratio:.2f} x" if ratio else ""])
    heads = ["Median in µs", *contenders, "Over the better"]
    return f"{table(heads, rows)}\n\n{standing.Standing.of(results)}".strip()


def provider(results: Results) -> str:
    rows = [
        [
            title + (", fused file" if peer == FUSED_PROVIDER else ""),
            _median(cells, peer),
            "yes" if cells[peer]["has_graph"] else "refused",
            _median(cells, OURS),
            f"{cells[peer]['median_us'] / cells[OURS]['median_us']:.2f} x",
        ]
        for title, cells in _all_workloads(results)
        for peer in (PROVIDER, FUSED_PROVIDER)
        if peer in cells and OURS in cells
    ]
    return table(["Median in µs", PROVIDER, "Its graph", OURS, "Over the provider"], rows)


def compilations(results: Results) -> str:
    rows = [
        [
            _title(results, name),
            way,
            f"{cell['median_us']:,.0f}",
            f"{cell['first_call_s']:.0f} s" + (", from its cache" if cell["from_cache"] else ""),
        ]
        for name, cells in results.results.items()
        for way, cell in cells.get(COMPILED, {}).get("compilations", {}).items()
    ]
    return table(["Compiled peer", "Mode", "Median µs", "First call"], rows)


def floors(results: Results) -> str:
    rows = [
        [
            verdict["title"],
            f"{verdict['bytes'] / 1e6:,.0f}",
            number(verdict["flops"] / 1e9),
            f"{number(verdict['floor_us'])} ({verdict['limited_by']})",
            f"{ours['median_us'] / verdict['floor_us']:.1f} x",
            str(sum(graph["kernels"] for graph in ours["graphs"])),
        ]
        for name, verdict in results.workloads.items()
        if "floor_us" in verdict and (ours := results.results[name].get(OURS))
    ]
    if not rows:
        return ""
    heads = ["Model", "MB moved", "GFLOP", "Floor in µs", "graphlease over floor", "Its kernels"]
    return (
        f"{table(heads, rows)}\n\nThe card copied {results.peaks['bytes_per_second'] / 1e12:.2f}"
        f" TB/s and multiplied at {results.peaks['flops_per_second'] / 1e12:.0f} TFLOP/s."
    )


def _figures(kind: str, groups: Mapping[str, list[dict[str, Any]]]) -> str:
    rows = [
        [
            "" if index else f"`{name}`",
            figure["measure"],
            f"{number(figure['value'])} {figure['unit']}",
            figure["beside"],
        ]
        for name, figures in groups.items()
        for index, figure in enumerate(figures)
    ]
    return table([kind, "Measure", "Result", "Beside"], rows)


def scenarios(results: Results) -> str:
    return _figures("Scenario", results.scenarios)


def language(results: Results) -> str:
    return _figures("Model", results.language)


def operators(results: Results) -> str:
    rows = [
        [line["measure"], f"{line['value']:.2f} {line['unit']} {line['beside']}"]
        for line in results.operators
    ]
    return table(["Family", "Its worst case"], rows)


def goals(results: Results) -> str:
    """For maintainers, who want to see a regression at once. The manual does not show it."""
    judged = [
        (verdict["title"], f"≥ {verdict['goal']} x compiled", verdict["met"])
        for verdict in results.workloads.values()
        if "met" in verdict
    ]
    judged += [
        (f"{name}: {figure['measure']}", f"{sign} {number(figure[key])}", figure["met"])
        for name, figures in {
            **results.scenarios,
            **results.language,
            "operators": results.operators,
        }.items()
        for figure in figures
        for key, sign in (("at_most", "≤"), ("at_least", "≥"))
        if key in figure
    ]
    if speedups := (over := standing.Standing.of(results)).speedups:
        judged += [
            ("The wide set: geometric mean", f"≥ {standing.GOAL}", over.mean >= standing.GOAL),
            ("The wide set: worst", "≥ 1", min(speedups.values()) >= 1),
        ]
    rows = [[measure, goal, "met" if met else "**missed**"] for measure, goal, met in judged]
    return table(["Measure", "Goal", ""], rows)


def profiles(results: Results) -> str:
    tables = []
    for name, cells in _all_workloads(results):
        for contender, cell in cells.items():
            rows = [
                [line["kernel"], *(number(line[k]) for k in ("count", "added_us", "duration_us"))]
                for line in cell.get("profile", [])[:_PROFILE_LINES]
            ]
            tables.append(table([f"{name}: {contender}", "Count", "Adds µs", "Runs µs"], rows))
    return "\n\n".join(filter(None, tables))


def everything(results: Results) -> str:
    parts = (
        setting,
        profiles,
        compilations,
        floors,
        goals,
        scenarios,
        language,
        operators,
        provider,
        wide,
        latency,
    )
    return "\n\n".join(filter(None, (part(results) for part in parts)))
