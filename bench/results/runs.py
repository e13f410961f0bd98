"""Reads Google Benchmark's JSON into rows, and compares their times."""

import json
import statistics
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

MICROSECONDS = {"ns": 1e-3, "us": 1.0, "ms": 1e3, "s": 1e6}


@dataclass
class Row:
    device: str
    family: str
    case: str
    samples: dict[str, list[float]] = field(default_factory=dict)  # Microseconds, by implementation.
    failure: str = ""

    def time(self, implementation: str) -> float | None:
        samples = self.samples.get(implementation)
        return statistics.median(samples) if samples else None

    def ours(self) -> list[str]:
        return [name for name in self.samples if name.startswith("tenweld")]

    def best_peer(self) -> str | None:
        peers = [name for name in self.samples if name != "floor" and name not in self.ours()]
        return min(peers, key=lambda name: statistics.median(self.samples[name]), default=None)

    def headline(self) -> str:
        """Our form that does what the peers do: they allocate nothing."""
        return "tenweld_into" if "tenweld_into" in self.samples else "tenweld"

    def speed(self) -> float | None:
        """Ours over the best peer's."""
        ours, peer = self.time(self.headline()), self.time(self.best_peer() or "")
        return peer / ours if ours and peer and not self.failure else None


@dataclass
class Summary:
    rows: int
    lost: int
    mean: float
    median: float
    worst: float
    worst_case: str
    peers: list[str]


def read_report(path: Path) -> list[Row]:
    report = json.loads(path.read_text(encoding="utf-8", errors="replace"))
    rows: dict[tuple[str, str, str], Row] = {}
    for run in report["benchmarks"]:
        # A layer's name may hold slashes, so the case is whatever the two ends leave.
        device, family, rest = run["run_name"].removesuffix("/manual_time").split("/", 2)
        case, implementation = rest.rsplit("/", 1)
        row = rows.setdefault((device, family, case), Row(device, family, case))
        if run.get("error_occurred"):
            row.failure = run["error_message"]
        elif run.get("label", "").startswith("FAILED: "):
            row.failure = run["label"].removeprefix("FAILED: ")
        elif run["run_type"] == "iteration" or run["aggregate_name"] == "median":
            # The median of some times and their own median is that median, so a file may have either or both.
            row.samples.setdefault(implementation, []).append(run["real_time"] * MICROSECONDS[run["time_unit"]])
    return list(rows.values())


def read_reports(paths: Iterable[Path]) -> list[Row]:
    rows = []
    for path in paths:
        try:
            rows += read_report(path)
        except (ValueError, KeyError, TypeError) as cause:
            raise ValueError(f"{path} is not the JSON of a whole benchmark run: {cause!r}") from cause
    return rows


def merge(rows: Iterable[Row]) -> list[Row]:
    """Where two time the same thing, the later one counts. A failure in either fails the row."""
    merged: dict[tuple[str, str, str], Row] = {}
    for row in rows:
        whole = merged.setdefault((row.device, row.family, row.case), Row(row.device, row.family, row.case))
        whole.samples |= row.samples
        whole.failure = whole.failure or row.failure
    return [merged[key] for key in sorted(merged)]


def as_portable(portable: Iterable[Row], others: Iterable[Row]) -> list[Row]:
    """The `layers` rows of a build without sm_90a as a family of their own, beside the peers of either run."""
    peers = {
        (row.device, row.case): {name: times for name, times in row.samples.items() if name not in row.ours()}
        for row in others
        if row.family == "layers"
    }
    return [
        Row(row.device, "portable layers", row.case, peers.get((row.device, row.case), {}) | row.samples, row.failure)
        for row in portable
        if row.family == "layers"
    ]


def by_group(rows: Iterable[Row]) -> dict[str, list[Row]]:
    """A group is a device's family, but that layers are taken apart by their op, and models by their network."""
    groups: dict[str, list[Row]] = defaultdict(list)
    for row in sorted(rows, key=lambda row: row.device, reverse=True):
        kind = f", {row.case.split('_')[0]}" if row.family.endswith(("layers", "model")) else ""
        groups[f"{row.device.upper()}: {row.family}{kind}"].append(row)
    return groups


def summarize(rows: Iterable[Row]) -> Summary | None:
    """Of the rows that have a peer and did not fail."""
    compared = [(speed, row) for row in rows if (speed := row.speed())]
    if not compared:
        return None
    speeds = [speed for speed, _ in compared]
    worst, worst_row = min(compared, key=lambda pair: pair[0])
    return Summary(
        rows=len(speeds),
        lost=sum(speed < 1 for speed in speeds),
        mean=statistics.geometric_mean(speeds),
        median=statistics.median(speeds),
        worst=worst,
        worst_case=worst_row.case,
        peers=sorted({peer for _, row in compared if (peer := row.best_peer())}),
    )
