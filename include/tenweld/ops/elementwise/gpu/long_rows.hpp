// The elementwise kernel for long rows with broadcast or scattered inputs. A warp takes a chunk that lies in at most
// two rows, so it finds each operand once and not once a vec. Otherwise that arithmetic would outlast the memory.
#pragma once

#include "tenweld/backend/gpu/evaluator.hpp"
#include "tenweld/backend/gpu/runtime.hpp"
#include "tenweld/backend/gpu/tuning.hpp"
#include "tenweld/backend/gpu/warp.hpp"

#if TENWELD_HAS_CUDA

#include <cstddef>
#include <cstdint>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend {

/// Whether the output is dense, every contiguous row is aligned, and offsets fit 32 bits.
[[gnu::noinline]] inline bool has_long_rows(const loop& nest, int length, std::uint32_t chunk_length) {
  bool fits = nest.rank <= 3 && nest.extents[0] >= chunk_length && is_dense(nest.operands[0], nest);
  for (const operand& x : nest) {
    const byte_span span = span_of(x, nest);
    const std::int64_t vec_bytes = length * x.element_size;
    const bool rows_aligned =
        is_dense(x, nest) || (nest.extents[0] % length == 0 && (x.strides[1] | x.strides[2]) % vec_bytes == 0);
    const bool aligned = rows_aligned && reinterpret_cast<std::intptr_t>(x.data) % vec_bytes == 0;
    const bool in_reach = is_dense(x, nest) || span.end - span.begin <= highest<std::int32_t>;
    fits = fits && in_reach && !x.reach.indirect && (x.strides[0] != x.element_size || aligned);
  }
  return fits;
}

template <class Program>
struct row_chunks {
  using bound = evaluator<Program>;
  static constexpr int length = bound::length;
  static constexpr int vecs =
      largest(1, gpu_tuning::chunk_steps_per_lane / largest(4, length) / divide_up(bound::input_count, 4));
  static constexpr std::uint32_t chunk_length = warp_size * vecs * length;

  /// A warp's steps, counted from the first.
  struct chunk {
    location start;
    std::uint32_t last;
    bool is_plain;  ///< whole, and within one row
  };

  TENWELD_DEVICE static std::uint32_t first_of_vec(int i) {
    return static_cast<std::uint32_t>((i * warp_size + lane_index()) * length);
  }

  template <int Size>
  struct loaded {
    vec<Size, length> parts[vecs];
  };

  template <int Size>
  TENWELD_DEVICE static loaded<Size> load_chunk(const device_operand& x, const geometry& shape, const chunk& own) {
    using part = vec<Size, length>;
    // Offsets wrap in 32 bits on the way, and come out right because the operand's span fits.
    const auto offset_of = [&](std::uint32_t column, std::uint32_t row, std::uint32_t outer) {
      return column * static_cast<std::uint32_t>(x.strides[0]) + row * static_cast<std::uint32_t>(x.strides[1]) +
             outer * static_cast<std::uint32_t>(x.strides[2]);
    };
    const location& at = own.start;
    const bool dense = x.along_row == pattern::dense;
    const std::uint32_t offset = offset_of(at.column, at.row, at.outer);
    std::byte* const first = dense ? x.data + std::size_t{at.step} * Size : x.data + static_cast<std::int32_t>(offset);

    const auto element = [first](std::uint32_t distance) {
      return global<typename part::item>(first + static_cast<std::int32_t>(distance));
    };
    const auto stride = static_cast<std::uint32_t>(x.strides[0]);

    loaded<Size> result;
    const auto fill = [&](const auto& item_of_step) {
#pragma unroll
      for (int i = 0; i < vecs * length; ++i) {
        result.parts[i / length].put(i % length, item_of_step(first_of_vec(i / length) + i % length));
      }
    };
    if (dense ? own.last == chunk_length - 1 : own.is_plain && x.along_row == pattern::contiguous) {
#pragma unroll
      for (int i = 0; i < vecs; ++i) result.parts[i] = part::read(first + first_of_vec(i) * Size);
    } else if (own.is_plain && x.along_row == pattern::repeated) {
      fill([same = element(0)](std::uint32_t /*step*/) { return same; });
    } else if (own.is_plain) {
      fill([&](std::uint32_t step) { return element(step * stride); });
    } else {
      const bool next_plane = at.row + 1 == shape.extents[1].divisor();
      const std::uint32_t next_row = offset_of(-at.room, next_plane ? 0 : at.row + 1, at.outer + (next_plane ? 1 : 0));
      const std::uint32_t jump = own.last < at.room ? 0 : next_row - offset;
      if (x.along_row == pattern::repeated) {
        fill([&, here = element(0), next = element(jump)](std::uint32_t step) { return step < at.room ? here : next; });
      } else {
        fill(
            [&](std::uint32_t step) { return element(lesser(step, own.last) * stride + (step < at.room ? 0 : jump)); });
      }
    }
    return result;
  }

  template <class... Inputs, int... Slots>
  TENWELD_DEVICE static void run_chunk(const bound& values, type_list<Inputs...> /*inputs*/,
                                       indices<Slots...> /*slots*/) {
    const std::uint32_t first_step =
        (blockIdx.x * (gpu_tuning::block_threads / warp_size) + static_cast<std::uint32_t>(warp_index())) *
        chunk_length;
    if (first_step >= values.shape.size) return;
    const std::uint32_t steps = lesser(values.shape.size - first_step, chunk_length);
    const location start = values.shape.locate(first_step, 1);
    const chunk own{start, steps - 1, start.room >= chunk_length};
    const tuple<loaded<sizeof(Inputs)>...> inputs{
        {load_chunk<sizeof(Inputs)>(values.operands[bound::first_input + Slots], values.shape, own)}...};
#pragma unroll
    for (int i = 0; i < vecs; ++i) {
      if (first_of_vec(i) >= steps) return;
      const location at = values.template locate<access::dense>(first_step + first_of_vec(i),
                                                                lesser<std::uint32_t>(steps - first_of_vec(i), length));
      values.template compute_and_store<access::dense>({{item_at<Slots>(inputs).parts[i]}...}, at);
    }
  }
};

template <class Program>
__global__ void __launch_bounds__(gpu_tuning::block_threads)
    long_rows_kernel(const __grid_constant__ evaluator<Program> values) {
  row_chunks<Program>::run_chunk(values, typename Program::inputs{}, indices_below<Program::inputs::size>{});
}

template <class Program>
void launch_long_rows(const char* op, const gpu& device, const loop& nest, const evaluator<Program>& values) {
  const std::int64_t block_steps =
      std::int64_t{gpu_tuning::block_threads / warp_size} * row_chunks<Program>::chunk_length;
  launch(op, device, &long_rows_kernel<Program>, {divide_up(nest.size(), block_steps), gpu_tuning::block_threads},
         values);
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend

#endif
