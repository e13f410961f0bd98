#!/usr/bin/env python3
"""Compares tenweld's layers and nms with PyTorch's and torchvision's, on random configurations."""

import random
import sys

import torch
import torchvision
from layer_cases import PADS, Boxes, Driver, Layer

OPS = (*PADS, "repeat", "stack", "max_pool", "avg_pool", "nearest", "linear")


def draw(op: str) -> Layer:
    dims = 3 if op == "stack" else random.randint(1, 3)
    extents = [random.randint(1, random.choice([6, (3000, 90, 20)[dims - 1]])) for _ in range(dims)]
    shape = (random.randint(1, 5), random.choice([1, 2, 3, 8, 20, 32]), *extents)
    layer = Layer(op, shape, channels_last=random.random() < 0.5, dtype=random.choice([torch.float32, torch.float16]))
    if op in PADS:
        layer.first, layer.second = (tuple(random.randrange(min(n, 9)) for n in extents) for _ in range(2))
    elif op == "repeat":
        layer.first = tuple(random.randint(1, 4) for _ in extents)
    elif op == "stack":
        return Layer(op, (2, *shape[1:]), (random.randrange(5),) * 3, dtype=layer.dtype)
    elif op.endswith("pool"):
        layer.first = tuple(min(n, random.choice([1, 2, 2, 3, 3, 5, 40, n])) for n in extents)
        layer.second = tuple(random.choice([1, 2, 3, size]) for size in layer.first)
        layer.padding = tuple(random.choice([0, random.randint(0, size // 2)]) for size in layer.first)
        layer.ceil_mode = random.random() < 0.5
    else:
        layer.first = tuple(random.choice([n, 2 * n, random.randint(1, 3 * n)]) for n in extents)
    return layer


def layer_agrees(driver: Driver, layer: Layer) -> bool:
    x = layer.input(driver.device)
    expected = layer.by_pytorch(x.float().contiguous().cpu()).to(driver.device)
    out = layer.laid_out(torch.full_like(expected, torch.nan, dtype=layer.dtype))
    driver.run(layer.call(x, out))
    rounding = 1e-3 if layer.dtype == torch.float16 else 2e-6
    tolerance = rounding if layer.op in ("avg_pool", "linear") else 0
    # PyTorch's own kernels differ by a float's last place in where they sample.
    shift = 1e-6 * max(layer.shape[2:]) if layer.op == "linear" else 0
    return bool(torch.allclose(out.float(), expected, rtol=tolerance, atol=tolerance + shift))


def nms_agrees(driver: Driver) -> bool:
    count = random.randint(1, random.choice([100, 5000]))
    boxes = Boxes(count, random.choice([50, 400, 2000]), random.choice([0, 0.25, 0.5, 0.75]), driver.device)
    labels = torch.randint(random.choice([1, 5]), (count,), device=driver.device)
    groups = [(labels == label).nonzero()[:, 0] for label in labels.unique()]
    expected = torch.cat([own[torchvision.ops.nms(boxes.corners[own], boxes.scores[own], boxes.iou)] for own in groups])
    out = torch.empty_like(labels)
    call = boxes.call()
    call.out, call.labels = out.data_ptr(), labels.data_ptr() if labels.any() else None
    return bool(torch.equal(out[: driver.run(call)], expected[boxes.scores[expected].argsort(descending=True)]))


def main() -> int:
    driver = Driver(__doc__)
    layers = [draw(op) for op in OPS for _ in range(200)]
    wrong = [str(layer) for layer in layers if not layer_agrees(driver, layer)]
    wrong += ["nms" for _ in range(100) if not nms_agrees(driver)]
    print(*wrong, f"{len(wrong)} of {len(layers) + 100} configurations differ", sep="\n")
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
