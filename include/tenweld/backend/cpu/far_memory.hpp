// How a line kernel reaches operands that outgrow the caches.
#pragma once

#include <cstdint>

#include "tenweld/backend/cpu/tuning.hpp"
#include "tenweld/layout/loop.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::host {

/// Whether to store a new output past the caches, which saves reading it first. It was measured to pay only on AMD's.
inline bool streaming_pays([[maybe_unused]] std::int64_t elements, [[maybe_unused]] std::int64_t element_size) {
#if defined(__x86_64__) && !defined(__CUDA_ARCH__)
  const std::int64_t counted = lesser(elements, cpu_tuning::streamed_bytes);  // so that the product cannot overflow
  return counted * element_size >= cpu_tuning::streamed_bytes && __builtin_cpu_is("amd");
#else
  return false;
#endif
}

/// Belongs to one thread. Others see what was streamed once it is destroyed.
struct far_memory {
  /// Whether the only output is worth streaming.
  bool may_stream;
  /// Whether the next call streams it. Its rows must then be whole, aligned packs.
  bool streams = false;
  /// For each operand, how many bytes past each pack to prefetch.
  std::int64_t ahead[max_operands];

  explicit far_memory(bool worth_streaming) : may_stream(worth_streaming) {}
  far_memory(const far_memory&) = delete;
  far_memory& operator=(const far_memory&) = delete;
  ~far_memory() {
#if defined(__x86_64__) && !defined(__CUDA_ARCH__)
    if (may_stream) asm volatile("sfence" : : : "memory");
#endif
  }
};

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::host
