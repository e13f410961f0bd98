"""Times PyTorch on the gpu's rows and select families. With --compile, the rows that are not along the last axis also
go through torch.compile."""

import argparse
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path

import torch
from torch import Tensor

from timing import device_microseconds, report

Call = tuple[str, Callable[[], object]]  # family/case/implementation, and what is timed.
SIZE = 2**26
MANY = 10**7


def random(*shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
    return (8 * torch.rand(*shape, device="cuda") - 4).to(dtype)


def softmax(x: Tensor) -> Tensor:
    return x.softmax(1)


def group_norm(x: Tensor, scale: Tensor, bias: Tensor) -> Tensor:
    return torch.nn.functional.group_norm(x, 32, scale, bias)


def leading_axes() -> Iterator[tuple[str, Callable[..., Tensor], list[Tensor]]]:
    for length, inner in ((21, 4096), (256, 1024), (2048, 2048)):
        yield f"softmax_{length}x{inner}_f32", softmax, [random(SIZE // (length * inner), length, inner)]
    for channels, side in ((320, 64), (1280, 16)):
        x = random(SIZE // (channels * side * side), channels, side, side, dtype=torch.float16)
        affine = [random(channels, dtype=torch.float16) for _ in range(2)]
        name = f"{channels}x{side * side}_f16"
        yield f"group_norm_first_{name}", group_norm, [x, *affine]
        yield f"group_norm_last_{name}", group_norm, [x.contiguous(memory_format=torch.channels_last), *affine]


def rows(compiles: bool) -> Iterator[Call]:
    for name, function, operands in leading_axes():
        yield f"rows/{name}/torch_eager", partial(function, *operands)
        if compiles:
            yield f"rows/{name}/torch_compile", partial(torch.compile(function, dynamic=False), *operands)


def scatter_add(name: str, count: int, width: int, bins: int) -> Call:
    indices = torch.randint(bins, (count,), device="cuda")
    return f"select/scatter_add_{name}/torch", partial(random(bins, width).index_add_, 0, indices, random(count, width))


def select() -> Iterator[Call]:
    for k, count, length in ((100, 1, MANY), (50, 64, 152064), (8, 65536, 128), (1000, 16, 200000), (10, 4096, 2000)):
        yield f"select/top_{k}_of_{count}x{length}/torch", partial(random(count, length).topk, k, 1)
    for count, length in ((1, MANY), (4096, 1000), (64, 50000)):
        yield f"select/sort_{count}x{length}/torch", partial(random(count, length).sort, dim=1, stable=True)
    yield f"select/unique_{MANY}/torch", random(MANY).unique
    yield scatter_add("rows", MANY // 10, 64, MANY // 100)
    yield scatter_add("bins", MANY, 1, 256)
    for count, length in ((65536, 768), (2**20, 32)):
        indices = torch.randint(count, (count,), device="cuda")
        yield f"select/gather_{count}x{length}/torch", partial(random(count, length).index_select, 0, indices)
    yield "select/map_fn_50000x96/torch", partial(torch.vmap(lambda row: row.tanh() * 2), random(50000, 96))
    yield f"select/cumsum_1x{SIZE}/torch", partial(random(SIZE).cumsum, 0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--compile", action="store_true")
    parser.add_argument("--out", type=Path, metavar="JSON", help="also write the times as Google Benchmark does")
    options = parser.parse_args()
    calls = chain(select(), rows(options.compile))
    report(((f"gpu/{name}", device_microseconds(call)) for name, call in calls), options.out)


if __name__ == "__main__":
    main()
