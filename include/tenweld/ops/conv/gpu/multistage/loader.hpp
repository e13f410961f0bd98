// Fills a tile's stages in turn: for each group of taps, a few chunks of channels at a time.
#pragma once

#include "tenweld/ops/conv/gpu/multistage/tile.hpp"
#include "tenweld/ops/conv/plan/multistage_memory.hpp"

#if TENWELD_HAS_CUDA

#include <cstddef>
#include <cstdint>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend {

/// A stage is this, its weights as [step][chunk][column], and its patch.
struct alignas(16) stage_header {
  int patch_offsets[max_stage_steps];  ///< in bytes, and before swizzling
  int steps;
  int whole_steps;  ///< in later ones the second chunk is all zeros
  int chunks;       ///< of each pixel
};
static_assert(sizeof(stage_header) <= stage_header_bytes);

/// What is the same for all stages of a tap group. The offset of each pixel of the patch follows it, or else
/// the pixels and the elements of the im2col rows.
struct alignas(16) tap_group_tables {
  int weight_rows[2 * max_stage_steps];  ///< for each step and chunk, in chunks

  TENWELD_DEVICE std::int64_t* pixel_offsets() { return reinterpret_cast<std::int64_t*>(this + 1); }
  TENWELD_DEVICE im2col_row* im2col_rows() { return reinterpret_cast<im2col_row*>(this + 1); }
  TENWELD_DEVICE im2col_element* im2col_elements() {
    return reinterpret_cast<im2col_element*>(im2col_rows() + blockDim.x);
  }
};
static_assert(sizeof(tap_group_tables) == tap_group_bytes);

template <class T, bool Wide>
class patch_loader {
 public:
  TENWELD_DEVICE patch_loader(const conv_tile& tile, const stage_layout& layout, std::byte* tables)
      : tile_(tile), layout_(layout), tables_(reinterpret_cast<tap_group_tables*>(tables)) {
    const multistage_conv& conv = tile.conv;
    const int column_bits = log2_above(conv.tf32x3 ? tile.gemm.padded_columns() : tile.gemm.columns);
    const int index = static_cast<int>(threadIdx.x) & ((1 << column_bits) - 1);
    const tile_place column = tile.column(index);
    int tap = tile.group;
#pragma unroll
    for (int i = spatial_axes - 1; i >= 0; --i) tap = tap * conv.kernel[i] + tile.first_column[i] + column.at[i];
    column_chunk_ = tap * conv.chunks * conv.out_channels + tile.first_column[spatial_axes] + column.at[spatial_axes];
    has_column_ = column.exists;
    // 3xTF32 looks at each weight that it multiplies, so it gets zeros for the columns that pad the tile.
    const bool copies = column.exists || (conv.tf32x3 && index < tile.gemm.padded_columns());
    first_row_ = copies ? weight_batch * static_cast<int>(threadIdx.x >> column_bits) : 2 * max_stage_steps;
    row_step_ = kept(weight_batch * static_cast<int>(blockDim.x >> column_bits));
    first_target_ = stage_header_bytes + first_row_ * layout.weights_pitch + index * chunk_bytes;
    if (tile.split == 0) return;
    first_chunk_ = tile.first_stage() % tile.gemm.group_stages << layout.chunk_bits;
    tap_group_ = static_cast<std::uint32_t>(tile.first_stage() / tile.gemm.group_stages);
  }

  /// All threads of the block call it, with a barrier since the last call.
  TENWELD_DEVICE void fill(std::byte* stage) {
    if (first_chunk_ == 0 || taps_ == 0) start_tap_group();
    const int chunks = lesser(1 << layout_.chunk_bits, tile_.conv.chunks - first_chunk_);
    const int steps = (chunks >> 1) * taps_;
    stage_weights(stage, 2 * steps);
    stage_patch(stage + layout_.patch_start, chunks);
    if (keeps_steps()) {
      auto* header = reinterpret_cast<stage_header*>(stage);
      header->patch_offsets[lane_index()] = step_offset_;
      const bool whole = (first_chunk_ + chunks - 1) * chunk_length<T> < tile_.conv.x.channels;
      if (lane_index() == 0) {
        header->steps = steps;
        header->chunks = chunks;
        header->whole_steps = whole ? steps : steps - taps_;
      }
    }
    first_chunk_ += chunks;
    if (first_chunk_ == tile_.conv.chunks) first_chunk_ = 0;
  }

 private:
  static constexpr int weight_batch = 8;

  struct patch_chunk {
    const std::byte* first;
    int channels;
    const std::int64_t* offsets;

    [[nodiscard]] TENWELD_DEVICE std::int64_t offset_of(int pixel) const { return offsets[pixel]; }
  };

  /// Returns the remainder, and leaves the quotient. Most extents are 1, and that is worth a branch.
  TENWELD_DEVICE static int split(int& index, int extent) {
    if (extent == 1) return 0;
    const int whole = index;
    index = static_cast<int>(static_cast<unsigned>(whole) / static_cast<unsigned>(extent));
    return whole - index * extent;
  }

  TENWELD_DEVICE void start_tap_group() {
    int first_taps[spatial_axes];
    int counts[spatial_axes];
    std::uint32_t rest = tap_group_++;
#pragma unroll
    for (int i = 0; i < spatial_axes; ++i) {
      const tiled_phase_group& axis = tile_.gemm.axes[i];
      first_taps[i] = 0;
      counts[i] = axis.group_taps;
      if (std::uint32_t round = axis.tap_groups.split(rest); round != 0) {
        const auto residue = static_cast<int>(axis.residues.split(round));
        first_taps[i] = residue + static_cast<int>(round) * axis.group_taps * axis.period;
        const std::uint32_t later = axis.residues.quotient(static_cast<std::uint32_t>(axis.taps - 1 - first_taps[i]));
        counts[i] = lesser(axis.group_taps, static_cast<int>(later) + 1);
      }
    }
    taps_ = counts[0] * counts[1] * counts[2];
    if (keeps_steps()) locate_step(first_taps, counts);
#pragma unroll 1
    for (unsigned pixel = threadIdx.x; pixel < static_cast<unsigned>(tile_.gemm.patch_pixels); pixel += blockDim.x) {
      locate_pixel(pixel, first_taps);
    }
    if (has_im2col()) tile_.conv.im2col.list(tables_->im2col_elements(), 0, tile_.conv.chunks * chunk_length<T>);
    __syncthreads();
  }

  [[nodiscard]] TENWELD_DEVICE bool has_im2col() const { return !Wide && tile_.conv.im2col.size != 0; }

  /// Each lane of the last warp, which has the fewest pixels to locate, keeps one step.
  TENWELD_DEVICE static bool keeps_steps() { return warp_index() == warp_count() - 1; }

  TENWELD_DEVICE void locate_step(const int* first_taps, const int* counts) {
    const multistage_conv& conv = tile_.conv;
    int pair = lane_index();
    int own[spatial_axes];
#pragma unroll
    for (int i = 0; i < spatial_axes; ++i) own[i] = split(pair, counts[i]);
    int pixel = 0;
    int tap = 0;
#pragma unroll
    for (int i = spatial_axes - 1; i >= 0; --i) {
      const tiled_phase_group& axis = tile_.gemm.axes[i];
      pixel = pixel * static_cast<int>(axis.patch.divisor()) + own[i] * axis.reach;
      tap = tap * conv.kernel[i] + axis.kernel_first + (first_taps[i] + own[i] * axis.period) * axis.kernel_step;
    }
    step_offset_ = ((pixel << tile_.gemm.chunk_bits) + 2 * pair) * chunk_bytes;
    tables_->weight_rows[2 * lane_index()] = (tap * conv.chunks + 2 * pair) * conv.out_channels;
    tables_->weight_rows[2 * lane_index() + 1] = (tap * conv.chunks + 2 * pair + 1) * conv.out_channels;
  }

  TENWELD_DEVICE void locate_pixel(std::uint32_t pixel, const int* first_taps) const {
    const multistage_conv& conv = tile_.conv;
    std::uint32_t rest = pixel;
    std::int64_t offset = tile_.group * conv.x.group_stride;
    int at[spatial_axes];
    bool within = true;
#pragma unroll
    for (int i = 0; i < spatial_axes; ++i) {
      const tiled_phase_group& axis = tile_.gemm.axes[i];
      const int position = tile_.first_row[i] + static_cast<int>(axis.patch.split(rest));
      at[i] = axis.in_first + position * axis.in_step + first_taps[i] * axis.tap_step;
      within = within && at[i] >= 0 && at[i] < conv.in[i];
      offset += at[i] * conv.x.strides[i];
    }
    const int sample = tile_.first_row[spatial_axes] + static_cast<int>(rest);
    offset += sample * conv.x.strides[batch_axis];
    if (has_im2col()) {
      tables_->im2col_rows()[pixel] = {conv.x.data + offset,
                                       sample < conv.batch ? conv.im2col.places_outside(at) : ~0U};
    } else {
      tables_->pixel_offsets()[pixel] = within && sample < conv.batch ? offset : no_pixel;
    }
  }

  /// A thread keeps to one column.
  TENWELD_DEVICE void stage_weights(std::byte* stage, int rows) const {
    const auto first_chunk = static_cast<std::uint32_t>(column_chunk_ + first_chunk_ * tile_.conv.out_channels);
    const auto* all = reinterpret_cast<const uint4*>(tile_.conv.weights);
    std::byte* target = stage + first_target_;
#pragma unroll 1
    for (int row = first_row_; row < rows; row += row_step_, target += row_step_ * layout_.weights_pitch) {
      const auto* table = reinterpret_cast<const uint4*>(tables_->weight_rows + row);
      const uint4 low = table[0];
      const uint4 high = table[1];
      const std::uint32_t offsets[weight_batch] = {low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w};
#pragma unroll
      for (int i = 0; i < weight_batch; ++i) {
        cp_async<chunk_bytes>(target + i * layout_.weights_pitch,
                              reinterpret_cast<const std::byte*>(all + (first_chunk + offsets[i])),
                              i < 2 || row + i / 2 * 2 < rows, sizeof(T) != 4 || has_column_);
      }
    }
  }

  TENWELD_DEVICE void stage_patch(std::byte* target, int chunks) const {
    const chunk_source& x = tile_.conv.x;
    const chunk_grid grid{target, layout_.chunk_bits, layout_.patch_pixels, chunks};
    if (has_im2col()) {
      return gather_im2col<T>(tables_->im2col_elements() + first_chunk_ * chunk_length<T>, grid,
                              [&](int pixel) { return tables_->im2col_rows()[pixel]; });
    }
    stage_chunks<T, 4, Wide>(x, grid, [&](int index) {
      const int channel = (first_chunk_ + index) * chunk_length<T>;
      return patch_chunk{x.data + x.offset_of(channel), x.channels - channel, tables_->pixel_offsets()};
    });
  }

  const conv_tile& tile_;
  const stage_layout& layout_;
  tap_group_tables* tables_;
  int column_chunk_;
  bool has_column_;
  int first_row_;  // of the weights that this thread copies
  int row_step_;
  int first_target_;
  std::uint32_t tap_group_ = 0;
  int first_chunk_ = 0;
  int taps_ = 0;
  int step_offset_ = 0;
};

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend

#endif
