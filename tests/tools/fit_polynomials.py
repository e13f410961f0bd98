#!/usr/bin/env python3
"""Fits the polynomials of the CPU's math functions and prints them as a header. Needs mpmath.

tests/tools/fit_polynomials.py | clang-format > include/tenweld/backend/cpu/math/coefficients.hpp
"""
from collections import namedtuple

from mpmath import (atan, atanh, cos, cot, erf, erfc, exp, expm1, log, matrix, mp, mpf, pi, qr_solve, sin, sqrt,
                    tanh, workprec)

mp.prec = 256
NODES = 96
TANH_SHIFT = mpf(5) / 8  # the pieces of tanh are the eighths of the octaves of x + TANH_SHIFT
TANH_PIECE_TERMS = 5

# `target(u)` is what the polynomial approximates on [low, high], and `weight(u)` turns its error into the result's.
# `high` may depend on the bits of the type.
Fit = namedtuple("Fit", "name formula float_terms double_terms low high target weight")


def of_root(f):
    """A function of u = x^2, given as one of x."""
    return lambda u: f(sqrt(u))


FITS = [
    Fit("exp", "e^x = 1 + x + x^2 P(x)", 5, 10, -0.35, 0.35,
        lambda x: (expm1(x) - x) / x**2, lambda x: x**2 / abs(expm1(x))),
    Fit("tanh", "(e^2x - 1) / 2 = x + x^2 P(x)", 5, 10, -0.175, 0.175,
        lambda x: (expm1(2 * x) / 2 - x) / x**2, lambda x: 2 * x**2 / abs(expm1(2 * x))),
    Fit("sigmoid", "2^64 e^-x = 2^64 (1 - x) + x^2 P(x)", 5, 10, -0.35, 0.35,
        lambda x: 2**64 * (expm1(-x) + x) / x**2, lambda x: x**2 / (2**64 * exp(-x))),
    Fit("log", "2 atanh(x) = 2x + x^3 P(x^2)", 3, 7, 0, 0.0295,
        of_root(lambda x: 2 * (atanh(x) - x) / x**3), lambda u: u / 2),
    Fit("wide_log", "2 atanh(x) = 2x + 2/3 x^3 + x^5 P(x^2)", 3, 8, 0, 0.0295,
        of_root(lambda x: 2 * (atanh(x) - x - x**3 / 3) / x**5), lambda u: u**2 / 2),
    Fit("sin", "sin(x) = x + x^3 P(x^2)", 3, 6, 0, 0.63,
        of_root(lambda x: (sin(x) - x) / x**3), of_root(lambda x: x**3 / sin(x))),
    Fit("cos", "cos(x) = 1 + x^2 P(x^2)", 4, 7, 0, 0.63,
        of_root(lambda x: (cos(x) - 1) / x**2), of_root(lambda x: x**2 / cos(x))),
    Fit("cot", "x cot(x) = 1 + x^2 P(x^2)", 4, 9, 0, 0.63,
        of_root(lambda x: (x * cot(x) - 1) / x**2), of_root(lambda x: x / cot(x))),
    Fit("atan", "atan(x) = x + x^3 P(x^2)", 8, 20, 0, 1,
        of_root(lambda x: (atan(x) - x) / x**3), of_root(lambda x: x**3 / atan(x))),
    Fit("erf", "erf(x) = x + x P(x^2)", 7, 12, 0, 1,
        of_root(lambda x: erf(x) / x - 1), of_root(lambda x: x / erf(x))),
    Fit("erfc", "erfc(1 + x) = P(x)^4", 9, 21, 0, {24: 3, 53: 5},
        lambda x: erfc(1 + x) ** 0.25, lambda x: 4 * erfc(1 + x) ** 0.75),
]


def rounded(value, bits):
    with workprec(bits):
        return +value


def fit(spec, terms, bits):
    """Least squares at Chebyshev nodes, which is close to minimax. Returns the coefficients and the largest error.

    The coefficients are rounded one at a time, so that the later ones make up for it.
    """
    low, high = mpf(spec.low), mpf(spec.high[bits] if isinstance(spec.high, dict) else spec.high)
    nodes = [low + (high - low) * (1 + cos(pi * (i + 0.5) / NODES)) / 2 for i in range(NODES)]
    powers = matrix([[spec.weight(u) * u**k for k in range(terms)] for u in nodes])
    residual = matrix([spec.weight(u) * spec.target(u) for u in nodes])
    coefficients = []
    for k in range(terms):
        coefficients.append(rounded(qr_solve(powers[:, k:], residual)[0][0], bits))
        residual -= powers[:, k] * coefficients[k]
    return coefficients, max(abs(r) for r in residual)


def print_table(type_name, bits, literal):
    print(f"template <>\nstruct coefficients<{type_name}> {{")
    for spec in FITS:
        values, error = fit(spec, getattr(spec, f"{type_name}_terms"), bits)
        print(f"// {spec.formula}, within 2^{float(log(error, 2)):.1f}")
        print(f"static constexpr {type_name} {spec.name}[] = {{{', '.join(literal % float(v) for v in values)}}};")
    print("};\n")


def fit_tanh_piece(low, high):
    """Returns a centre whose tanh is close to a float, the coefficients about it, and the largest error."""
    if low == 0:
        spec = Fit(None, None, None, None, low, high, lambda x: tanh(x) / x, lambda x: x / tanh(x))
        values, error = fit(spec, TANH_PIECE_TERMS - 1, 24)
        return 0, [0] + values, error
    centre = rounded(atanh(rounded(tanh((low + high) / 2), 24)), 24)
    spec = Fit(None, None, None, None, low - centre, high - centre,
               lambda t: tanh(centre + t), lambda t: 1 / tanh(centre + t))
    return centre, *fit(spec, TANH_PIECE_TERMS, 24)


def listed(values):
    return "{" + ", ".join("%.8eF" % float(rounded(mpf(v), 24)) for v in values) + "}"


def print_tanh_pieces():
    pieces = {}
    for eighth in range(-6, 26):  # counted from 1.0, whose exponent ends in the bits 11
        width = mpf(2) ** (eighth // 8 - 3)
        low = width * (8 + eighth % 8) - TANH_SHIFT
        pieces[(24 + eighth) % 32] = fit_tanh_piece(low, low + width)
    centres, terms, errors = zip(*(pieces[i] for i in range(32)))

    print(f"/// tanh(x) = P(x - centre), within 2^{float(log(max(errors), 2)):.1f}.",
          "Bits 20 to 24 of x + shift number x's piece, so 0 is in piece 18.")
    print(f"struct tanh_pieces {{\nstatic constexpr float shift = {float(TANH_SHIFT)}F;")
    print(f"alignas(64) static constexpr float centres[32] = {listed(centres)};")
    print(f"alignas(64) static constexpr float terms[][32] = {{{', '.join(map(listed, zip(*terms)))}}};\n}};\n")


def print_exp_steps():
    exact = [2 ** (mpf(i) / 32) for i in range(32)]
    print("/// 2^(i / 32) = powers[i] e^shortfalls[i]\nstruct exp_steps {")
    print("// NOLINTBEGIN(modernize-use-std-numbers): the square root of 2 is one entry like the others")
    print(f"alignas(64) static constexpr float powers[32] = {listed(exact)};")
    print("// NOLINTEND(modernize-use-std-numbers)")
    print(f"alignas(64) static constexpr float shortfalls[32] = {listed(log(x / rounded(x, 24)) for x in exact)};\n}};\n")


print("""// Written by tests/tools/fit_polynomials.py. Each list begins with the constant term.
#pragma once

#include "tenweld/base/config.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::simd {

template <class T>
struct coefficients;
""")
print_table("float", 24, "%.8eF")
print_table("double", 53, "%.16e")
print_tanh_pieces()
print_exp_steps()
print("}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::simd")
