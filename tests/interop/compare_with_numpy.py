#!/usr/bin/env python3
"""Compares printing and DLPack with NumPy's. Needs NumPy 2.3 or later and dlpack.h, and is no part of tests/run."""

import ctypes
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
FRESH, USED = b"dltensor_versioned", b"used_dltensor_versioned"
DEFAULTS = dict(precision=8, threshold=1000, edgeitems=3, linewidth=75)

python = ctypes.pythonapi
python.PyCapsule_GetPointer.restype = ctypes.c_void_p
python.PyCapsule_New.restype = ctypes.py_object


def load_driver():
    with tempfile.TemporaryDirectory() as folder:
        library = f"{folder}/driver.so"
        subprocess.run([os.environ.get("CXX", "c++"), "-std=c++20", "-shared", "-fPIC", f"-I{ROOT}/include",
                        f"-I{ROOT}/tests", ROOT / "tests/interop/numpy_driver.cpp", "-o", library], check=True)
        driver = ctypes.PyDLL(library)
    driver.text_of.restype = ctypes.c_char_p
    driver.transposed.restype = ctypes.c_void_p
    return driver


def hand_over(array):
    capsule = ctypes.py_object(array.__dlpack__(max_version=(1, 0)))
    managed = python.PyCapsule_GetPointer(capsule, FRESH)
    python.PyCapsule_SetName(capsule, USED)
    return ctypes.c_void_p(managed)


class Exported:
    def __init__(self, managed):
        self.managed = managed

    def __dlpack__(self, **_):
        return python.PyCapsule_New(ctypes.c_void_p(self.managed), FRESH, None)


def check_round_trip(driver):
    array = np.arange(12, dtype=np.float32).reshape(3, 4)[::-1, ::2]
    references = sys.getrefcount(array)
    back = np.from_dlpack(Exported(driver.transposed(hand_over(array))))
    assert np.shares_memory(back, array) and np.array_equal(back, array.T)
    assert sys.getrefcount(array) == references + 1
    del back
    assert sys.getrefcount(array) == references


def random_array(random):
    shape = random.choice([0, 1, 2, 3, 5, 7, 12, 30], size=random.integers(4), p=[0.02] + [0.14] * 7)
    scale = 10.0 ** random.choice([0, 0, 1, 2, 3, 5, 7, 9, -2, -4, -9, 30, -40, 200])
    values = random.uniform(random.choice([-1, 0.1]), 1, shape) * scale
    if random.random() < 0.5:
        values = np.round(values, random.integers(4))
    if random.random() < 0.3:
        values = np.where(random.random(shape) < 0.2, random.choice([np.nan, np.inf, -np.inf, -0.0], shape), values)
    return np.asarray(values).astype(random.choice(list("?leeffdd"))).T


def cases():
    for half in np.arange(1 << 15, dtype=np.uint16).view(np.float16):
        yield np.asarray(half), DEFAULTS
        yield np.array([half, 2], np.float16), DEFAULTS
    random = np.random.default_rng(0)
    for _ in range(5000):
        chosen = dict(precision=random.integers(12), threshold=random.integers(50), edgeitems=random.integers(1, 4),
                      linewidth=random.integers(5, 120))
        yield random_array(random), DEFAULTS if random.random() < 0.5 else chosen


def main():
    driver = load_driver()
    check_round_trip(driver)
    np.seterr(all="ignore")
    total = differing = 0
    for array, options in cases():
        with np.printoptions(**options):
            theirs = str(array)
        ours = driver.text_of(hand_over(array), ord(array.dtype.char), *map(int, options.values())).decode()
        total += 1
        differing += ours != theirs
        if ours != theirs and differing <= 10:
            print(f"{array.dtype}, {options}\nNumPy:\n{theirs}\ntenweld:\n{ours}\n")
    print(f"{total - differing} of {total} texts equal those of NumPy {np.__version__}")
    return differing != 0


if __name__ == "__main__":
    sys.exit(main())
