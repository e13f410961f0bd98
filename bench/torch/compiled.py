"""Times torch.compile and torch.nonzero on the gpu's elementwise, axes and where rows.

Each compiled expression is first compared with its eager form. Calls allocate their results, and nonzero waits for its count.
"""

import torch
from timing import device_microseconds


def random(*shape, dtype=torch.float32):
    return (8 * torch.rand(*shape, device="cuda") - 4).to(dtype)


def gelu(x):
    return 0.5 * x * (1 + torch.tanh(0.7978845608 * (x + 0.044715 * x * x * x)))


def normalize(x, mean, deviation):
    return ((x.permute(0, 3, 1, 2) - mean) / deviation).contiguous()


def expressions():
    """Yields a row's name, its function and its operands."""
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
    yield "axes/sum_of_exp", lambda x: torch.exp(x).sum(1), [random(65536, 1024)]


def time_expressions():
    for name, function, operands in expressions():
        compiled = torch.compile(function, dynamic=False, fullgraph=True)
        torch.testing.assert_close(compiled(*operands), function(*operands), rtol=1e-2, atol=1e-2)
        fused, eager = (device_microseconds(lambda: each(*operands)) for each in (compiled, function))
        print(f"{name:40} torch.compile {fused:7.1f}   eager {eager:7.1f}", flush=True)


def time_nonzero():
    line, block = torch.rand(2**28, device="cuda"), torch.rand(64, 1024, 1024, device="cuda")
    for percent in (1, 50, 99):
        limit = percent / 100
        mask = line < limit
        calls = {
            "index_less": lambda: torch.nonzero(line < limit),
            "index_mask": lambda: torch.nonzero(mask),
            "coords_less": lambda: torch.nonzero(block < limit),
        }
        for name, call in calls.items():
            print(f"{f'where/{name}_{percent}':40} torch.nonzero {device_microseconds(call):7.1f}", flush=True)


print(f"PyTorch {torch.__version__} on {torch.cuda.get_device_name()}; median microseconds a call")
time_expressions()
time_nonzero()
