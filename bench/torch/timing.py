import statistics
from collections.abc import Callable, Iterable
from pathlib import Path

import torch

from reporting import report_with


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
    context = {"torch": torch.__version__}
    if torch.cuda.is_available():
        context["device"] = torch.cuda.get_device_name()
    report_with(context, times, out)
