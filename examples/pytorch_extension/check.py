#!/usr/bin/env python3
"""Builds the extension, checks its ops against PyTorch's own, and times one. Needs a GPU, nvcc, ninja and torch."""

import statistics
import sys
from pathlib import Path

import torch
from torch.utils import cpp_extension

HERE = Path(__file__).resolve().parent
ops = torch.ops.tenweld_example


def build():
    cpp_extension.load(
        name="tenweld_example",
        sources=[str(HERE / "binding.cpp"), str(HERE / "kernels.cu")],
        extra_include_paths=[str(HERE.parents[1] / "include")],
        extra_cflags=["-std=c++20", "-O1"],
        extra_cuda_cflags=["-std=c++20", "-O2"],
        is_python_module=False,
    )


def eager(x, bias, gate):
    return torch.nn.functional.gelu(x + bias) * gate


def operands(rows, columns, dtype=torch.float32):
    return [torch.randn(shape, device="cuda", dtype=dtype) for shape in ((rows, columns), (columns,), (rows, columns))]


def check_gated_gelu(result, x, bias, gate):
    torch.testing.assert_close(result, eager(x.double(), bias.double(), gate.double()).to(x.dtype))


def check_values():
    for dtype in (torch.float32, torch.bfloat16):
        x, bias, gate = operands(513, 513, dtype)
        strided = (x[1::2, 3:], bias[3:], gate[:1, 3:].expand(256, -1))
        for arguments in ((x, bias, gate), (x.T, bias, gate), strided, (x[:0], bias, gate[:0])):
            check_gated_gelu(ops.gated_gelu(*arguments), *arguments)
    x = torch.randn(300, 1001, device="cuda").T
    for limit in (0.0, 2.0, 100.0):
        assert torch.equal(ops.outliers(x, limit), torch.nonzero(x.abs() > limit))


def check_stream():
    """A graph captures only the current stream, so work queued elsewhere would be missing from the replay."""
    x, bias, gate = operands(64, 64)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = ops.gated_gelu(x, bias, gate)
    x.normal_()
    graph.replay()
    check_gated_gelu(result, x, bias, gate)


def check_allocator():
    x = torch.ones(1024, 1024, device="cuda")
    before = torch.cuda.memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    found = ops.outliers(x, 0.5)
    assert torch.cuda.memory_allocated() >= before + found.nbytes, "the result is not torch's memory"
    assert torch.cuda.max_memory_allocated() > torch.cuda.memory_allocated(), "the scratch is not torch's memory"
    del found
    assert torch.cuda.memory_allocated() == before


def check_errors():
    x, bias, gate = operands(4, 8)
    for arguments, expected in (((x, bias[:3], gate), "do not broadcast"), ((x, bias.double(), gate), "of Float"),
                                ((x, bias.cpu(), gate), "a CUDA tensor"), ((x[0], bias, gate), "with rank 2")):
        try:
            ops.gated_gelu(*arguments)
        except RuntimeError as error:
            assert expected in str(error), error
        else:
            raise AssertionError(f"no error that says '{expected}'")


def median_microseconds(op, arguments):
    times = []
    for _ in range(21):
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        start.record()
        op(*arguments)
        end.record()
        end.synchronize()
        times.append(1000 * start.elapsed_time(end))
    return statistics.median(times)


def main():
    if not torch.cuda.is_available():
        sys.exit("This example needs a GPU, and a PyTorch that was built with CUDA.")
    build()
    torch.manual_seed(0)
    for check in (check_values, check_stream, check_allocator, check_errors):
        check()
        print("ok:", check.__name__)
    large = operands(8192, 8192)
    print(f"gated_gelu, 8192 x 8192 floats, {torch.cuda.get_device_name()}: "
          f"tenweld {median_microseconds(ops.gated_gelu, large):.0f} us, "
          f"eager PyTorch {torch.__version__} {median_microseconds(eager, large):.0f} us")


if __name__ == "__main__":
    main()
