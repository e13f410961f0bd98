#!/usr/bin/env python3
"""Adds the JSON of benchmark runs to results.csv, and writes results.md and speed.svg from that."""

import argparse
from pathlib import Path

from chart import render_chart
from data_file import read_data, write_data
from page import render_page
from runs import as_portable, merge, read_reports

# The page keeps what it has from its first section on.
SECTION = "\n## "


def write(reports: list[Path], portable: list[Path], folder: Path) -> None:
    data, page = folder / "results.csv", folder / "results.md"
    rows = merge((read_data(data) if data.exists() else []) + read_reports(reports))
    rows = merge(rows + as_portable(read_reports(portable), rows))
    if not rows:
        raise ValueError("the files hold no benchmarks")
    folder.mkdir(parents=True, exist_ok=True)
    _, heading, kept = (page.read_text(encoding="utf-8") if page.exists() else "").partition(SECTION)
    write_data(data, rows)
    page.write_text(render_page(rows) + heading + kept, encoding="utf-8")
    (folder / "speed.svg").write_text(render_chart(rows), encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reports", nargs="*", type=Path, metavar="JSON", help="what --benchmark_out wrote")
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
