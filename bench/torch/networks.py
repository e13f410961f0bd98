"""The networks of the `model` benchmarks in PyTorch, with seeded weights, and their files for tenweld."""

import copy
import json
from pathlib import Path

import numpy
import safetensors.torch
import torch
import torchvision
from torch import Tensor, nn
from torch.nn.functional import leaky_relu

FRAMES = 431  # Five seconds at 22,050 samples a second.


class ResBlock(nn.Module):  # type: ignore[misc]
    def __init__(self, channels: int, kernel: int, dilations: tuple[int, int]) -> None:
        super().__init__()
        self.convs = nn.ModuleList(
            nn.Conv1d(channels, channels, kernel, padding=kernel // 2 * each, dilation=each) for each in dilations
        )

    def forward(self, x: Tensor) -> Tensor:
        for conv in self.convs:
            x = conv(leaky_relu(x, 0.1)) + x
        return x


class Decoder(nn.Module):  # type: ignore[misc]
    """HiFi-GAN's generator, in the sizes of a Piper voice of medium quality."""

    def __init__(self) -> None:
        super().__init__()
        stages = ((128, 8), (64, 8), (32, 4))
        self.conv_pre = nn.Conv1d(192, 256, 7, padding=3)
        self.ups = nn.ModuleList(nn.ConvTranspose1d(2 * out, out, 2 * rate, rate, rate // 2) for out, rate in stages)
        self.resblocks = nn.ModuleList(
            ResBlock(out, *sizes) for out, _ in stages for sizes in ((3, (1, 2)), (5, (2, 6)), (7, (3, 12)))
        )
        self.conv_post = nn.Conv1d(32, 1, 7, padding=3)

    def forward(self, z: Tensor) -> Tensor:
        x = self.conv_pre(z)
        for i, up in enumerate(self.ups):
            x = up(leaky_relu(x, 0.1))
            x = sum(self.resblocks[3 * i + j](x) for j in range(3)) / 3
        return self.conv_post(leaky_relu(x)).tanh()


def decoder(batch: int, folder: Path) -> tuple[nn.Module, Tensor]:
    """Writes the files that examples/piper/export.py would. Returns the network and an input."""
    network = Decoder()
    numpy.savez(folder / "weights.npz", **{name: each.numpy() for name, each in network.state_dict().items()})
    convolutions = {
        name: {"strides": each.stride[0], "pads": each.padding[0], "dilations": each.dilation[0], "group": 1}
        for name, each in network.named_modules()
        if isinstance(each, nn.Conv1d | nn.ConvTranspose1d)
    }
    (folder / "voice.json").write_text(json.dumps({"convolutions": convolutions}))
    return network.eval(), torch.randn(batch, 192, FRAMES)


class AsImages(nn.Module):  # type: ignore[misc]
    """A copy of a 1-D network that works on images of one row, since only those can have their channels last."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = copy.deepcopy(network)
        for name, each in network.named_modules():
            if isinstance(each, nn.Conv1d | nn.ConvTranspose1d):
                kind = nn.Conv2d if isinstance(each, nn.Conv1d) else nn.ConvTranspose2d
                sizes = (1, *each.kernel_size), (1, *each.stride), (0, *each.padding)
                flat = kind(each.in_channels, each.out_channels, *sizes, dilation=(1, *each.dilation))
                flat.load_state_dict({"weight": each.weight.unsqueeze(2), "bias": each.bias})
                self.network.set_submodule(name, flat)

    def forward(self, x: Tensor) -> Tensor:
        return self.network(x.unsqueeze(2).contiguous(memory_format=torch.channels_last)).squeeze(2)


def resnet18(batch: int, folder: Path) -> tuple[nn.Module, Tensor]:
    """Likewise, with a safetensors file."""
    network = torchvision.models.resnet18()
    for each in network.modules():
        if isinstance(each, nn.BatchNorm2d):
            for values in (each.weight.data, each.running_var):
                values.uniform_(0.5, 1.5)
            for values in (each.bias.data, each.running_mean):
                values.normal_(0, 0.1)
    safetensors.torch.save_file(network.state_dict(), folder / "weights.safetensors")
    return network.eval(), torch.randn(batch, 3, 224, 224)
