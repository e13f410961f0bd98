// Checks indices that come from a tensor, inside a kernel of either device.
#pragma once

#include <concepts>
#include <cstdint>

#include "tenweld/base/errors.hpp"

namespace tenweld::inline v1::detail {

/// A bad index that a GPU kernel met. It lives in pinned memory, where the host finds it after a wait.
struct index_fault {
  const char* op;
  std::int64_t index;
  std::int64_t extent;
  const char* advice;
  bool is_untold = false;   ///< the host lowers this when it throws
  bool is_current = false;  ///< a graph lowers this before it runs the kernel again
};

[[noreturn]] inline void throw_index_fault(const index_fault& fault) {
  fail<index_error>(fault.op, "index ", fault.index, " is out of range for an extent of ", fault.extent,
                    "; the result is unspecified; ", fault.advice);
}

/// The indices of one axis.
struct index_check {
  const char* op;
  std::int64_t extent;
  index_fault* fault = nullptr;  ///< on a gpu, the launch's `footprint` sets it
  const char* advice = "keep indices in [-extent, extent)";

  /// Throws index_error on the cpu, and on a gpu has a read of the result throw it.
  TENWELD_HOST_DEVICE void report(std::int64_t index) const {
#if defined(__CUDA_ARCH__)
    *fault = {op, index, extent, advice, true, true};
#else
    throw_index_fault({op, index, extent, advice});
#endif
  }

  /// Counts a negative index from the end. Reports one that is out of range, and gives -1 for it.
  [[nodiscard]] TENWELD_HOST_DEVICE std::int64_t resolve(std::int64_t index) const {
    if (index >= -extent && index < extent) return index < 0 ? index + extent : index;
    report(index);
    return -1;
  }
};

template <class T>
concept index_element = std::signed_integral<T> && sizeof(T) >= 4;

template <class Index>
constexpr bool holds_indices() {
  constexpr bool is_index_type = index_element<Index>;
  static_assert(is_index_type, "tenweld: indices are int32 or int64. Use one of these types, or cast<int>(indices).");
  return is_index_type;
}

}  // namespace tenweld::inline v1::detail
