"""Reads Google Benchmark's JSON into rows, and compares their times."""

import json
import statistics
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

MICROSECONDS = {"ns": 1e-3, "us": 1.0, "ms": 1e3, "s": 1e6}
CONTEXT_KEYS = ("device", "simd", "torch", "layers", "skipped, not installed")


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
class Results:
    rows: list[Row]
    contexts: dict[str, list[str]]  # By device, a line for each distinct kind of run.


@dataclass
class Summary:
    rows: int
    lost: int
    mean: float
    median: float
    worst: float
    worst_case: str
    peers: list[str]


def read_file(path: Path) -> Results:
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
    line = "; ".join(f"{key}: {report['context'][key]}" for key in CONTEXT_KEYS if key in report["context"])
    return Results(list(rows.values()), {row.device: [line] for row in rows.values()})


def read_files(paths: Iterable[Path]) -> Results:
    """Where two files time the same thing, the later one counts. A failure in either fails the row."""
    rows: dict[tuple[str, str, str], Row] = {}
    contexts: dict[str, list[str]] = defaultdict(list)
    for path in paths:
        try:
            results = read_file(path)
        except (ValueError, KeyError, TypeError) as cause:
            raise ValueError(f"{path} is not the JSON of a whole benchmark run: {cause!r}") from cause
        for row in results.rows:
            merged = rows.setdefault((row.device, row.family, row.case), row)
            merged.samples |= row.samples
            merged.failure = merged.failure or row.failure
        for device, lines in results.contexts.items():
            contexts[device] += [line for line in lines if line not in contexts[device]]
    return Results([rows[key] for key in sorted(rows)], contexts)


def with_portable(results: Results, portable: Results) -> Results:
    """Adds the `layers` rows of a build without sm_90a as a family of their own, beside the peers of either run."""
    known = {(row.device, row.case): row.samples for row in results.rows if row.family == "layers"}
    added = [
        Row(row.device, "layers, portable", row.case, known.get((row.device, row.case), {}) | row.samples, row.failure)
        for row in portable.rows
        if row.family == "layers"
    ]
    return Results(sorted(results.rows + added, key=lambda row: (row.device, row.family)), results.contexts)


def by_group(rows: Iterable[Row], device: str) -> dict[str, list[Row]]:
    """A group is a family, but that the transposed and the ordinary layers are taken apart."""
    groups: dict[str, list[Row]] = defaultdict(list)
    for row in rows:
        if row.device == device:
            is_layer = row.family.startswith("layers")
            groups[f"{row.family}, {row.case.split('_')[0]}" if is_layer else row.family].append(row)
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
