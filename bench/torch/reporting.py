import json
from collections.abc import Iterable
from pathlib import Path


def report_with(context: dict[str, str], times: Iterable[tuple[str, float]], out: Path | None) -> None:
    """Prints the benchmarks' names and microseconds, and writes them to `out` as Google Benchmark would."""
    print(f"{', '.join(f'{key} {value}' for key, value in context.items())}; median microseconds a call")
    runs = []
    for name, time in times:
        print(f"{name:60} {time:10.1f}", flush=True)
        runs.append({"run_name": name, "run_type": "iteration", "real_time": time, "time_unit": "us"})
        if out:
            out.write_text(json.dumps({"context": context, "benchmarks": runs}, indent=2))
