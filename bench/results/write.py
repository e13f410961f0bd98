#!/usr/bin/env python3
"""Writes results.md and speed.svg from the JSON of benchmark runs."""

import argparse
from pathlib import Path

from chart import render_chart
from page import render_page
from runs import read_files, with_portable

# No benchmark's JSON has these figures, so the page keeps what it has from here on.
KEPT_HEADING = "\n## Compile time\n"


def write(reports: list[Path], portable: list[Path], folder: Path) -> None:
    results = with_portable(read_files(reports), read_files(portable))
    if not results.rows:
        raise ValueError("the files hold no benchmarks")
    folder.mkdir(parents=True, exist_ok=True)
    page = folder / "results.md"
    _, heading, kept = (page.read_text(encoding="utf-8") if page.exists() else "").partition(KEPT_HEADING)
    page.write_text(render_page(results) + heading + kept, encoding="utf-8")
    (folder / "speed.svg").write_text(render_chart(results), encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reports", nargs="+", type=Path, metavar="JSON", help="what --benchmark_out wrote")
    parser.add_argument(
        "--portable", action="append", default=[], type=Path, metavar="JSON", help="layers, from a build without sm_90a"
    )
    docs = Path(__file__).resolve().parents[2] / "docs"
    parser.add_argument("--into", type=Path, default=docs, metavar="FOLDER", help="default: the project's docs")
    arguments = parser.parse_args()
    try:
        write(arguments.reports, arguments.portable, arguments.into)
    except (OSError, ValueError) as failure:
        parser.exit(1, f"{parser.prog}: {failure}\n")


if __name__ == "__main__":
    main()
