#!/usr/bin/env python3
"""Times tenweld's layers beside onnxruntime on one CPU core, or PyTorch on a GPU, and nms beside torchvision."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy
import torch
import torchvision
from layer_cases import FILL, PADS, Boxes, Driver, Layer

IMAGE = (1, 64, 112, 112)
LAYERS = {
    "pad_constant": Layer("constant", IMAGE, (1, 1), (1, 1)),
    "pad_reflect": Layer("reflect", IMAGE, (3, 3), (3, 3)),
    "pad_edge_small": Layer("replicate", (1, 512, 14, 14), (1, 1), (1, 1)),
    "pad_circular_1d": Layer("circular", (1, 32, 20000), (7,), (7,)),
    "repeat_columns": Layer("repeat", (1, 192, 1000), (4,)),
    "stack_first": Layer("stack", (2, 1, 64, 112, 112), (0, 0, 0)),
    "stack_last": Layer("stack", (2, 1, 64, 112, 112), (4, 4, 4)),
    "max_pool_2x2": Layer("max_pool", IMAGE, (2, 2), (2, 2), (0, 0)),
    "max_pool_3x3_by_2": Layer("max_pool", IMAGE, (3, 3), (2, 2), (1, 1)),
    "max_pool_5x5_by_1": Layer("max_pool", (1, 256, 20, 20), (5, 5), (1, 1), (2, 2)),
    "max_pool_2x2_small": Layer("max_pool", (1, 512, 14, 14), (2, 2), (2, 2), (0, 0)),
    "max_pool_3d": Layer("max_pool", (1, 16, 16, 56, 56), (2, 2, 2), (2, 2, 2), (0, 0, 0)),
    "avg_pool_2x2": Layer("avg_pool", IMAGE, (2, 2), (2, 2), (0, 0)),
    "avg_pool_3x3_by_1": Layer("avg_pool", (1, 192, 35, 35), (3, 3), (1, 1), (1, 1)),
    "avg_pool_global": Layer("avg_pool", (1, 2048, 7, 7), (7, 7), (7, 7), (0, 0)),
    "avg_pool_1d": Layer("avg_pool", (1, 32, 20000), (4,), (2,), (2,)),
    "nearest_up_2": Layer("nearest", (1, 64, 56, 56), (112, 112)),
    "nearest_down": Layer("nearest", (1, 3, 720, 1280), (224, 224)),
    "linear_up_2": Layer("linear", (1, 64, 56, 56), (112, 112)),
    "linear_down": Layer("linear", (1, 3, 720, 1280), (224, 224)),
    "uniform": Layer("uniform", IMAGE),
    "normal": Layer("normal", IMAGE),
}
GPU_BATCH = 32


def wall_time(action: Callable[[], object]) -> float:
    """The least of many runs, in microseconds."""
    times: list[float] = []
    while len(times) < 3 or sum(times) < 0.05:
        start = time.perf_counter()
        action()
        times.append(time.perf_counter() - start)
    return min(times) * 1e6


def graph_time(action: Callable[[], object]) -> float:
    repeats = 10
    graph = torch.cuda.CUDAGraph()
    action()
    graph.capture_begin()
    for _ in range(repeats):
        action()
    graph.capture_end()

    def replay() -> None:
        graph.replay()
        torch.cuda.synchronize()

    return wall_time(replay) / repeats


def onnx_node(layer: Layer, out: torch.Tensor) -> tuple[str, list[Any], dict[str, Any]]:
    """The operator, its constant inputs and its attributes."""
    if layer.op in PADS:
        mode = {"replicate": "edge", "circular": "wrap"}.get(layer.op, layer.op)
        return "Pad", [numpy.array([0, 0, *layer.first, 0, 0, *layer.second]), numpy.array(FILL, "f")], {"mode": mode}
    if layer.op == "stack":
        return "Concat", [], {"axis": layer.first[0]}
    if layer.op == "avg_pool" and layer.first == layer.shape[2:]:
        return "GlobalAveragePool", [], {}
    if layer.op.endswith("pool"):
        window = {"kernel_shape": layer.first, "strides": layer.second, "pads": layer.padding * 2}
        return (
            ("MaxPool", [], window)
            if layer.op == "max_pool"
            else ("AveragePool", [], {**window, "count_include_pad": 1})
        )
    if layer.op in ("uniform", "normal"):
        return f"Random{layer.op.title()}Like", [], {}
    nearest = {"mode": "nearest", "coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    return "Resize", [None, None, numpy.array(out.shape)], {"mode": "linear"} if layer.op == "linear" else nearest


def by_onnxruntime(layer: Layer, x: torch.Tensor, out: torch.Tensor) -> Callable[[], object]:
    import onnxruntime  # type: ignore[import-untyped]
    from onnx import TensorProto, helper, numpy_helper

    op, constants, attributes = onnx_node(layer, out)
    parts = [part.unsqueeze(layer.first[0]) for part in x] if layer.op == "stack" else [x]
    inputs = [helper.make_tensor_value_info(f"x{i}", TensorProto.FLOAT, part.shape) for i, part in enumerate(parts)]
    names = [value.name for value in inputs] + ["" if value is None else f"c{i}" for i, value in enumerate(constants)]
    stored = [numpy_helper.from_array(value, f"c{i}") for i, value in enumerate(constants) if value is not None]
    outputs = [helper.make_tensor_value_info("y", TensorProto.FLOAT, out.shape)]
    graph = helper.make_graph([helper.make_node(op, names, ["y"], **attributes)], op, inputs, outputs, stored)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)], ir_version=9)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    binding = session.io_binding()
    for value, part in zip(inputs, parts, strict=True):
        binding.bind_cpu_input(value.name, part.numpy())
    binding.bind_output("y", "cpu", 0, numpy.float32, out.shape, out.data_ptr())
    return partial(session.run_with_iobinding, binding)


def report(name: str, ours: float, theirs: float) -> None:
    print(f"{name:40}{ours:10.1f}{theirs:10.1f}{theirs / ours:8.2f}", flush=True)


def time_layer(driver: Driver, name: str, layer: Layer) -> None:
    x = layer.input(driver.device)
    out = layer.laid_out(layer.by_pytorch(x))
    call = layer.call(x, out)
    if layer.op in ("stack", "max_pool", "avg_pool"):
        call.out = None
    ours = partial(driver.run, call)
    if driver.device == "cuda":
        report(name, graph_time(ours), graph_time(partial(layer.by_pytorch, x)))
    else:
        report(name, wall_time(ours), wall_time(by_onnxruntime(layer, x, out)))


def time_on_gpu(driver: Driver, name: str, layer: Layer) -> None:
    shape = list(layer.shape)
    shape[1 if layer.op == "stack" else 0] = GPU_BATCH
    has_layouts = len(shape) > 3 and layer.op not in ("stack", "uniform", "normal")
    for dtype, label in (torch.float32, "f32"), (torch.float16, "f16"):
        for last in (False, True) if has_layouts else (False,):
            variant = replace(layer, shape=tuple(shape), dtype=dtype, channels_last=last)
            time_layer(driver, f"{name}_{label}{'_last' if last else ''}", variant)


def main() -> None:
    driver = Driver(__doc__)
    torch.set_num_threads(1)
    if driver.device == "cuda":
        torch.cuda.set_stream(torch.cuda.Stream())
    print(f"{'Microseconds':40}{'tenweld':>10}{'peer':>10}{'speed':>8}")
    for name, layer in LAYERS.items():
        (time_on_gpu if driver.device == "cuda" else time_layer)(driver, name, layer)
    for count in 1000, 30000:
        for field in 300, 3000:
            boxes = Boxes(count, field, 0.5, driver.device)
            theirs = partial(torchvision.ops.nms, boxes.corners, boxes.scores, boxes.iou)
            report(
                f"nms_{count}_keeps_{len(theirs())}", wall_time(partial(driver.run, boxes.call())), wall_time(theirs)
            )


if __name__ == "__main__":
    main()
