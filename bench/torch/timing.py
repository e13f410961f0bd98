import statistics
from collections.abc import Callable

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
