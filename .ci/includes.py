#!/usr/bin/env python3
"""Holds the headers to the include rules of docs/architecture.md."""

import graphlib
import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent / "include" / "tenweld"

# A file includes only from its own layer and those before it.
LAYERS = ["base", "layout", "tensor", "expr", "backend", "gemm", "ops", "io", "public", "interop"]

# Every family of ops may use this one, and no other.
SHARED_FAMILY = "elementwise"


def layer_of(header: Path) -> int:
    return LAYERS.index(header.parts[0] if len(header.parts) > 1 else "public")


def is_in(header: Path, folder: str) -> bool:
    return folder in header.with_suffix("").parts


def edge_faults(header: Path, included: Path) -> Iterator[str]:
    if layer_of(included) > layer_of(header):
        yield "a later layer"
    if (is_in(header, "cpu") and is_in(included, "gpu")) or (is_in(header, "gpu") and is_in(included, "cpu")):
        yield "the other device"
    if is_in(header, "plan") and is_in(included, "gpu"):
        yield "GPU code, which a plan must do without"
    if header.parts[0] == included.parts[0] == "ops" and included.parts[1] not in (header.parts[1], SHARED_FAMILY):
        yield "another family"


def text_faults(header: Path, text: str) -> Iterator[str]:
    if is_in(header, "plan") and re.search(r"#include <cu", text):
        yield "includes CUDA, which a plan must do without"
    if header.parts[0] == "gemm" and re.search(r"conv(?!er)", text, re.IGNORECASE):
        yield "names a convolution"
    if re.search(r"\basm\b", text) and not (is_in(header, "ptx") or header.parts[:2] == ("backend", "cpu")):
        yield "has assembly, which belongs in backend/cpu or backend/gpu/ptx"


def faults() -> Iterator[str]:
    graph: dict[Path, list[Path]] = {}
    for file in sorted(ROOT.rglob("*.hpp")):
        header, text = file.relative_to(ROOT), file.read_text()
        graph[header] = [Path(name) for name in re.findall(r'#include "tenweld/(.*)"', text)]
        yield from (f"{header} {fault}" for fault in text_faults(header, text))
        for included in graph[header]:
            yield from (f"{header} includes {included}, of {fault}" for fault in edge_faults(header, included))
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as cycle:
        yield "these include each other: " + ", ".join(map(str, cycle.args[1]))


if __name__ == "__main__":
    sys.exit("\n".join(faults()) or None)
