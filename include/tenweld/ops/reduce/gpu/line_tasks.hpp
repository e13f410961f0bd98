// How the threads of a reduction or a scan share out the lines of a loop, and read them.
#pragma once

#include "tenweld/backend/gpu/evaluator.hpp"
#include "tenweld/backend/gpu/tuning.hpp"
#include "tenweld/backend/gpu/warp.hpp"
#include "tenweld/ops/reduce/plan.hpp"

#if TENWELD_HAS_CUDA

#include <cstdint>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend {

inline std::int64_t power_of_two_from(std::int64_t least) {
  std::int64_t power = 1;
  while (power < least) power *= 2;
  return power;
}

/// One launch's piece of a loop: some whole lines, or a stretch of one. Lines are cut into parts to fill the GPU.
struct line_piece {
  std::uint32_t length;
  std::uint32_t count;
  std::int64_t first_line;
  std::int64_t first_index;
  std::int64_t full_length;  ///< of a whole line
  bool across;
  std::uint32_t part_length = 0;
  divider parts;

  [[nodiscard]] bool ends_lines() const { return first_index + length == full_length; }

  /// Makes about `wanted` parts, each a multiple of `unit` long.
  void cut(std::int64_t wanted, std::int64_t unit) {
    part_length =
        static_cast<std::uint32_t>(lesser<std::int64_t>(divide_up(std::int64_t{length}, wanted * unit) * unit, length));
    parts = divider(divide_up(length, part_length));
  }

  /// The steps [begin, end) of a line that a part covers.
  struct span {
    std::uint32_t begin;
    std::uint32_t end;
  };
  [[nodiscard]] TENWELD_DEVICE span span_of_part(std::uint32_t part) const {
    return {part * part_length, lesser((part + 1) * part_length, length)};
  }
};

/// Calls `visit(piece, evaluator)` for each piece of an arranged loop.
template <class Program, class Visit>
void for_each_line_piece(loop& nest, const lines& shape, const Program& program, const Visit& visit) {
  for_each_piece(nest, max_kernel_steps, [&](std::int64_t first_step) {
    const std::int64_t length = lesser(nest.size(), shape.length);
    const lines own{length, nest.size() / length, shape.axes, shape.across && nest.size() > length};
    const line_walk walk(nest, own);
    visit(line_piece{static_cast<std::uint32_t>(own.length),
                     static_cast<std::uint32_t>(own.count),
                     first_step / shape.length,
                     first_step % shape.length,
                     shape.length,
                     own.across,
                     0,
                     {}},
          evaluator<Program>(program, walk.nest));
  });
}

template <class Evaluator>
inline constexpr int line_vecs_in_flight = largest(1, gpu_tuning::line_vecs / Evaluator::input_count);

/// Calls `visit(inputs, location, i)` for vecs 0 to `count` - 1, with several loads in flight. Run `i` starts at step
/// `first + i * stride`, and is cut to `longest` steps and at step `end`; an empty one is visited without inputs.
template <class Evaluator, class Visit>
TENWELD_DEVICE void for_each_vec(const Evaluator& values, std::uint32_t first, std::uint32_t stride,
                                 std::uint32_t count, std::uint32_t longest, std::uint32_t end, const Visit& visit) {
  constexpr std::uint32_t in_flight = line_vecs_in_flight<Evaluator>;
  const auto locate = [&](std::uint32_t i) {
    const std::uint32_t step = i < count ? lesser(first + i * stride, end) : end;
    return values.template locate<access::strided>(step, lesser(end - step, longest));
  };
#pragma unroll 1
  for (std::uint32_t done = 0; done < count; done += in_flight) {
    typename Evaluator::input_vecs inputs[in_flight];
#pragma unroll
    for (std::uint32_t i = 0; i < in_flight; ++i) {
      const location at = locate(done + i);
      if (at.length != 0) inputs[i] = values.template load_inputs<access::strided>(at);
    }
#pragma unroll
    for (std::uint32_t i = 0; i < in_flight; ++i) visit(inputs[i], locate(done + i), done + i);
  }
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend

#endif
