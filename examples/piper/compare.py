#!/usr/bin/env python3
"""Compares the example's sound without noise, and its time on one core, with onnxruntime's. Needs onnxruntime."""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import timeit
import wave
from pathlib import Path

import numpy
import onnxruntime  # type: ignore[import-untyped]

RUN = Path(__file__).resolve().parent.parent / "run"
PHONEMES = "ðə kwˈɪk bɹˈaʊn fˈɒks dʒˈʌmps ˌəʊvə ðə lˈeɪzi dˈɒɡ, ænd ðˈɛn ɹˈʌnz bˈak ˌɪntʊ ðə fˈɒɹɪst."  # noqa: RUF001
TOLERANCE = 1e-3


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("voice", help="VOICE.onnx")
    parser.add_argument("folder", type=Path, help="what export.py made of it")
    parser.add_argument("--gpu", action="store_true", help="runs the example on a GPU, if there is one")
    parser.add_argument("--program", help="the example, if it is already built")
    options = parser.parse_args()
    voice = json.loads((options.folder / "voice.json").read_text())
    ids = voice["first_ids"] + [each for symbol in PHONEMES for each in voice["alphabet"].get(symbol, [])]
    ids += voice["last_ids"]

    with tempfile.NamedTemporaryFile(suffix=".wav") as sound:
        command = [options.program] if options.program else [str(RUN), "piper"]
        command += [
            str(options.folder),
            "--noise=0",
            "--time",
            f"--ids={','.join(map(str, ids))}",
            f"--out={sound.name}",
        ]
        subprocess.run(command if options.gpu else [*command, "--threads=1"], check=True)
        with wave.open(sound.name) as file:
            ours = numpy.frombuffer(file.readframes(file.getnframes()), "<i2") / 32767

    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(options.voice, settings, providers=["CPUExecutionProvider"])
    scales = numpy.array([0, voice["length_scale"], 0], numpy.float32)
    inputs = {"input": numpy.array([ids]), "input_lengths": numpy.array([len(ids)]), "scales": scales}
    theirs = session.run(None, inputs)[0].ravel()
    times = timeit.repeat(lambda: session.run(None, inputs), number=1, repeat=7)
    print(f"onnxruntime takes {statistics.median(times) * 1000:.2f} ms on one core")

    print(f"{len(ours)} samples, and onnxruntime has {len(theirs)}")
    if len(ours) != len(theirs):
        return 1
    error = numpy.linalg.norm(ours - theirs) / numpy.linalg.norm(theirs)
    print(f"they differ by {error:.1e} of their norm")
    return 0 if error <= TOLERANCE else 1


if __name__ == "__main__":
    sys.exit(main())
