#!/usr/bin/env python3
"""Turns a single-speaker Piper voice into weights.npz and voice.json, for `examples/run piper`. Needs onnx."""

import argparse
import json
import unicodedata
from pathlib import Path
from typing import Any

import numpy
import onnx
from numpy.typing import NDArray


class Graph:
    """The export folds some weights into constants without names, so those are found by the nodes that read them."""

    def __init__(self, path: Path) -> None:
        graph = onnx.load(path).graph
        self.nodes: list[onnx.NodeProto] = list(graph.node)
        self.stored = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
        self.makers = {name: node for node in self.nodes for name in node.output}

    def reader_of(self, name: str, op: str) -> onnx.NodeProto:
        return next(node for node in self.nodes if node.op_type == op and name in node.input)

    def value_of(self, name: str) -> NDArray[Any]:
        if name in self.stored:
            return self.stored[name]
        node = self.makers[name]
        if node.op_type == "Constant":
            return onnx.numpy_helper.to_array(node.attribute[0].t)
        function = {"Identity": numpy.positive, "Neg": numpy.negative, "Exp": numpy.exp}[node.op_type]
        return numpy.asarray(function(self.value_of(node.input[0])))


def read_model(graph: Graph) -> tuple[dict[str, NDArray[Any]], dict[str, dict[str, int]]]:
    """The weights and the convolutions' options, by their names in PyTorch."""
    names = {name for node in graph.nodes for name in node.input}
    weights = {name: graph.value_of(name) for name in names if name.endswith(("gamma", "beta", "rel_k", "rel_v"))}
    weights["enc_p.emb.weight"] = graph.value_of(graph.reader_of("input", "Gather").input[0])

    shifted = graph.reader_of("dp.flows.0.m", "Sub").output[0]
    weights["dp.flows.0.m"] = graph.value_of("dp.flows.0.m")
    weights["dp.flows.0.logs"] = -numpy.log(graph.value_of(graph.reader_of(shifted, "Mul").input[1]))

    convolutions = {}
    for node in graph.nodes:
        if node.op_type not in ("Conv", "ConvTranspose"):
            continue
        _, weight, *bias = node.input
        name = bias[0].removesuffix(".bias") if bias else "dec.conv_post"
        weights[f"{name}.weight"] = graph.value_of(weight)
        weights[f"{name}.bias"] = graph.value_of(bias[0]) if bias else numpy.zeros(1, numpy.float32)
        given = {each.name: (each.ints or [each.i])[0] for each in node.attribute}
        convolutions[name] = {key: given[key] for key in ("strides", "pads", "dilations", "group")}
    return weights, convolutions


def read_alphabet(config: dict[str, Any]) -> dict[str, list[int]]:
    """Each symbol's ids, with the padding after them. Piper first takes accents apart, and folds the case of text."""
    ids: dict[str, list[int]] = config["phoneme_id_map"]
    replaced = config.get("phoneme_map", {})
    alphabet = {}
    for symbol in {*ids, *map(chr, range(0x20, 0x2000))}:
        parts = unicodedata.normalize("NFD", symbol.casefold() if config.get("phoneme_type") == "text" else symbol)
        known = [each for part in parts for each in replaced.get(part, [part]) if each in ids]
        if known:
            alphabet[symbol] = [number for each in known for number in ids[each] + ids["_"]]
    return alphabet


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("voice", type=Path, help="VOICE.onnx, with VOICE.onnx.json beside it")
    parser.add_argument("folder", type=Path)
    options = parser.parse_args()
    settings = Path(f"{options.voice}.json")
    for path in options.voice, settings:
        if not path.is_file():
            parser.error(f"there is no file {path}")
    config = json.loads(settings.read_text(encoding="utf-8"))
    if config["num_speakers"] > 1:
        parser.error("the voice has several speakers; choose one that has one")

    weights, convolutions = read_model(Graph(options.voice))
    ids = config["phoneme_id_map"]
    voice = {
        **config["inference"],
        "sample_rate": config["audio"]["sample_rate"],
        "phoneme_type": config.get("phoneme_type", "espeak"),
        "language": config["espeak"]["voice"],
        "first_ids": ids["^"] + ids["_"],
        "last_ids": ids["$"],
        "alphabet": read_alphabet(config),
        "convolutions": convolutions,
    }
    options.folder.mkdir(parents=True, exist_ok=True)
    arrays: dict[str, Any] = dict(sorted(weights.items()))
    numpy.savez(options.folder / "weights.npz", **arrays)
    (options.folder / "voice.json").write_text(json.dumps(voice, sort_keys=True))


if __name__ == "__main__":
    main()
