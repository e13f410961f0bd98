// The kernel for a transposed convolution to very few channels. See ops/conv/plan/spread.hpp for the terms.
#pragma once

#include "tenweld/backend/gpu/runtime.hpp"
#include "tenweld/backend/gpu/tuning.hpp"
#include "tenweld/ops/conv/gpu/finisher.hpp"
#include "tenweld/ops/conv/gpu/share_product.hpp"
#include "tenweld/ops/conv/plan/spread.hpp"

#if TENWELD_HAS_CUDA

#include <cstddef>
#include <cstdint>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::simt {

inline constexpr int spread_channels = 4;  ///< the most that a group may have
inline constexpr int spread_threads = 512;

/// Tiles are numbered by their place on each axis, their sample and their group, and blocks take them in turn. A
/// pixel's shares are [tap][channel].
struct spread_conv {
  spread_axis axes[spatial_axes];
  cell_source x;
  const std::byte* weights;  ///< cells, as [group][tap][unit][output channel]
  std::uint32_t tiles;
  divider batch;
  divider out_channels;
  divider position_quads;  ///< of the phases and channels of a position on axis 0
  divider line_quads;      ///< of a tile
  divider passes;          ///< over each pixel
  divider weights_pitch;   ///< in shared memory, where they are [unit][share]
  int units;
  int shares;
  int pass_shares;
  int pixels;
  int shares_pitch;

  [[nodiscard]] TENWELD_HOST_DEVICE int weight_cells() const {
    return divide_up(units, chunk_units) * chunk_units * static_cast<int>(weights_pitch.divisor());
  }
};

class spread_tile {
 public:
  TENWELD_DEVICE spread_tile(const spread_conv& conv, std::byte* memory, std::uint32_t index)
      : conv_(conv),
        weights_(reinterpret_cast<uint4*>(memory)),
        shares_(reinterpret_cast<float*>(weights_ + conv.weight_cells())),
        group_(index) {
#pragma unroll
    for (int i = 0; i < spatial_axes; ++i) {
      const spread_axis& axis = conv.axes[i];
      first_position_[i] = axis.first_position + static_cast<int>(axis.tiles.split(group_)) * axis.tile_positions;
      first_pixel_[i] =
          lesser(greater(first_position_[i] - axis.halo, 0), axis.in - static_cast<int>(axis.pixels.divisor()));
    }
    sample_ = conv.batch.split(group_);
  }

  [[nodiscard]] TENWELD_DEVICE std::uint32_t group() const { return group_; }

  // All threads of the block call these three in turn, with barriers between.

  template <class Kind>
  TENWELD_DEVICE void stage_weights() const {
    const std::uint32_t channels = conv_.out_channels.divisor();
    const auto units = static_cast<std::uint32_t>(conv_.units);
    const auto shares = static_cast<std::uint32_t>(conv_.shares);
    const auto* source = reinterpret_cast<const uint4*>(conv_.weights) + group_ * shares * units;
#pragma unroll 4
    for (unsigned cell = threadIdx.x; cell < static_cast<unsigned>(conv_.weight_cells()); cell += spread_threads) {
      std::uint32_t unit = cell;
      const std::uint32_t share = conv_.weights_pitch.split(unit);
      std::uint32_t tap = share;
      const std::uint32_t channel = conv_.out_channels.split(tap);
      const uint4 own =
          unit < units && share < shares ? __ldg(source + (tap * units + unit) * channels + channel) : uint4{};
      if (share < shares) share_product<Kind>::keep(weights_ + (cell - share), share, own);
    }
  }

  template <class Kind>
  TENWELD_DEVICE void multiply() const {
    const cell_source& x = conv_.x;
    const std::byte* origin = x.data + sample_ * x.strides[batch_axis] + group_ * x.group_stride;
#pragma unroll
    for (int i = 0; i < spatial_axes; ++i) origin += first_pixel_[i] * x.strides[i];
#pragma unroll 1
    for (auto item = static_cast<std::uint32_t>(warp_index());; item += spread_threads / warp_size) {
      std::uint32_t rest = item;
      const int first_share = static_cast<int>(conv_.passes.split(rest)) * conv_.pass_shares;
      const int first_pixel = static_cast<int>(rest) * warp_size;
      if (first_pixel >= conv_.pixels) break;
      const std::byte* pixels[4];
#pragma unroll
      for (int k = 0; k < 4; ++k) {
        rest = static_cast<std::uint32_t>(lesser(first_pixel + 8 * k + lane_index() / 4, conv_.pixels - 1));
        pixels[k] = origin + conv_.axes[0].pixels.split(rest) * x.strides[0];
        pixels[k] += conv_.axes[1].pixels.split(rest) * x.strides[1];
        pixels[k] += rest * x.strides[2];
      }
      const int count = lesser(conv_.pass_shares, conv_.shares - first_share);
      share_product<Kind>(x, pixels, weights_ + first_share, static_cast<int>(conv_.weights_pitch.divisor()),
                          divide_up(count, share_block))
          .write(shares_ + first_share * conv_.shares_pitch + first_pixel, conv_.shares_pitch, count);
    }
  }

  /// A thread adds up four neighbouring shares at a time: channels, and then phases, of one position on axis 0.
  template <class Finisher>
  TENWELD_DEVICE void finish(const Finisher& results) const {
    const spread_axis* axes = conv_.axes;
    const auto channels = static_cast<int>(conv_.out_channels.divisor());
    const int pitch = kept(conv_.shares_pitch);
    const std::uint32_t count = conv_.line_quads.divisor() * axes[1].outputs.divisor() * axes[2].outputs.divisor();
#pragma unroll 1
    for (std::uint32_t index = threadIdx.x; index < count; index += spread_threads) {
      std::uint32_t rest = index;
      std::uint32_t position = conv_.line_quads.split(rest);
      const std::uint32_t first_share = 4 * conv_.position_quads.split(position);
      // On axis 0, a tap has a share for each channel.
      const reach wide = reach_of(0, position, static_cast<int>(first_share), channels, pitch, 1);
      int share_step = axes[0].kernel * channels * pitch;
      auto pixel_step = static_cast<int>(axes[0].pixels.divisor());
      int at[spatial_axes] = {wide.first_output};
      reach along[spatial_axes] = {wide, {}, {}};
      bool exists = true;
#pragma unroll
      for (int i = 1; i < spatial_axes; ++i) {
        if (i == 2 && axes[i].is_single()) break;
        std::uint32_t own = axes[i].outputs.split(rest);
        const auto phase = static_cast<int>(axes[i].stride.split(own));
        along[i] = reach_of(i, own, phase, 1, share_step, pixel_step);
        at[i] = along[i].first_output + phase;
        exists &= static_cast<unsigned>(at[i]) < static_cast<unsigned>(axes[i].out);
        share_step *= axes[i].kernel;
        pixel_step *= static_cast<int>(axes[i].pixels.divisor());
      }
      if (!exists) continue;
      float sums[4] = {};
      add_shares<spatial_axes - 1>(along, shares_ + along[0].offset + along[1].offset + along[2].offset, pitch, sums);
      write(results, at, first_share, sums);
    }
  }

 private:
  /// The shares of one axis that reach an output. There is one while any are `left`.
  struct reach {
    int left = 1;
    int left_step = 1;
    int offset = 0;
    int step = 0;
    int first_output = 0;  ///< of the position
  };

  /// From share `first` of those of a position in the tile, where each tap has `width`.
  [[nodiscard]] TENWELD_DEVICE reach reach_of(int i, std::uint32_t own, int first, int width, int share_step,
                                              int pixel_step) const {
    const spread_axis& axis = conv_.axes[i];
    const auto stride = static_cast<int>(axis.stride.divisor());
    const int position = first_position_[i] + static_cast<int>(own);
    const int pixel = lesser(position, axis.in - 1);
    const int share = first + lesser(position - pixel, axis.halo + 1) * stride * width;
    return {lesser(axis.kernel, (position + 1) * stride) * width - share, stride * width,
            share * share_step + (pixel - first_pixel_[i]) * pixel_step, stride * width * share_step - pixel_step,
            position * stride - axis.pad};
  }

  template <int Axis>
  TENWELD_DEVICE static void add_shares(const reach* along, const float* share, int pitch, float (&sums)[4]) {
#pragma unroll 1
    for (int left = along[Axis].left; left > 0; left -= along[Axis].left_step, share += along[Axis].step) {
      if constexpr (Axis > 0) {
        add_shares<Axis - 1>(along, share, pitch, sums);
      } else {
#pragma unroll
        for (int j = 0; j < 4; ++j) {
          if (j == 0 || j < left) sums[j] += share[j * pitch];
        }
      }
    }
  }

  template <class Finisher>
  TENWELD_DEVICE void write(const Finisher& results, const int (&at)[spatial_axes], std::uint32_t first_share,
                            const float (&sums)[4]) const {
    run<sizeof(float), 1> runs[4];
    bool live[4];
    std::uint32_t channels[4];
    std::uint32_t outputs[4];
#pragma unroll
    for (unsigned j = 0; j < 4; ++j) {
      runs[j].words[0] = __float_as_uint(sums[j]);
      std::uint32_t phase = first_share + j;
      channels[j] = group_ * conv_.out_channels.divisor() + conv_.out_channels.split(phase);
      outputs[j] = static_cast<std::uint32_t>(at[0]) + phase;
      live[j] = phase < conv_.axes[0].stride.divisor() && outputs[j] < static_cast<unsigned>(conv_.axes[0].out);
    }
    results.finish_live(runs, live, channel_axis, [&](int k, int j) {
      const std::int64_t* strides = results.tensors[k].strides;
      const std::int64_t line = sample_ * strides[batch_axis] + static_cast<unsigned>(at[2]) * strides[2] +
                                static_cast<unsigned>(at[1]) * strides[1];
      return line + outputs[j] * strides[0] + channels[j] * strides[channel_axis];
    });
  }

  const spread_conv& conv_;
  uint4* weights_;
  float* shares_;
  std::uint32_t group_;
  std::uint32_t sample_;
  int first_position_[spatial_axes];
  int first_pixel_[spatial_axes];
};

template <class Kind, class Finisher>
__global__ void __launch_bounds__(spread_threads, 1)
    spread_conv_kernel(const __grid_constant__ spread_conv conv, const __grid_constant__ Finisher results) {
  extern __shared__ __align__(1024) std::byte spread_memory[];
  std::uint32_t staged_group = ~0U;
#pragma unroll 1
  for (std::uint32_t index = blockIdx.x; index < conv.tiles; index += gridDim.x) {
    const spread_tile tile(conv, spread_memory, index);
    if (tile.group() != staged_group) tile.stage_weights<Kind>();
    staged_group = tile.group();
    __syncthreads();
    tile.multiply<Kind>();
    __syncthreads();
    tile.finish(results);
  }
}

/// Queues a transposed piece whose weights are in cells, or returns false if it does not suit this kernel.
template <class Kind, class Finisher>
bool try_spreading(const char* op, const gpu& device, const conv_problem& problem, const cell_source& x,
                   const void* weights, const Finisher& results) {
  const std::int64_t shares = problem.taps() * problem.out_channels;
  const std::int64_t units = units_of<typename Kind::element>(problem.in_channels);
  const int room = lesser(gpu_tuning::conv_spread_bytes, shared_memory_limit(op, device));
  bool suits = problem.out_channels <= spread_channels && shares * units * cell_bytes < room / 4 * 3;
  for (const conv_axis& axis : problem.axes) suits = suits && axis.dilation == 1 && axis.in > 0 && axis.pad >= 0;
  if (!suits) return false;

  spread_conv conv{};
  conv.x = x;
  conv.weights = static_cast<const std::byte*>(weights);
  conv.batch = divider(problem.batch);
  conv.out_channels = divider(problem.out_channels);
  conv.units = static_cast<int>(units);
  conv.shares = static_cast<int>(shares);
  const int blocks = divide_up(conv.shares, share_block);
  conv.pass_shares = evened(blocks, pass_blocks) * share_block;
  const int passes = divide_up(conv.shares, conv.pass_shares);
  conv.passes = divider(passes);
  // These two pitches keep a warp's lanes in different banks.
  conv.weights_pitch = divider(blocks * share_block + 2);
  const auto pitch_for = [](int pixels) { return divide_up(pixels, warp_size) * warp_size + 8; };

  for (int i = 0; i < spatial_axes; ++i) conv.axes[i] = spread_axis(problem.axes[i]);
  const int weight_bytes = conv.weight_cells() * cell_bytes;
  const int pixel_bytes = conv.shares * int{sizeof(float)};
  const int most_pixels = lesser((room - weight_bytes) / pixel_bytes - pitch_for(0), gpu_tuning::conv_spread_pixels) /
                          warp_size * warp_size;
  const spread_limits limits{most_pixels, greater(spread_threads / passes, warp_size),
                             x.piece_bytes == 0 ? gpu_tuning::conv_spread_line_cost : 0, problem.batch * problem.groups,
                             multiprocessor_count(op, device)};
  if (most_pixels <= 0 || !cut_for_spreading(conv.axes, limits)) return false;
  std::int64_t tiles = limits.samples;
  conv.pixels = 1;
  for (const spread_axis& axis : conv.axes) {
    tiles *= axis.tiles.divisor();
    conv.pixels *= static_cast<int>(axis.pixels.divisor());
  }
  conv.tiles = static_cast<std::uint32_t>(tiles);
  conv.shares_pitch = pitch_for(conv.pixels);
  conv.position_quads = divider(divide_up(problem.axes[0].stride * problem.out_channels, 4));
  conv.line_quads = divider(std::int64_t{conv.axes[0].tile_positions} * conv.position_quads.divisor());
  launch(op, device, &spread_conv_kernel<Kind, Finisher>,
         {lesser<std::int64_t>(tiles, limits.resident_tiles), spread_threads,
          static_cast<std::size_t>(weight_bytes + conv.shares_pitch * pixel_bytes)},
         conv, results);
  return true;
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::simt

#endif
