"""Times PyTorch, eager and through torch.compile, on the gpu's elementwise, axes and where rows.

Each compiled expression is first compared with its eager form. Calls allocate their results, and nonzero waits for its
count.
"""

import argparse
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path

import torch
from torch import Tensor

from timing import device_microseconds, report

Expression = tuple[str, Callable[..., Tensor], list[Tensor]]  # A row's name, its function and its operands.
Call = tuple[str, Callable[[], Tensor]]  # family/case/implementation, and what is timed.


def random(*shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
    return (8 * torch.rand(*shape, device="cuda") - 4).to(dtype)


def gelu(x: Tensor) -> Tensor:
    return 0.5 * x * (1 + torch.tanh(0.7978845608 * (x + 0.044715 * x * x * x)))


def normalize(x: Tensor, mean: Tensor, deviation: Tensor) -> Tensor:
    return ((x.permute(0, 3, 1, 2) - mean) / deviation).contiguous()


def elementwise() -> Iterator[Expression]:
    size, half = 2**26, torch.float16
    yield "elementwise/multiply_add", lambda a, b, c: a * b + c, [random(size) for _ in range(3)]
    yield "elementwise/gelu", gelu, [random(size, dtype=half)]
    yield (
        "elementwise/sigmoid_channels_first",
        lambda x, scale, bias: torch.sigmoid(x * scale + bias),
        [random(256, 256, 31, 33, dtype=half), random(256, 1, 1, dtype=half), random(256, 1, 1, dtype=half)],
    )
    pictures = torch.randint(256, (32, 720, 1280, 3), dtype=torch.uint8, device="cuda")
    yield "elementwise/normalize", normalize, [pictures, random(3, 1, 1), random(3, 1, 1) + 5]
    yield "elementwise/transposed_sum", lambda a, b: a + b.T, [random(8192, 8192), random(8192, 8192)]
    yield "elementwise/difference", lambda a: a[1:] - a[:-1], [random(size, dtype=half)]


def along_axes() -> Iterator[Expression]:
    square = random(8192, 8192)
    yield "axes/sum_all", lambda x: x.sum(), [square]
    yield "axes/sum_axis_0", lambda x: x.sum(0), [square]
    yield "axes/sum_axis_1", lambda x: x.sum(1), [square]
    yield "axes/sum_short_rows", lambda x: x.sum(1), [square.view(-1, 16)]
    yield "axes/sum_few_columns", lambda x: x.sum(0), [square.view(-1, 4)]
    yield "axes/sum_axes_023", lambda x: x.sum((0, 2, 3)), [square.view(64, 256, 64, 64)]
    yield "axes/sum_of_exp", lambda x: torch.exp(x).sum(1), [square.view(65536, 1024)]
    yield "axes/argmax_axis_1", lambda x: x.argmax(1), [square]
    yield "axes/cumsum_axis_1", lambda x: x.cumsum(1), [square]
    for rows, length in ((24, 1917), (65536, 32), (4, 524288)):
        yield f"axes/argsort_{rows}x{length}", lambda x: x.argsort(dim=1, stable=True), [random(rows, length)]


def eager_and_compiled(expressions: Iterator[Expression]) -> Iterator[Call]:
    for name, function, operands in expressions:
        compiled = torch.compile(function, dynamic=False, fullgraph=True)
        torch.testing.assert_close(compiled(*operands), function(*operands), rtol=1e-2, atol=1e-2)
        yield f"{name}/torch_compile", partial(compiled, *operands)
        yield f"{name}/torch_eager", partial(function, *operands)


def nonzero_below(x: Tensor, limit: float) -> Tensor:
    return torch.nonzero(x < limit)


def nonzero() -> Iterator[Call]:
    line, block = torch.rand(2**28, device="cuda"), torch.rand(64, 1024, 1024, device="cuda")
    for percent in (1, 50, 99):
        limit = percent / 100
        yield f"where/index_less_{percent}/torch_nonzero", partial(nonzero_below, line, limit)
        yield f"where/index_mask_{percent}/torch_nonzero", partial(torch.nonzero, line < limit)
        yield f"where/coords_less_{percent}/torch_nonzero", partial(nonzero_below, block, limit)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, metavar="JSON", help="also write the times as Google Benchmark does")
    calls = chain(eager_and_compiled(elementwise()), eager_and_compiled(along_axes()), nonzero())
    report(((f"gpu/{name}", device_microseconds(call)) for name, call in calls), parser.parse_args().out)


if __name__ == "__main__":
    main()
