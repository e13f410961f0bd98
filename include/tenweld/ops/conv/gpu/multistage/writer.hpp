// Writes a tile's results. The sums pass through shared memory, to be finished in the order of the output's memory.
#pragma once

#include "tenweld/gemm/gpu/epilogue.hpp"
#include "tenweld/ops/conv/gpu/multistage/tile.hpp"
#include "tenweld/ops/conv/plan/multistage_memory.hpp"

#if TENWELD_HAS_CUDA

#include <cstddef>
#include <cstdint>
#include <type_traits>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend {

/// Each row and column has an entry in the tables. A result's offset is the sum of those of its row and its column, and
/// it exists unless their masks share a bit: a column has one for its phase on each axis, and a row one for each phase
/// that is cropped there. An input that is per channel has its values in place of its offsets: one for each column if
/// channels are inner, and otherwise a vec of the same for each line.
template <class Sum, class Epilogue>
class tile_writer {
 public:
  /// `sums` need not be free until `gather`.
  TENWELD_DEVICE tile_writer(const conv_tile& tile, const Epilogue& epilogue, std::byte* tables, std::byte* sums)
      : tile_(tile),
        epilogue_(epilogue),
        lines_(tile.gemm, rows(), tile.conv.channels_inner),
        entries_(rows() + tile.gemm.padded_columns()),
        sums_(reinterpret_cast<Sum*>(sums)),
        offsets_(reinterpret_cast<std::int64_t*>(tables)),
        masks_(reinterpret_cast<std::uint32_t*>(offsets_ + entries_ * epilogue.used)),
        column_starts_(reinterpret_cast<int*>(masks_ + entries_)) {}

  // All threads of the block call these three in turn, with barriers between.

  TENWELD_DEVICE void fill_tables() const {
    describe_row(static_cast<int>(threadIdx.x));
    if (static_cast<int>(threadIdx.x) < tile_.gemm.padded_columns()) describe_column(static_cast<int>(threadIdx.x));
  }

  /// Takes a warp's sums, and says whether this thread's row or column lacks any result.
  template <class Warp>
  [[nodiscard]] TENWELD_DEVICE bool gather(const Warp& gemm) const {
    const auto index = static_cast<int>(threadIdx.x);
    const bool absent = index < tile_.gemm.columns && (masks_[rows() + index] & absent_column) != 0;
    // The entry of a line's first column is a multiple of the fold.
    auto line = static_cast<std::uint32_t>(index);
    const bool is_first = lines_.fold == 0 || tile_.gemm.axes[0].by_tile_phases.split(line) == 0;
    std::uint32_t rest = line;
    const int channel = first_channel() + static_cast<int>(tile_.gemm.by_tile_channels.split(rest));
    epilogue_.read_channel(
        channel, index < tile_.gemm.columns && !absent && is_first, [&] { put_in_lines(gemm); },
        [&](int k, auto bits) {
          using line_vec = vec<sizeof(bits), Epilogue::length>;
          if (lines_.fold == 0) {
            reinterpret_cast<decltype(bits)*>(channel_values(k))[index] = bits;
          } else {
            *reinterpret_cast<line_vec*>(channel_values(k) + line * line_value_bytes) = line_vec::repeating(bits);
          }
        });
    return absent || masks_[index] != absent_column;
  }

  /// `has_gaps` is whether `gather` said so to any thread.
  TENWELD_DEVICE void write(bool has_gaps) const {
    if (tile_.gemm.has_vecs) return write_lines<Epilogue::length>(has_gaps);
    write_lines<1>(has_gaps);
  }

 private:
  static constexpr std::uint32_t absent_column = 1U << 31;
  static constexpr int line_value_bytes = 16;

  TENWELD_DEVICE static int rows() { return static_cast<int>(blockDim.x); }
  TENWELD_DEVICE static int first_bit(int axis) { return axis == 0 ? 0 : axis == 1 ? 16 : 24; }

  [[nodiscard]] TENWELD_DEVICE int first_channel() const {
    return tile_.group * tile_.conv.out_channels + tile_.first_column[spatial_axes];
  }
  [[nodiscard]] TENWELD_DEVICE std::byte* channel_values(int k) const {
    return reinterpret_cast<std::byte*>(offsets_ + k * entries_);
  }

  template <class Warp>
  TENWELD_DEVICE void put_in_lines(const Warp& gemm) const {
    constexpr int lane_rows = std::extent_v<decltype(gemm.sums), 0>;
    constexpr int lane_columns = std::extent_v<decltype(gemm.sums), 1>;
    constexpr int together = Warp::columns_together;
    const int row_step = lines_.fold == 0 ? lines_.pitch : lines_.fold;
    Sum* const first = sums_ + (Warp::first_row() + lane_index() / 4) * row_step;
    const int own_column = Warp::first_column() + lane_index() % 4 * together;
    const auto for_each_group = [&](const auto& store) {
#pragma unroll
      for (int j = 0; j < lane_columns; j += together) {
        if (j % 2 == 0 && Warp::first_column() + 4 * j >= tile_.gemm.columns) break;
        store(j, own_column + 4 * j);
      }
    };
    if (lines_.fold == 0) {
      return for_each_group([&](int j, int column) {
#pragma unroll
        for (int i = 0; i < lane_rows; ++i) {
          Sum* target = first + 8 * i * row_step + column;
          if constexpr (together == 2) {
            *reinterpret_cast<float2*>(target) = {gemm.sums[i][j], gemm.sums[i][j + 1]};
          }
          if constexpr (together == 1) *target = gemm.sums[i][j];
        }
      });
    }
    int starts[lane_columns];
#pragma unroll
    for (int j = 0; j < lane_columns; ++j) {
      starts[j] = column_starts_[own_column + j / together * together * 4 + j % together];
    }
    for_each_group([&](int j, int /*column*/) {
#pragma unroll
      for (int k = 0; k < together * lane_rows; ++k) {
        (first + k / together * 8 * row_step)[starts[j + k % together]] = gemm.sums[k / together][j + k % together];
      }
    });
  }

  TENWELD_DEVICE void describe(int entry, const int (&at)[conv_rank], std::uint32_t mask) const {
    masks_[entry] = mask;
#pragma unroll
    for (int k = 0; k < Epilogue::tensor_count; ++k) {
      if (epilogue_.is_per_channel(k)) continue;
      std::int64_t offset = 0;
#pragma unroll
      for (int axis = 0; axis < conv_rank; ++axis) offset += at[axis] * epilogue_.tensors[k].strides[axis];
      offsets_[k * entries_ + entry] = offset;
    }
  }

  /// At the tile's first column.
  TENWELD_DEVICE void describe_row(int index) const {
    const tile_place row = tile_.row(index);
    int at[conv_rank];
    std::uint32_t mask = row.exists ? absent_column : ~0U;
#pragma unroll
    for (int i = 0; i < spatial_axes; ++i) {
      const tiled_phase_group& axis = tile_.gemm.axes[i];
      at[i] =
          axis.out_first + (tile_.first_row[i] + row.at[i]) * axis.out_step + tile_.first_column[i] * axis.phase_step;
#pragma unroll 1
      for (int phase = 0; phase < axis.tile_phases; ++phase) {
        const int own = at[i] + phase * axis.phase_step;
        if (own < 0 || own >= tile_.conv.out[i]) mask |= 1U << (first_bit(i) + phase);
      }
    }
    at[channel_axis] = first_channel();
    at[batch_axis] =
        tile_.first_row[spatial_axes] + row.at[spatial_axes] + static_cast<int>(tile_.split) * tile_.conv.batch;
    describe(index, at, mask);
  }

  TENWELD_DEVICE void describe_column(int index) const {
    const tile_place column = tile_.column(index);
    int at[conv_rank] = {};
    std::uint32_t mask = column.exists ? 0 : absent_column;
#pragma unroll
    for (int i = 0; i < spatial_axes; ++i) {
      at[i] = column.at[i] * tile_.gemm.axes[i].phase_step;
      mask |= 1U << (first_bit(i) + column.at[i]);
    }
    at[channel_axis] = column.at[spatial_axes];
    const int line =
        (column.at[2] * tile_.gemm.axes[1].tile_phases + column.at[1]) * tile_.gemm.tile_channels + at[channel_axis];
    const bool in_tile = index < tile_.gemm.columns;
    auto spare_line = static_cast<std::uint32_t>(index);
    const auto spare_phase = static_cast<int>(tile_.gemm.axes[0].by_tile_phases.split(spare_line));
    column_starts_[index] =
        in_tile ? line * lines_.pitch + column.at[0] : static_cast<int>(spare_line) * lines_.pitch + spare_phase;
    if (in_tile) describe(rows() + (lines_.fold == 0 ? index : line * lines_.fold + column.at[0]), at, mask);
  }

  /// A thread keeps its place along the lines, and goes through them.
  template <int Length>
  TENWELD_DEVICE void write_lines(bool has_gaps) const {
    constexpr int batch = gpu_tuning::conv_finished_vecs;
    using sum_vec = vec<sizeof(Sum), Length>;
    const int fold = lines_.fold;
    const int place_bits = lesser(log2_above(lines_.length / Length), log2_above(rows()));
    const int line_step = rows() >> place_bits;
#pragma unroll 1
    for (int place = (static_cast<int>(threadIdx.x) & ((1 << place_bits) - 1)) * Length; place < lines_.length;
         place += Length << place_bits) {
      const auto row = static_cast<int>(tile_.gemm.axes[0].by_tile_phases.quotient(static_cast<std::uint32_t>(place)));
      const int own_entry = fold == 0 ? rows() + place : row;
      const int first_entry = fold == 0 ? 0 : rows() + place - row * fold;
      const int own_value = fold == 0 ? place : 0;
      const int value_pitch = fold == 0 ? 0 : line_value_bytes;
      const std::uint32_t own_mask = masks_[own_entry];
      std::int64_t own_offsets[Epilogue::tensor_count] = {};
#pragma unroll
      for (int k = 0; k < Epilogue::tensor_count && epilogue_.uses(k); ++k)
        own_offsets[k] = offsets_[k * entries_ + own_entry];

#pragma unroll 1
      for (int first = static_cast<int>(threadIdx.x) >> place_bits; first < lines_.count; first += batch * line_step) {
        int lines[batch];
        bool live[batch];
        const auto entry_of = [&](int line) { return first_entry + line * greater(fold, 1); };
#pragma unroll
        for (int i = 0; i < batch; ++i) {
          live[i] = first + i * line_step < lines_.count;
          lines[i] = live[i] ? first + i * line_step : first;  // its own: another thread's may be written already
        }
        if (has_gaps) {
          int live_line = -1;
#pragma unroll
          for (int i = 0; i < batch; ++i) {
            live[i] &= (masks_[entry_of(lines[i])] & own_mask) == 0;
            if (live[i]) live_line = lines[i];
          }
          if (Epilogue::computes && live_line < 0) continue;
#pragma unroll
          for (int i = 0; i < batch; ++i) lines[i] = Epilogue::computes && !live[i] ? live_line : lines[i];
        }
        sum_vec sums[batch];
#pragma unroll
        for (int i = 0; i < batch; ++i)
          sums[i] = *reinterpret_cast<const sum_vec*>(sums_ + lines[i] * lines_.pitch + place);
        epilogue_.finish(
            sums, live, fold == 0 ? channel_axis : 0,
            [&](int k, int i) { return own_offsets[k] + offsets_[k * entries_ + entry_of(lines[i])]; },
            [&](int k, int i, int size) { return channel_values(k) + own_value * size + lines[i] * value_pitch; });
      }
    }
  }

  const conv_tile& tile_;
  const Epilogue& epilogue_;
  accumulator_lines lines_;
  int entries_;
  Sum* sums_;
  std::int64_t* offsets_;
  std::uint32_t* masks_;
  int* column_starts_;  // among the sums, unless channels are inner
};

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend

#endif
