// Stacking along an inner axis on the GPU, where one part alone would fill only some of each sector that it writes.
#pragma once

#include "tenweld/backend/gpu/footprint.hpp"
#include "tenweld/backend/gpu/tuning.hpp"
#include "tenweld/backend/gpu/vec.hpp"
#include "tenweld/ops/layers/gpu/indexing.hpp"

#if TENWELD_HAS_CUDA

#include <cstddef>
#include <cstdint>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl {
namespace gpu_backend {

/// The result is [rows, Count, inner], and each part [rows, inner].
template <int Count>
struct interleaving {
  const void* parts[Count];
  divider inner;
  std::uint32_t size;
};

/// A thread writes one vec.
template <int Size, int Count>
__global__ void __launch_bounds__(gpu_tuning::block_threads)
    interleave_kernel(const __grid_constant__ interleaving<Count> shape, std::byte* out) {
  using item = unsigned_of_size<Size>;
  constexpr int length = 16 / Size;
  const auto first = thread_number<std::uint32_t>() * length;
  if (first >= shape.size) return;
  vec<Size, length> values;
#pragma unroll
  for (int i = 0; i < length; ++i) {
    std::uint32_t slot = lesser(first + i, shape.size - 1);
    const std::uint32_t column = shape.inner.split(slot);
    values.put(i, static_cast<const item*>(shape.parts[slot % Count])[slot / Count * shape.inner.divisor() + column]);
  }
  store_up_to(out + std::size_t{first} * Size, values, shape.size - first);
}

}  // namespace gpu_backend

/// Each part is a `dense_source`. `size` is from 1 to `max_kernel_steps`.
template <class T, class... Parts>
void interleave(const char* op, const gpu& device, T* out, std::int64_t size, std::int64_t inner,
                const Parts&... parts) {
  constexpr int count = sizeof...(Parts);
  constexpr int per_block = gpu_tuning::block_threads * 16 / sizeof(T);
  footprint<gpu> used(op, device);
  (used.reads(parts.bytes()), ...);
  used.writes(span_at(out, static_cast<std::size_t>(size) * sizeof(T)), covers::whole);
  launch(op, device, &gpu_backend::interleave_kernel<sizeof(T), count>,
         {divide_up(size, per_block), gpu_tuning::block_threads},
         {{parts.data...}, divider(inner), static_cast<std::uint32_t>(size)}, reinterpret_cast<std::byte*>(out));
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl

#endif
