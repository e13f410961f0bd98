"""Times torchvision's roi_pool on the boxes of the rows gpu/array/roi_forward and gpu/array/roi_backward."""

import torch
import torchvision

from timing import device_microseconds

IMAGES, CHANNELS, HEIGHT, WIDTH = 2, 256, 50, 68
BOXES, GRID = 1024, 7


def draw_boxes() -> torch.Tensor:
    state = 1

    def below(bound: int) -> int:
        nonlocal state
        state = (state * 1664525 + 1013904223) % 2**32
        return (state >> 8) % bound

    boxes = []
    for _ in range(BOXES):
        image, left, top = below(IMAGES), below(WIDTH), below(HEIGHT)
        boxes.append([image, left, top, left + below(WIDTH - left), top + below(HEIGHT - top)])
    return torch.tensor(boxes, dtype=torch.float32, device="cuda")


features = torch.rand(IMAGES, CHANNELS, HEIGHT, WIDTH, device="cuda")
boxes = draw_boxes()
ops = torch.ops.torchvision
values, winners = ops.roi_pool(features, boxes, 1.0, GRID, GRID)
forward = device_microseconds(lambda: ops.roi_pool(features, boxes, 1.0, GRID, GRID))
backward = device_microseconds(lambda: ops._roi_pool_backward(values, boxes, winners, 1.0, GRID, GRID, *features.shape))
print(f"torchvision {torchvision.__version__}: roi_forward {forward:.1f} us, roi_backward {backward:.1f} us")
