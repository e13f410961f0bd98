// How a block gets the condition bits of a tile into shared memory.
#pragma once

#include "tenweld/backend/gpu/evaluator.hpp"
#include "tenweld/backend/gpu/tuning.hpp"
#include "tenweld/backend/gpu/warp.hpp"
#include "tenweld/expr/conversions.hpp"

#if TENWELD_HAS_CUDA

#include <concepts>
#include <cstddef>
#include <cstdint>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend {

/// Whether a condition is just a tensor of bytes.
template <class Program>
inline constexpr bool is_byte_mask = std::same_as<Program, program<input<bool>>> ||
                                     std::same_as<Program, program<call<bool, convert_op<bool>, input<std::uint8_t>>>>;

/// Evaluates the condition.
template <class Program, access Access>
struct marker {
  static constexpr bool replays = false;
  static constexpr int length = evaluator<Program>::length;
  static constexpr int in_flight =
      largest(1, gpu_tuning::marking_vecs / largest(Access == access::strided ? 2 : 1, Program::inputs::size));

  evaluator<Program> condition;
  bool prefetches = false;

  /// Asks L2 for the tile that this block is likely to get, while it waits to learn which.
  TENWELD_DEVICE void prefetch(std::uint32_t tile_length) const {
    if (Access == access::strided || !prefetches) return;
    const std::uint32_t first_step = blockIdx.x * tile_length;
    prefetch(first_step, lesser(condition.shape.size - first_step, tile_length), typename Program::inputs{});
  }

  /// Sets `word_count` words of `bits` from `steps` steps, and the rest of them to 0.
  TENWELD_DEVICE void mark(std::uint32_t* bits, std::uint32_t word_count, std::int64_t /*first_word*/,
                           std::uint32_t first_step, std::uint32_t steps) const {
    const std::uint32_t vecs = word_count * 32 / length;
    std::uint32_t vec_index = threadIdx.x;
    if constexpr (Access == access::dense && Program::cost <= gpu_tuning::cheap_condition) {
      // Checking bounds would cost as much as this condition does.
      const std::uint32_t batch = 2 * in_flight * blockDim.x;
#pragma unroll 1
      for (std::uint32_t left = steps / length; left >= batch; left -= batch, vec_index += batch) {
        mark_vecs<2 * in_flight, true>(bits, vec_index, vecs, first_step, steps);
      }
    }
#pragma unroll 1
    for (; vec_index < vecs; vec_index += in_flight * blockDim.x) {
      mark_vecs<in_flight, false>(bits, vec_index, vecs, first_step, steps);
    }
  }

 private:
  /// Marks a thread's next Count vecs, as far as they are below `vecs`. If Whole, all lie within `steps`.
  template <int Count, bool Whole>
  TENWELD_DEVICE void mark_vecs(std::uint32_t* bits, std::uint32_t first_vec, std::uint32_t vecs,
                                std::uint32_t first_step, std::uint32_t steps) const {
    const auto length_at = [steps](std::uint32_t start) -> std::uint32_t {
      return Whole ? length : lesser<std::uint32_t>(greater(steps, start) - start, length);
    };
    typename evaluator<Program>::input_vecs inputs[Count];
#pragma unroll
    for (int i = 0; i < Count; ++i) {
      const std::uint32_t start = (first_vec + i * blockDim.x) * length;
      if (length_at(start) == 0) continue;
      inputs[i] = condition.template load_inputs<Access>(
          condition.template locate<Access>(first_step + start, length_at(start)));
    }
#pragma unroll
    for (int i = 0; i < Count; ++i) {
      const std::uint32_t vec_index = first_vec + i * blockDim.x;
      const std::uint32_t own = length_at(vec_index * length);
      if (Whole || vec_index < vecs) put(bits, vec_index, own != 0 ? truths(inputs[i]) & ((1U << own) - 1) : 0);
    }
  }

  template <class... Inputs>
  TENWELD_DEVICE void prefetch(std::uint32_t first_step, std::uint32_t steps, type_list<Inputs...> /*inputs*/) const {
    const device_operand* x = condition.operands + condition.first_input;
    const auto fetch = [&](const std::byte* data, std::uint32_t size) {
      for (std::uint32_t i = threadIdx.x * (128 / size); i < steps; i += blockDim.x * (128 / size)) {
        prefetch_l2(data + std::size_t{first_step + i} * size);
      }
    };
    (fetch(x++->data, sizeof(Inputs)), ...);
  }

  [[nodiscard]] TENWELD_DEVICE std::uint32_t truths(const typename evaluator<Program>::input_vecs& inputs) const {
    std::uint32_t result = 0;
    if constexpr (is_byte_mask<Program>) {
#pragma unroll
      for (int i = length / 4 - 1; i >= 0; --i) {  // set the top bit of each nonzero byte; a product gathers the four
        const std::uint32_t four = item_at<0>(inputs).words[i];
        const std::uint32_t tops = (((four & 0x7f7f7f7fU) + 0x7f7f7f7fU) | four) & 0x80808080U;
        result = __funnelshift_l(tops * 0x00204081U, result, 4);
      }
    } else {
#pragma unroll
      for (int i = 0; i < length; ++i) result |= condition.value_at(inputs, i) ? 1U << i : 0;
    }
    return result;
  }

  /// Neighbouring lanes join their bits until they fill a byte.
  TENWELD_DEVICE static void put(std::uint32_t* bits, std::uint32_t vec_index, std::uint32_t own) {
    constexpr int lanes_per_unit = length < 8 ? 8 / length : 1;
    using unit = unsigned_of_size<length * lanes_per_unit / 8>;
#pragma unroll
    for (int hop = 1; hop < lanes_per_unit; hop *= 2) own |= __shfl_down_sync(all_lanes, own, hop) << (hop * length);
    if (threadIdx.x % lanes_per_unit == 0) {
      reinterpret_cast<unit*>(bits)[vec_index / lanes_per_unit] = static_cast<unit>(own);
    }
  }
};

/// Reads what a bit_writer kept.
struct replayer {
  static constexpr bool replays = true;

  const std::uint32_t* words;

  TENWELD_DEVICE void mark(std::uint32_t* bits, std::uint32_t word_count, std::int64_t first_word,
                           std::uint32_t /*first_step*/, std::uint32_t /*steps*/) const {
    for (std::uint32_t i = 4 * threadIdx.x; i < word_count; i += 4 * blockDim.x) {
      *reinterpret_cast<uint4*>(bits + i) = *reinterpret_cast<const uint4*>(words + first_word + i);
    }
  }
};

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend

#endif
