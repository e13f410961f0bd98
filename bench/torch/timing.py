import json
import statistics
from collections.abc import Callable, Iterable
from pathlib import Path

import torch


def device_microseconds(call: Callable[[], object], calls: int = 20, repetitions: int = 5) -> float:
    """The median time of one call, by events and after a warm-up."""
    times: list[float] = []
    for _ in range(repetitions + 1):
        start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        for _ in range(calls):
            call()
        stop.record()
        stop.synchronize()
        times.append(start.elapsed_time(stop) * 1000 / calls)
    return statistics.median(times[1:])


def report(times: Iterable[tuple[str, float]], out: Path | None) -> None:
    """Prints the benchmarks' names and microseconds, and writes them to `out` as Google Benchmark would."""
    context = {"torch": torch.__version__}
    if torch.cuda.is_available():
        context["device"] = torch.cuda.get_device_name()
    print(f"{', '.join(f'{key} {value}' for key, value in context.items())}; median microseconds a call")
    runs = []
    for name, time in times:
        print(f"{name:60} {time:10.1f}", flush=True)
        runs.append({"run_name": name, "run_type": "iteration", "real_time": time, "time_unit": "us"})
        if out:
            out.write_text(json.dumps({"context": context, "benchmarks": runs}, indent=2))
