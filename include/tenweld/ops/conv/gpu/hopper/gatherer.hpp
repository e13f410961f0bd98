// Fills a tile's stages from an input that the copy engine cannot read. Four warps gather each row's window, as
// windows.hpp describes it, and only the weights are copied.
#pragma once

#include "tenweld/ops/conv/gpu/hopper/tile.hpp"

#if TENWELD_HAS_CUDA

#include <cstddef>
#include <cstdint>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::simt {

/// Each warp lists the elements of a line for itself.
inline constexpr int element_list_bytes = line_bytes / 2 * sizeof(window_element);

template <class Kind>
class stage_gatherer {
 public:
  TENWELD_DEVICE stage_gatherer(const streamed_tile& tile, std::byte* list)
      : tile_(tile), elements_(reinterpret_cast<window_element*>(list)) {}

  TENWELD_DEVICE void fill_stages(stage_ring& ring) const {
    const streamed_conv& conv = tile_.conv;
    const auto thread = static_cast<int>(threadIdx.x % (filling_warps * warp_size));
#pragma unroll 1
    for (int line = tile_.first_line(), end = line + tile_.stage_count; line < end; ++line) {
#pragma unroll
      for (int i = 0; i < line_length; i += warp_size) {
        elements_[i + lane_index()] = conv.window.element(line * line_length + i + lane_index());
      }
      __syncwarp();
      const copy_target stage = ring.claim();
      if (thread == 0) tile_.copy_weights(stage, {}, line);
#pragma unroll 1
      for (int row = thread; tile_.has_row(row); row += filling_warps * warp_size) {
        const window_pixel pixel = locate(row);
#pragma unroll 1
        for (int first = 0; first < line_length; first += batch) {
          gather(stage.after(row * line_bytes).address, pixel, first, line * line_length + first < conv.window.size);
        }
      }
      asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
      __syncwarp();
      stage_ring::hand_over(stage, thread == 0 ? conv.form.columns * line_bytes : 0);
    }
  }

 private:
  using T = typename Kind::element;
  static constexpr int line_length = line_units * cell_length<T>;
  static constexpr int batch = 32;  ///< loads that a thread has in flight

  [[nodiscard]] TENWELD_DEVICE window_pixel locate(int row) const {
    const streamed_conv& conv = tile_.conv;
    int at[conv_rank];
    tile_.locate_input(tile_.first_row + row, at);
    const std::byte* first =
        conv.x.data + tile_.group * conv.x.group_stride + at[batch_axis] * conv.x.strides[batch_axis];
#pragma unroll
    for (int i = 0; i < spatial_axes; ++i) first += at[i] * conv.x.strides[i];
    return {first, conv.window.places_outside(at)};
  }

  TENWELD_DEVICE void gather(std::uint32_t line, const window_pixel& pixel, int first, bool any_exist) const {
    gathered_cell<T> cells[batch / cell_length<T>] = {};
    if (any_exist) {
#pragma unroll
      for (int i = 0; i < batch; i += 2) {
        const auto two = *reinterpret_cast<const int4*>(elements_ + first + i);
        cells[i / cell_length<T>].values[i % cell_length<T>] =
            pixel.load<T>({two.x, static_cast<std::uint32_t>(two.y)});
        cells[i / cell_length<T>].values[i % cell_length<T> + 1] =
            pixel.load<T>({two.z, static_cast<std::uint32_t>(two.w)});
      }
    }
#pragma unroll
    for (int i = 0; i < batch / cell_length<T>; ++i) {
      const uint4 words = cells[i].packed();
      const auto rounded = [](std::uint32_t word) { return Kind::tf32 ? rounded_for_tf32(word) : word; };
      const int offset = shuffled(static_cast<int>(line) + (first / cell_length<T> + i) * cell_bytes, 3);
      asm volatile("st.shared.v4.u32 [%0], {%1, %2, %3, %4};" ::"r"(offset), "r"(rounded(words.x)),
                   "r"(rounded(words.y)), "r"(rounded(words.z)), "r"(rounded(words.w)));
    }
  }

  const streamed_tile& tile_;
  window_element* elements_;
};

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::simt

#endif
