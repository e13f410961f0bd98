// The kernel for depthwise layers and small groups. See ops/conv/plan/depthwise.hpp for the terms.
#pragma once

#include "tenweld/backend/gpu/ptx/grid_dependency.hpp"
#include "tenweld/backend/gpu/runtime.hpp"
#include "tenweld/gemm/gpu/warp_mma.hpp"
#include "tenweld/ops/conv/plan/depthwise.hpp"

#if TENWELD_HAS_CUDA

#include <cstddef>
#include <cstdint>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend {

struct depthwise_conv : depthwise_tiling {
  chunk_source x;            ///< with all channels as one group
  const std::byte* weights;  ///< as weights_by_tap has them
  int vec_axis;              ///< along which the results are whole vecs, or -1
};

template <class T>
class depthwise_tile {
 public:
  TENWELD_DEVICE depthwise_tile(const depthwise_conv& conv, std::byte* memory)
      : conv_(conv),
        weights_(reinterpret_cast<float*>(memory)),
        patch_(memory + divide_up(conv.weight_rows, 8) * 8 * row_bytes),
        sample_(blockIdx.x),
        first_channel_(static_cast<int>(conv.channel_tiles.split(sample_)) * depthwise_channels),
        place_{static_cast<int>(conv.axes[0].tiles.split(sample_)),
               static_cast<int>(conv.axes[1].tiles.split(sample_))} {}

  /// All threads of the block call it.
  TENWELD_DEVICE void stage() const {
    const chunk_source& x = conv_.x;
    stage_chunks<T, 4, false>(x, {patch_, chunk_bits, conv_.pixels(), 1 << chunk_bits}, [&](int index) {
      const int channel = first_channel_ + index * chunk_length<T>;
      return patch_chunk{x.data + sample_ * x.strides[batch_axis] + x.offset_of(channel),
                         lesser(x.channels - channel, chunk_length<T>), this};
    });
    cp_async_commit();
    const int channel = lesser(first_channel_ + lane_index(), x.channels - 1);
    const auto* const source = reinterpret_cast<const unsigned_of_size<sizeof(T)>*>(conv_.weights) + channel;
#pragma unroll 4
    for (int row = warp_index(); row < conv_.weight_rows; row += depthwise_threads / warp_size)
      weights_[row * depthwise_channels + lane_index()] = from_bits<T>(__ldg(source + row * x.channels)).value;
    cp_async_wait<0>();
    __syncthreads();
  }

  template <class Epilogue>
  TENWELD_DEVICE void compute(const Epilogue& epilogue) const {
    const int channel = static_cast<int>(threadIdx.x) % (depthwise_channels / 4) * 4;
    if (first_channel_ + channel >= conv_.x.channels) return;
#pragma unroll 1
    for (auto strip = threadIdx.x / (depthwise_channels / 4); strip < static_cast<unsigned>(conv_.strips());
         strip += depthwise_strips) {
      std::uint32_t row = strip;
      std::uint32_t strip_row = conv_.row_strips.split(row);
      const std::uint32_t phase = conv_.axes[0].output_step.split(strip_row);
      const int own[] = {static_cast<int>(strip_row * 4 * conv_.axes[0].output_step.divisor() + phase),
                         static_cast<int>(row)};
      const int at[] = {place_[0] * conv_.axes[0].tile_outputs + own[0],
                        place_[1] * conv_.axes[1].tile_outputs + own[1]};
      if (at[0] >= conv_.axes[0].out || at[1] >= conv_.axes[1].out) continue;
      float sums[4][4] = {};
      conv_.group_size == 1 ? add_strip<1>(own, channel, sums) : add_strip<4>(own, channel, sums);
      write(epilogue, at, first_channel_ + channel, sums);
    }
  }

 private:
  static constexpr int chunk_bits = sizeof(T) == 2 ? 2 : 3;
  static constexpr int pixel_bytes = depthwise_channels * sizeof(T);
  static constexpr int row_bytes = depthwise_channels * sizeof(float);

  struct patch_chunk {
    const std::byte* first;
    int channels;
    const depthwise_tile* tile;

    [[nodiscard]] TENWELD_DEVICE std::int64_t offset_of(int pixel) const {
      const depthwise_conv& conv = tile->conv_;
      auto row = static_cast<std::uint32_t>(pixel);
      const std::uint32_t column = conv.axes[0].patch.split(row);
      const auto input = [&](int i, std::uint32_t own) {
        return static_cast<std::uint32_t>(conv.axes[i].first_input + tile->place_[i] * conv.axes[i].tile_inputs) + own;
      };
      const bool exists = input(0, column) < static_cast<unsigned>(conv.axes[0].in) &&
                          input(1, row) < static_cast<unsigned>(conv.axes[1].in);
      return exists ? input(0, column) * conv.x.strides[0] + input(1, row) * conv.x.strides[1] : no_pixel;
    }
  };

  /// In the order of their inputs.
  struct run {
    int count;
    int tap;
    int tap_step;
    int input;  ///< in the patch
  };

  [[nodiscard]] TENWELD_DEVICE run run_of(const depthwise_axis& axis, int output, int index) const {
    const auto period = static_cast<int>(axis.period.divisor());
    auto position = static_cast<std::uint32_t>(output + axis.phase);
    const int first = conv_.transposed ? static_cast<int>(axis.period.split(position)) : index;
    const auto count =
        static_cast<int>(axis.period.quotient(static_cast<std::uint32_t>(axis.kernel - first + period - 1)));
    if (!conv_.transposed) return {count, first, period, output * axis.stride + first * axis.dilation};
    return {count, first + (count - 1) * period, -period, static_cast<int>(position) + axis.halo - (count - 1)};
  }

  /// Each output channel takes Inputs channels at a time.
  template <int Inputs>
  TENWELD_DEVICE void add_strip(const int (&own)[2], int channel, float (&sums)[4][4]) const {
    const auto& [wide, high] = conv_.axes;
    const int size = Inputs == 1 ? 1 : conv_.group_size;
    const run rows = run_of(high, own[1], 0);
#pragma unroll 1
    for (int index = 0; index < wide.runs * size; index += Inputs) {
      const run taps = run_of(wide, own[0], Inputs == 1 ? index : index >> log2_above(size));
      const int input_channel = index & (size - 1);
      int input = (rows.input * static_cast<int>(wide.patch.divisor()) + taps.input) * pixel_bytes +
                  ((channel & -size) + input_channel) * int{sizeof(T)};
      const float* weights =
          weights_ + ((rows.tap * wide.kernel + taps.tap) * size + input_channel) * depthwise_channels + channel;
#pragma unroll 1
      for (int left = taps.count > 0 ? rows.count : 0; left > 0; --left) {
        slide<Inputs>(input, wide.input_step * pixel_bytes, weights, taps.tap_step * size * depthwise_channels,
                      taps.count, sums);
        input += high.input_step * static_cast<int>(wide.patch.divisor()) * pixel_bytes;
        weights += rows.tap_step * wide.kernel * size * depthwise_channels;
      }
    }
  }

  /// Each tap of a run needs only one input that the tap before did not.
  template <int Inputs>
  TENWELD_DEVICE void slide(int input, int input_step, const float* weights, int weight_step, int count,
                            float (&sums)[4][4]) const {
    const auto next_input = [&] {
      const staged_values<T, 4> values(patch_ + swizzle(input, chunk_bits));
      input += input_step;
      return values;
    };
    staged_values<T, 4> window[4];
#pragma unroll
    for (int i = 0; i < 3; ++i) window[i] = next_input();
#pragma unroll 1
    while (true) {
#pragma unroll
      for (int tap = 0; tap < 4; ++tap, weights += weight_step) {
        window[(tap + 3) % 4] = next_input();
#pragma unroll
        for (int from = 0; from < Inputs; ++from) {
          const staged_values<float, 4> own(reinterpret_cast<const std::byte*>(weights + from * depthwise_channels));
#pragma unroll
          for (int i = 0; i < 4 * 4; ++i) {
            float& sum = sums[i / 4][i % 4];
            sum = ::fmaf(window[(tap + i / 4) % 4].values[Inputs == 1 ? i % 4 : from], own.values[i % 4], sum);
          }
        }
        if (--count == 0) return;
      }
    }
  }

  /// The sums are [output][channel].
  template <class Epilogue>
  TENWELD_DEVICE void write(const Epilogue& epilogue, const int (&at)[2], int channel, float (&sums)[4][4]) const {
    const auto step = static_cast<int>(conv_.axes[0].output_step.divisor());
    const auto offset_in = [&](int k, int output, int later_channel) {
      const std::int64_t* strides = epilogue.tensors[k].strides;
      return sample_ * strides[batch_axis] + static_cast<unsigned>(at[1]) * strides[1] +
             static_cast<unsigned>(at[0] + output * step) * strides[0] +
             static_cast<unsigned>(channel + later_channel) * strides[channel_axis];
    };
    const auto exists = [&](int output, int later_channel) {
      return at[0] + output * step < conv_.axes[0].out && channel + later_channel < conv_.x.channels;
    };
    bool live[4];
    if constexpr (Epilogue::length == 4) {
      if (conv_.vec_axis >= 0) {
        const bool by_output = conv_.vec_axis == channel_axis;
        vec<sizeof(float), 4> vecs[4];
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          live[i] = by_output ? exists(i, 0) : exists(0, i);
#pragma unroll
          for (int j = 0; j < 4; ++j) vecs[i].put(j, __float_as_uint(by_output ? sums[i][j] : sums[j][i]));
        }
        return epilogue.finish_live(vecs, live, conv_.vec_axis, [&](int k, int i) {
          const std::int64_t* strides = epilogue.tensors[k].strides;
          return offset_in(k, 0, 0) + i * (by_output ? step * strides[0] : strides[channel_axis]);
        });
      }
    }
#pragma unroll 1
    for (int j = 0; j < 4; ++j) {
      vec<sizeof(float), 1> each[4];
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        live[i] = exists(i, j);
        each[i].put(0, __float_as_uint(sums[i][0]));
#pragma unroll
        for (int later = 1; later < 4; ++later) sums[i][later - 1] = sums[i][later];
      }
      epilogue.finish_live(
          each, live, 0, [&](int k, int i) { return offset_in(k, 0, j) + i * step * epilogue.tensors[k].strides[0]; });
    }
  }

  const depthwise_conv& conv_;
  float* weights_;
  std::byte* patch_;
  std::uint32_t sample_;
  int first_channel_;
  int place_[2]{};
};

template <class T, class Epilogue>
__global__ void __launch_bounds__(depthwise_threads, 3)
    depthwise_kernel(const __grid_constant__ depthwise_conv conv, const __grid_constant__ Epilogue epilogue) {
  extern __shared__ __align__(1024) std::byte depthwise_memory[];
  __builtin_assume(blockDim.x == depthwise_threads);
  const depthwise_tile<T> tile(conv, depthwise_memory);
  await_last_kernel();
  tile.stage();
  tile.compute(epilogue);
}

template <class T, class Epilogue>
void launch_depthwise(const char* op, const gpu& device, const depthwise_tiling& tiling, const conv_piece& piece,
                      const conv_tensor<T>& x, const void* by_tap, const Epilogue& epilogue) {
  const std::int64_t channels = piece.problem.groups * piece.problem.in_channels;
  const depthwise_axis& wide = tiling.axes[0];
  const int vec_axis = channels % 4 == 0 && epilogue.allows_vecs_along(channel_axis) ? channel_axis
                       : wide.output_step.divisor() == 1 && wide.out % 4 == 0 && epilogue.allows_vecs_along(0) ? 0
                                                                                                               : -1;
  launch(op, device, &depthwise_kernel<T, Epilogue>,
         {tiling.blocks, depthwise_threads, static_cast<std::size_t>(tiling.shared_bytes), has_grid_dependencies},
         {tiling, chunk_source::of(x, piece.in_start, channels), static_cast<const std::byte*>(by_tap), vec_axis},
         epilogue);
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend

#endif
