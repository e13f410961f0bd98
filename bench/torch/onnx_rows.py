"""Times onnxruntime on the cpu's rows family, into outputs that exist. It needs onnx and onnxruntime."""

import argparse
import os
import statistics
import timeit
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
from onnx import TensorProto, helper

from reporting import report_with

SIZE = 2**22


def microseconds(op: str, length: int, inner: int, parameters: int, threads: int, **attributes: int) -> float:
    """Of `op` on [count, length, inner], which also takes so many vectors of `length`."""
    shape = [SIZE // (length * inner), length] + ([inner] if inner > 1 else [])
    shapes = {"x": shape} | {f"parameter_{i}": [length] for i in range(parameters)}
    graph = helper.make_graph(
        [helper.make_node(op, list(shapes), ["y"], **attributes)],
        op,
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, extents) for name, extents in shapes.items()],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, shape)],
    )
    model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 23)])
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
    random = np.random.default_rng(0)
    arrays = {name: random.uniform(-4, 4, extents).astype(np.float32) for name, extents in shapes.items()}
    binding = session.io_binding()
    for name, array in arrays.items():
        binding.bind_cpu_input(name, array)
    binding.bind_ortvalue_output("y", onnxruntime.OrtValue.ortvalue_from_numpy(np.ones(shape, np.float32)))
    return statistics.median(timeit.repeat(partial(session.run_with_iobinding, binding), number=3, repeat=6)[1:]) / 3e-6


def rows(threads: int) -> Iterator[tuple[str, float]]:
    for length in (8, 80, 768, 1000, 5120, 32000, 50257, 152064, 262144):
        yield f"softmax_{length}", microseconds("Softmax", length, 1, 0, threads, axis=1)
        yield f"log_softmax_{length}", microseconds("LogSoftmax", length, 1, 0, threads, axis=1)
        yield f"layer_norm_{length}", microseconds("LayerNormalization", length, 1, 2, threads, axis=1)
        yield f"rms_norm_{length}", microseconds("RMSNormalization", length, 1, 1, threads, axis=1)
    for length, inner in ((21, 4096), (256, 1024), (2048, 2048)):
        yield f"softmax_{length}x{inner}", microseconds("Softmax", length, inner, 0, threads, axis=1)
    for channels, positions in ((320, 4096), (1280, 256)):
        time = microseconds("GroupNormalization", channels, positions, 2, threads, num_groups=32)
        yield f"group_norm_first_{channels}x{positions}", time


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, metavar="JSON", help="also write the times as Google Benchmark does")
    options = parser.parse_args()
    times = (
        (f"cpu/rows/{case}_f32_{suffix}/onnxruntime", time)
        for suffix, threads in (("1t", 1), ("mt", os.cpu_count() or 1))
        for case, time in rows(threads)
    )
    report_with({"onnxruntime": onnxruntime.__version__}, times, options.out)


if __name__ == "__main__":
    main()
