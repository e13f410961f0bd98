"""One call of a layer, as PyTorch runs it and as layers_driver.cpp does."""

import argparse
import ctypes
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
from torch.nn import functional

HERE = Path(__file__).resolve().parent
PADS = ("constant", "replicate", "reflect", "circular")
FILL = 1.5


class Call(ctypes.Structure):
    _fields_ = (
        ("op", ctypes.c_char_p),
        *((name, ctypes.c_void_p) for name in ("source", "scores", "labels", "out")),
        *((name, ctypes.c_int64 * 5) for name in ("shape", "out_shape")),
        *((name, ctypes.c_int64 * 3) for name in ("first", "second", "padding")),
        *((name, ctypes.c_int64) for name in ("ceil_mode", "channels_last", "is_half")),
        ("number", ctypes.c_double),
        ("stream", ctypes.c_void_p),
    )


class Driver:
    def __init__(self, description: str) -> None:
        parser = argparse.ArgumentParser(description=description)
        parser.add_argument("device", choices=["cpu", "cuda"])
        parser.add_argument("--driver", help="a shared library that is already built from layers_driver.cpp")
        options = parser.parse_args()
        self.device: str = options.device
        with tempfile.TemporaryDirectory() as folder:
            self._run = ctypes.CDLL(options.driver or self._build(f"{folder}/driver.so")).run_layer
        self._run.restype = ctypes.c_int64

    def _build(self, library: str) -> str:
        compiler = (
            ["nvcc", "-x", "cu", "-arch=native", "-Xcompiler=-fPIC"] if self.device == "cuda" else ["g++", "-fPIC"]
        )
        flags = ["-std=c++20", "-O2", "-shared", f"-I{HERE}/../../include"]
        subprocess.run([*compiler, *flags, HERE / "layers_driver.cpp", "-o", library], check=True)
        return library

    def run(self, call: Call) -> int:
        if self.device == "cuda":
            call.stream = torch.cuda.current_stream().cuda_stream
        answer: int = self._run(ctypes.byref(call))
        if answer < 0:
            raise RuntimeError("tenweld refused the call")
        return answer


@dataclass
class Layer:
    """The shape is channels first. The lists have an entry for each spatial axis, and mean what `layer_call` says."""

    op: str
    shape: tuple[int, ...]
    first: tuple[int, ...] = ()
    second: tuple[int, ...] = ()
    padding: tuple[int, ...] = ()
    ceil_mode: bool = False
    channels_last: bool = False
    dtype: torch.dtype = torch.float32

    def laid_out(self, x: torch.Tensor) -> torch.Tensor:
        return x.movedim(1, -1).contiguous().movedim(-1, 1) if self.channels_last else x.contiguous()

    def input(self, device: str) -> torch.Tensor:
        return self.laid_out(torch.randn(self.shape, device=device).to(self.dtype))

    def by_pytorch(self, x: torch.Tensor) -> torch.Tensor:
        dims = x.dim() - 2
        if self.op in PADS:
            widths = [width for ends in zip(self.first[::-1], self.second[::-1], strict=True) for width in ends]
            return functional.pad(x, widths, self.op, FILL if self.op == "constant" else None)
        if self.op == "repeat":
            for axis, count in enumerate(self.first):
                x = x.repeat_interleave(count, axis + 2) if count != 1 else x
            return x
        if self.op == "stack":
            return torch.stack([x[0], x[1]], self.first[0])
        if self.op.endswith("pool"):
            pool: Callable[..., torch.Tensor] = getattr(functional, f"{self.op}{dims}d")
            return pool(x, self.first, self.second, self.padding, ceil_mode=self.ceil_mode)
        if self.op in ("uniform", "normal"):
            return torch.rand_like(x) if self.op == "uniform" else torch.randn_like(x)
        mode = ("linear", "bilinear", "trilinear")[dims - 1] if self.op == "linear" else self.op
        return functional.interpolate(x, self.first, mode=mode)

    def call(self, x: torch.Tensor, out: torch.Tensor) -> Call:
        def filled(values: tuple[int, ...], missing: int) -> tuple[int, ...]:
            return (missing,) * (3 - len(values)) + values

        def shape_of(tensor: torch.Tensor) -> tuple[int, ...]:
            batch, channels, *rest = tensor.shape
            spatial = filled(tuple(rest), 1)
            return (batch, *spatial, channels) if self.channels_last else (batch, channels, *spatial)

        missing = 0 if self.op in PADS else 1
        lists = filled(self.first, missing), filled(self.second, missing), filled(self.padding, 0)
        flags = self.ceil_mode, self.channels_last, self.dtype == torch.float16
        pointers = x.data_ptr(), None, None, out.data_ptr()
        return Call(self.op.encode(), *pointers, shape_of(x), shape_of(out), *lists, *flags, FILL)


class Boxes:
    """Boxes of 20 to 120 pixels in a square field. No two scores are equal."""

    def __init__(self, count: int, field: float, iou: float, device: str) -> None:
        corner = torch.rand(count, 2, device=device) * field
        self.corners = torch.cat([corner, corner + 20 + 100 * torch.rand(count, 2, device=device)], 1)
        self.scores = torch.randperm(count, device=device).float()
        self.iou = iou

    def call(self) -> Call:
        return Call(b"nms", self.corners.data_ptr(), self.scores.data_ptr(), shape=(len(self.scores),), number=self.iou)
