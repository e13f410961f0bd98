"""The results page, in Markdown."""

import math
import re
from collections.abc import Iterable, Sequence

from runs import Results, Row, by_group, summarize

INTRODUCTION = """# Results

`bench/results/write.py` writes these tables from the output of `bench/run`. [Benchmarks](benchmarks.md) describes the
rows, the peers and the method.

Times are median microseconds a call. A speed is the best peer's time over ours: above 1, tenweld is faster. Compactions
are compared in their `_into` form, since the peers allocate nothing either, and convolutions have packed weights."""

CONVOLUTION_CASE = re.compile(r"(?P<layer>.*)_(?P<variant>(?:f32|tf32|f16|bf16|f64)_(?:first|last)(?:_1t|_mt)?)")


def figure(value: float | None) -> str:
    """Three significant digits or more, with no exponent."""
    return f"{value:.{max(0, 2 - math.floor(math.log10(value)))}f}" if value else ""


def code(text: str) -> str:
    """Shows any one line as it is, in a table too."""
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    space = " " if "`" in text else ""
    return fence + space + text.replace("|", r"\|") + space + fence


def table(header: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [header, ["---"] * len(header), *lines])


def summary_table(groups: dict[str, list[Row]]) -> str:
    lines = [
        [name, str(s.rows), str(s.lost), figure(s.mean), figure(s.median), figure(s.worst), code(s.worst_case)]
        for name, rows in groups.items()
        if (s := summarize(rows))
    ]
    return table(
        ["Speed over the best peer's", "Rows", "Lost", "Geometric mean", "Median", "Worst", "Worst row"], lines
    )


def row_table(rows: Sequence[Row]) -> str:
    """A line for each row."""
    timed = [*sorted({name for row in rows for name in row.ours()}), "floor"]

    def line(row: Row) -> list[str]:
        peer = row.best_peer()
        peer_cell = f"{figure(row.time(peer))} {code(peer)}" if peer else ""
        return [code(row.case), *(figure(row.time(name)) for name in timed), peer_cell, figure(row.speed())]

    return table(["Row", *map(code, timed), "Best peer", "Speed"], map(line, rows))


def layer_table(rows: Sequence[Row]) -> str:
    """A line for each convolution, with a column for each type and layout."""
    cells: dict[str, dict[str, str]] = {}
    for row in rows:
        if match := CONVOLUTION_CASE.fullmatch(row.case):
            times = (figure(row.time(name)) or "-" for name in (row.headline(), row.best_peer() or ""))
            cells.setdefault(match["layer"], {})[match["variant"].replace("_", " ")] = " / ".join(times)
    variants = sorted({variant for line in cells.values() for variant in line})
    lines = ([code(layer), *(line.get(variant, "") for variant in variants)] for layer, line in cells.items())
    return table(["tenweld / the best peer", *variants], lines)


def group_section(name: str, rows: Sequence[Row]) -> list[str]:
    passed = [row for row in rows if not row.failure]
    layers = [row for row in passed if CONVOLUTION_CASE.fullmatch(row.case)]
    others = [row for row in passed if not CONVOLUTION_CASE.fullmatch(row.case)]
    failures = [[code(row.case), code(row.failure)] for row in rows if row.failure]
    blocks = [f"### {name}"]
    if others:
        blocks.append(row_table(others))
    if layers:
        blocks.append(layer_table(layers))
    if failures:
        blocks.append(table(["Failed, and in no mean", "Why"], failures))
    return blocks


def render_page(results: Results) -> str:
    blocks = [INTRODUCTION]
    for device, contexts in sorted(results.contexts.items(), reverse=True):
        groups = by_group(results.rows, device)
        blocks += [f"## {device.upper()}", table(["Runs"], ([code(line)] for line in contexts)), summary_table(groups)]
        for name, rows in groups.items():
            blocks += group_section(name, rows)
    return "\n\n".join(blocks) + "\n"
