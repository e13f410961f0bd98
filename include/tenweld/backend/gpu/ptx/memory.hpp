// Loads, stores and addresses in the forms that the compiler does not choose by itself.
#pragma once

#include "tenweld/base/elements.hpp"
#include "tenweld/layout/shape.hpp"

#if TENWELD_HAS_CUDA

#include <concepts>
#include <cstddef>
#include <cstdint>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend {

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 800
inline constexpr bool is_turing = true;
#else
inline constexpr bool is_turing = false;
#endif

TENWELD_DEVICE std::uint32_t shared_address(const void* pointer) {
  return static_cast<std::uint32_t>(__cvta_generic_to_shared(pointer));
}

/// One access of 8 or 16 aligned bytes.
template <int Bytes>
TENWELD_DEVICE void ld_global(std::uint32_t (&w)[4], const std::byte* address) {
  if constexpr (Bytes == 16) {
    asm volatile("ld.global.v4.u32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(w[0]), "=r"(w[1]), "=r"(w[2]), "=r"(w[3])
                 : "l"(address));
  } else {
    asm volatile("ld.global.v2.u32 {%0, %1}, [%2];" : "=r"(w[0]), "=r"(w[1]) : "l"(address));
  }
}

/// Likewise, in global or in shared memory.
template <int Bytes>
TENWELD_DEVICE void ld_generic(std::uint32_t (&w)[4], const std::byte* address) {
  if constexpr (Bytes == 16) {
    asm volatile("ld.v4.u32 {%0, %1, %2, %3}, [%4];" : "=r"(w[0]), "=r"(w[1]), "=r"(w[2]), "=r"(w[3]) : "l"(address));
  } else {
    asm volatile("ld.v2.u32 {%0, %1}, [%2];" : "=r"(w[0]), "=r"(w[1]) : "l"(address));
  }
}

template <int Bytes>
TENWELD_DEVICE void st_global(std::byte* address, const std::uint32_t (&w)[4]) {
  if constexpr (Bytes == 16) {
    asm volatile("st.global.v4.u32 [%4], {%0, %1, %2, %3};" ::"r"(w[0]), "r"(w[1]), "r"(w[2]), "r"(w[3]), "l"(address));
  } else {
    asm volatile("st.global.v2.u32 [%2], {%0, %1};" ::"r"(w[0]), "r"(w[1]), "l"(address));
  }
}

TENWELD_DEVICE void st_global_pair(std::byte* address, std::uint64_t first, std::uint64_t second) {
  asm volatile("st.global.v2.u64 [%2], {%0, %1};" ::"l"(first), "l"(second), "l"(address));
}

TENWELD_DEVICE void st_shared(std::uint32_t address, const uint4& w) {
  asm volatile("st.shared.v4.u32 [%0], {%1, %2, %3, %4};" ::"r"(address), "r"(w.x), "r"(w.y), "r"(w.z), "r"(w.w));
}

/// The Size bytes at `first + offset`, or 0 if `absent` has a bit. Given a branch, the compiler would work out `first`
/// again inside each.
template <int Size>
TENWELD_DEVICE auto ld_global_unless(const std::byte* first, int offset, std::uint32_t absent) {
  unsigned_of_size<largest(Size, 4)> bits = 0;
#define TENWELD_LOAD(type, constraint)                                                                      \
  asm("{ .reg .pred exists; .reg .u64 address; setp.eq.u32 exists, %3, 0; mad.wide.s32 address, %2, 1, %1;" \
      " @exists ld.global.nc." type " %0, [address]; }"                                                     \
      : constraint(bits)                                                                                    \
      : "l"(first), "r"(offset), "r"(absent))
  if constexpr (Size == 2) TENWELD_LOAD("u16", "+r");
  if constexpr (Size == 4) TENWELD_LOAD("u32", "+r");
  if constexpr (Size == 8) TENWELD_LOAD("u64", "+l");
#undef TENWELD_LOAD
  return bits;
}

TENWELD_DEVICE void prefetch_l2(const std::byte* address) { asm volatile("prefetch.global.L2 [%0];" ::"l"(address)); }

/// `first + index * stride` in one instruction, where the compiler would take three.
TENWELD_DEVICE std::byte* mad_wide(int index, int stride, const std::byte* first) {
  std::byte* address = nullptr;
  asm("mad.wide.s32 %0, %1, %2, %3;" : "=l"(address) : "r"(index), "r"(stride), "l"(first));
  return address;
}

/// The compiler would rather work an address out again at each use than keep it.
template <class Address>
  requires(sizeof(Address) == 8)
TENWELD_DEVICE Address pinned(Address address) {
  asm("" : "+l"(address));
  return address;
}

template <class Index>
  requires(sizeof(Index) == 4)
TENWELD_DEVICE Index pinned(Index index) {
  asm("" : "+r"(index));
  return index;
}

/// Keeps the compiler from moving the work that gave a float down into a loop that uses it.
template <class T>
TENWELD_DEVICE T computed_here(T value) {
  if constexpr (std::same_as<T, float>) asm volatile("" : "+f"(value));
  if constexpr (std::same_as<T, double>) asm volatile("" : "+d"(value));
  return value;
}

/// In a rare branch, keeps the compiler from running it every time under a predicate.
TENWELD_DEVICE void stay_a_branch() { asm volatile(""); }

/// `threadIdx.x`, from which the compiler keeps nothing that it has worked out before.
TENWELD_DEVICE int fresh_thread_index() {
  int thread = 0;
  asm volatile("mov.u32 %0, %%tid.x;" : "=r"(thread));
  return thread;
}

/// `blockIdx.x`, from which the compiler keeps nothing that it has worked out before.
TENWELD_DEVICE std::uint32_t fresh_block_index() {
  std::uint32_t block = 0;
  asm volatile("mov.u32 %0, %%ctaid.x;" : "=r"(block));
  return block;
}

/// Hides how an address was found, or the compiler would add up its parts again for each offset from it.
TENWELD_DEVICE const std::byte* opaque(const std::byte* address) {
  asm("" : "+l"(address));
  return address;
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend

#endif
