// The device tags. They are plain values: making one touches no hardware.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>

#include "tenweld/base/errors.hpp"

struct CUstream_st;

namespace tenweld::inline v1 {

/// `cudaStream_t`, spelled so that a file without CUDA's headers can hold one.
using stream_t = CUstream_st*;

/// The caller's own memory source. It must outlive the storage that it hands out.
class allocator {
 public:
  virtual ~allocator() = default;

  /// Memory that is aligned to 16 bytes and ready for work queued on `stream` (null on the cpu). May throw or return
  /// null, which becomes `out_of_memory`. `bytes` is never 0.
  virtual void* allocate(std::size_t bytes, stream_t stream) = 0;

  /// Work that is already queued on `stream` may still be using the memory. Must not throw.
  virtual void deallocate(void* pointer, std::size_t bytes, stream_t stream) = 0;
};

struct cpu {
  int threads = 0;  ///< 0: all that the process may use
  tenweld::allocator* allocator = nullptr;

  friend bool operator==(const cpu&, const cpu&) = default;
};

struct gpu {
  int ordinal = 0;
  stream_t stream = nullptr;
  tenweld::allocator* allocator = nullptr;

  friend bool operator==(const gpu&, const gpu&) = default;
};

template <class T>
concept device_tag = std::same_as<T, cpu> || std::same_as<T, gpu>;

namespace detail {

/// Where an op on operands of both tags runs: under the tighter thread limit, with the first allocator.
inline cpu common_device(const char* /*op*/, const cpu& a, const cpu& b) {
  const bool b_is_tighter = a.threads == 0 || (b.threads != 0 && b.threads < a.threads);
  return {b_is_tighter ? b.threads : a.threads, a.allocator != nullptr ? a.allocator : b.allocator};
}

/// Throws state_error unless the ordinals and streams agree.
inline gpu common_device(const char* op, const gpu& a, const gpu& b) {
  if (a.ordinal != b.ordinal) {
    fail<state_error>(op, "the operands are on gpu ", a.ordinal, " and gpu ", b.ordinal,
                      "; copy one over with to(x, device)");
  }
  if (a.stream != b.stream) {
    fail<state_error>(op, "the operands are on streams ", address{a.stream}, " and ", address{b.stream},
                      "; bring one to the other's stream with on(x, device)");
  }
  return {a.ordinal, a.stream, a.allocator != nullptr ? a.allocator : b.allocator};
}

}  // namespace detail

inline namespace TENWELD_CONFIG {
namespace impl {

/// Guards an op's body, so that a gpu op outside nvcc gives one short error.
template <class Device>
constexpr bool can_compute() {
  constexpr bool compiler_serves_device = std::same_as<Device, cpu> || TENWELD_HAS_CUDA;
  static_assert(compiler_serves_device, "tenweld: gpu ops need CUDA. Move this code to a .cu file and use nvcc.");
  return compiler_serves_device;
}

}  // namespace impl
}  // namespace TENWELD_CONFIG
}  // namespace tenweld::inline v1
