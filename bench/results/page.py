"""The head of the results page, in Markdown."""

import math
import re
from collections.abc import Iterable, Sequence

from runs import Row, by_group, summarize

INTRODUCTION = """# Results

A speed is the best peer's time over tenweld's: above 1, tenweld is faster. [results.csv](results.csv) has the
microseconds of every row and implementation, measured as the sections below say. [Benchmarks](benchmarks.md) describes
the rows and the peers."""

CHART = "![Speed over the best peer's, in the geometric mean](speed.svg)"


def figure(value: float) -> str:
    """Three significant digits or more, with no exponent."""
    return f"{value:.{max(0, 2 - math.floor(math.log10(value)))}f}"


def code(text: str) -> str:
    """Shows any one line as it is, in a table too."""
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    space = " " if "`" in text else ""
    return fence + space + text.replace("|", r"\|") + space + fence


def table(header: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [header, ["---"] * len(header), *lines])


def render_page(rows: Sequence[Row]) -> str:
    summaries = [
        [name, str(s.rows), str(s.lost), figure(s.mean), figure(s.median), figure(s.worst), code(s.worst_case)]
        for name, group in by_group(rows).items()
        if (s := summarize(group))
    ]
    header = ["Speed over the best peer's", "Rows", "Lost", "Geometric mean", "Median", "Worst", "Worst row"]
    blocks = [INTRODUCTION, table(header, summaries), CHART]
    if failures := [[code(f"{row.device}/{row.family}/{row.case}"), code(row.failure)] for row in rows if row.failure]:
        blocks.append(table(["Failed, and in no mean", "Why"], failures))
    return "\n\n".join(blocks) + "\n"
