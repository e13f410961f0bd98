// Division by a number known in advance, as a multiplication and a shift.
#pragma once

#include <cstdint>

#include "tenweld/base/config.hpp"

namespace tenweld::inline v1::detail {

/// The most steps that a 32-bit kernel is given.
inline constexpr std::int64_t max_kernel_steps = (std::int64_t{1} << 31) - (1 << 20);

inline constexpr int warp_size = 32;

/// For dividends below 2^31.
class divider {
 public:
  divider() = default;

  /// `divisor` is in [1, 2^31].
  explicit divider(std::int64_t divisor) : divisor_(static_cast<std::uint32_t>(divisor)) {
    if (divisor == 1) return;
    shift_ = static_cast<std::uint32_t>(32 - __builtin_clz(divisor_ - 1));
    magic_ = static_cast<std::uint32_t>((((std::uint64_t{1} << shift_) - divisor_) << 32) / divisor_ + 1);
  }

  [[nodiscard]] TENWELD_GENERIC std::uint32_t divisor() const { return divisor_; }

  [[nodiscard]] TENWELD_GENERIC std::uint32_t quotient(std::uint32_t n) const {
#if defined(__CUDA_ARCH__)
    return (__umulhi(n, magic_) + n) >> shift_;
#else
    return (static_cast<std::uint32_t>(std::uint64_t{n} * magic_ >> 32) + n) >> shift_;
#endif
  }

  /// Returns the remainder, and leaves the quotient in `n`.
  TENWELD_GENERIC std::uint32_t split(std::uint32_t& n) const {
    const std::uint32_t whole = n;
    n = quotient(whole);
    return whole - n * divisor_;
  }

 private:
  std::uint32_t divisor_ = 1;
  std::uint32_t magic_ = 0;
  std::uint32_t shift_ = 0;
};

}  // namespace tenweld::inline v1::detail
