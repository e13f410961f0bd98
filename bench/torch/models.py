"""Times whole networks in tenweld and in their runtimes: onnxruntime on one core, or torch.compile in a CUDA graph.

Every result is first compared with PyTorch's in float32. Needs PyTorch, torchvision and safetensors, and for the cpu
onnx and onnxruntime.
"""

import argparse
import copy
import re
import statistics
import subprocess
import tempfile
import timeit
from collections.abc import Callable, Iterator
from itertools import product
from pathlib import Path

import numpy
import torch
from torch import Tensor, nn

import networks
from timing import report

NETWORKS = {"decoder": (networks.decoder, (1, 16)), "resnet18": (networks.resnet18, (1, 32))}
TOLERANCES = {"f32": 1e-4, "tf32": 1e-2, "f16": 1e-2}  # By norm.

Measured = tuple[str, float, Tensor]  # An implementation, its microseconds and its result.


def median_microseconds(call: Callable[[], object], calls: int = 1) -> float:
    return statistics.median(timeit.repeat(call, number=1, repeat=8)[1:]) * 1e6 / calls


def tenweld(program: str, name: str, kind: str, x: Tensor, folder: Path) -> Iterator[Measured]:
    for suffix in ("", "_last") if x.dim() == 4 else ("",):
        numpy.save(folder / "input.npy", (x.movedim(1, -1) if suffix else x).contiguous().numpy())
        time = float(subprocess.run([program, name + suffix, kind, folder], check=True, stdout=subprocess.PIPE).stdout)
        yield "tenweld" + suffix, time, torch.from_numpy(numpy.load(folder / "output.npy"))


def on_onnxruntime(network: nn.Module, x: Tensor, folder: Path) -> Iterator[Measured]:
    import onnxruntime  # A machine that only times the gpu need not have it.

    torch.onnx.export(network, (x,), folder / "network.onnx", input_names=["x"], dynamo=False)
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(folder / "network.onnx", settings, providers=["CPUExecutionProvider"])
    inputs = {"x": x.numpy()}
    time = median_microseconds(lambda: session.run(None, inputs))
    yield "onnxruntime", time, torch.from_numpy(session.run(None, inputs)[0])


def in_a_graph(network: nn.Module, x: Tensor, freezing: bool) -> tuple[float, Tensor]:
    torch.compiler.reset()
    compiled = torch.compile(network, dynamic=False, fullgraph=True, options={"freezing": freezing})
    for _ in range(3):
        compiled(x)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = compiled(x)

    def replays() -> None:
        for _ in range(20):
            graph.replay()
        torch.cuda.synchronize()

    return median_microseconds(replays, 20), y


def on_torch_compile(network: nn.Module, x: Tensor, kind: str) -> Iterator[Measured]:
    """With autotuned cuDNN: as the network is written, and with its channels last and its weights frozen."""
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = True
    dtype = torch.float16 if kind == "f16" else torch.float32
    network, x = copy.deepcopy(network), x.to("cuda", dtype)
    yield "torch_compile", *in_a_graph(network.to("cuda", dtype), x, freezing=False)
    if x.dim() == 3:
        network = networks.AsImages(network)
    else:
        x = x.contiguous(memory_format=torch.channels_last)
    network = network.to("cuda", dtype, memory_format=torch.channels_last)
    yield "torch_compile_frozen_last", *in_a_graph(network, x, freezing=True)


def measure(options: argparse.Namespace, name: str, kind: str, batch: int) -> Iterator[tuple[str, float]]:
    """Raises ValueError for a result that differs."""
    with tempfile.TemporaryDirectory() as temporary, torch.no_grad():
        folder = Path(temporary)
        torch.manual_seed(0)
        network, x = NETWORKS[name][0](batch, folder)
        expected = network(x[-1:])  # The last sample speaks for the batch.
        runs = [tenweld(options.program, name, kind, x, folder)] if options.only != "peers" else []
        if options.only != "tenweld":
            is_gpu = options.device == "gpu"
            runs.append(on_torch_compile(network, x, kind) if is_gpu else on_onnxruntime(network, x, folder))
        for implementation, time, y in (each for run in runs for each in run):
            error = float((y[-1:].cpu().float() - expected).norm() / expected.norm())
            if not error <= TOLERANCES[kind]:
                raise ValueError(f"{name} in {kind} from {implementation} differs by {error:.1e} of its norm")
            yield implementation, time


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", choices=["cpu", "gpu"])
    parser.add_argument("program", help="model_bench, built for that device")
    parser.add_argument("--filter", default="", metavar="REGEX", help="runs the cases whose names match")
    parser.add_argument("--only", choices=["tenweld", "peers"])
    parser.add_argument("--out", type=Path, metavar="JSON", help="also write the times as Google Benchmark does")
    options = parser.parse_args()

    kinds = ("tf32", "f16") if options.device == "gpu" else ("f32",)
    cases = {
        f"{options.device}/model/{name}_{kind}_batch_{batch}": (name, kind, batch)
        for name, (_, batches) in NETWORKS.items()
        for kind, batch in product(kinds, batches)
    }
    chosen = [case for case in cases if re.search(options.filter, case)]
    if not chosen:
        parser.error(f"the filter matches none of {', '.join(cases)}")
    report(((f"{case}/{own}", time) for case in chosen for own, time in measure(options, *cases[case])), options.out)


if __name__ == "__main__":
    main()
