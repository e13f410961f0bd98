// Finds the taps of one axis that reach an output, at any stride and dilation.
#pragma once

#include "tenweld/backend/gpu/lane.hpp"
#include "tenweld/layout/divider.hpp"
#include "tenweld/ops/conv/plan/problem.hpp"

#if TENWELD_HAS_CUDA

#include <cstdint>
#include <numeric>
#include <utility>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend {

struct direct_axis {
  divider out;
  int in;
  int kernel;
  int pad;
  int shift;  ///< in strides, that makes the padding of a transposed axis positive
  int stride;
  int dilation;
  divider shared;  ///< the greatest common divisor of those two
  divider period;  ///< between taps that reach one output of a transposed axis
  int reach;
  int inverse;  ///< of `reach`, modulo the period

  direct_axis() = default;
  explicit direct_axis(const conv_axis& axis)
      : out(axis.out),
        in(static_cast<int>(axis.in)),
        kernel(static_cast<int>(axis.kernel)),
        pad(static_cast<int>(axis.pad)),
        shift(static_cast<int>(divide_up(greater<std::int64_t>(-axis.pad, 0), axis.stride))),
        stride(static_cast<int>(axis.stride)),
        dilation(static_cast<int>(axis.dilation)),
        shared(std::gcd(axis.stride, axis.dilation)),
        period(axis.period()),
        reach(static_cast<int>(axis.reach())),
        inverse(modular_inverse(reach, period.divisor())) {}

  struct taps {
    int first;
    int step;
    int first_input;
    int input_step;
  };

  [[nodiscard]] TENWELD_DEVICE taps taps_of(int output, bool transposed) const {
    if (!transposed) return {0, 1, output * stride - pad, dilation};
    const auto step = static_cast<int>(period.divisor());
    auto rest = static_cast<std::uint32_t>(output + pad + shift * stride);
    if (dilation == 1) {
      const auto first = static_cast<int>(period.split(rest));
      return {first, step, static_cast<int>(rest) - shift, -1};
    }
    return dilated_taps_of(rest);
  }

 private:
  /// Not inlined, since it is long and rare.
  [[nodiscard]] __device__ __noinline__ taps dilated_taps_of(std::uint32_t uncropped) const {
    const auto step = static_cast<int>(period.divisor());
    const bool reached = shared.split(uncropped) == 0;
    const auto first =
        static_cast<int>(std::uint64_t{uncropped} * static_cast<std::uint64_t>(inverse) % period.divisor());
    if (!reached || first >= kernel) return {kernel, step, 0, 0};
    return {first, step, (static_cast<int>(uncropped) - first * reach) / step - shift, -reach};
  }

  static int modular_inverse(std::int64_t value, std::int64_t modulus) {
    std::int64_t result = 0;
    std::int64_t other = 1;
    for (std::int64_t a = modulus, b = value % modulus; b != 0; a = std::exchange(b, a % b)) {
      result = std::exchange(other, result - a / b * other);
    }
    return static_cast<int>((result + modulus) % modulus);
  }
};

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend

#endif
