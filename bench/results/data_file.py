"""results.csv: a line for each implementation of each row that did not fail."""

import csv
from collections.abc import Iterable
from pathlib import Path

from page import figure
from runs import Row

COLUMNS = ("device", "family", "case", "implementation", "microseconds")


def read_data(path: Path) -> list[Row]:
    """A row for each line."""
    with path.open(encoding="utf-8", newline="") as file:
        _, *lines = csv.reader(file)
    return [Row(device, family, case, {name: [float(time)]}) for device, family, case, name, time in lines]


def write_data(path: Path, rows: Iterable[Row]) -> None:
    lines = [
        (row.device, row.family, row.case, name, figure(time))
        for row in rows
        for name in sorted(row.samples)
        if (time := row.time(name)) and not row.failure
    ]
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([COLUMNS, *lines])
