"""Puts a run's results into docs/: the JSON, the chart, and the tables of performance.md."""

import argparse
import re
import sys
from pathlib import Path

from tests.benchmarks import chart, session_table, tables
from tests.benchmarks.results import Results
from tests.support import machine

DOCS = machine.ROOT / "docs"
PAGE, CHART, JSON = "performance.md", "performance.svg", "performance.json"

PARTS = (
    tables.setting,
    tables.wide,
    tables.latency,
    tables.provider,
    tables.language,
    tables.operators,
    tables.compilations,
    tables.floors,
    tables.scenarios,
    session_table.sessions,
)


def filled(page: str, results: Results) -> str:
    """Rewrites what stands between each `<!-- part -->` and its `<!-- end -->`."""
    for part in PARTS:
        mark = f"<!-- {part.__name__} -->\n"
        found = re.search(f"{mark}(.*?)<!-- end -->", page, re.DOTALL)
        if found is None:
            raise ValueError(f"{PAGE} lacks {mark.strip()} or the <!-- end --> after it")
        page = f"{page[: found.start(1)]}{part(results)}\n\n{page[found.end(1) :]}"
    return page


def publish(results: Results, docs: Path) -> None:
    page = filled((docs / PAGE).read_text(), results)
    (docs / PAGE).write_text(page)
    (docs / CHART).write_text(chart.draw(results))
    results.save(docs / JSON)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("json", type=Path, nargs="?", default=DOCS / JSON, help="of bench --json")
    try:
        publish(Results.load(parser.parse_args().json), DOCS)
    except (OSError, ValueError) as error:
        sys.exit(f"publish: {error}")


if __name__ == "__main__":
    main()
