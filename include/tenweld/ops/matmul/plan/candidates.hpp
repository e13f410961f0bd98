// The kernels that can run a matrix product on a GPU, and the cycles that each would take.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <utility>

#include "tenweld/gemm/cost.hpp"
#include "tenweld/ops/matmul/plan/problem.hpp"

namespace tenweld::inline v1::detail {

enum class matmul_kernel : std::uint8_t { gemv, multistage, sm90_tma };

struct matmul_choice {
  matmul_kernel kernel = matmul_kernel::gemv;
  tile_shape tile{};  ///< gemv chooses its own
  int splits = 1;     ///< of K
  bool tf32x3 = false;
};

struct matmul_call {
  matmul_problem problem;
  int vec_length = 4;  ///< the results that the epilogue takes at once
  input_math math = input_math::none;
};

/// An operand with its channels along K, or else along its rows or columns.
inline chunk_source chunks_along(gemm_tensor<void> x, bool k_major, std::int64_t channels,
                                 const gemm_element& element) {
  if (!k_major) std::swap(x.strides[0], x.strides[channel_axis]);
  return chunk_source::of(x, {}, channels, element.size);
}

/// How the kernel reads an operand.
struct operand_plan {
  bool k_major = true;
  std::int64_t copy_bytes = 0;  ///< of a copy that TMA can read, if it needs one
};

struct matmul_plan : matmul_choice {
  matmul_problem problem{};
  operand_plan a{};
  operand_plan b{};
  int depth = 0;              ///< of K in a stage
  bool has_partials = false;  ///< whether K splits meet in global memory, and not in a cluster
  bool activates = false;     ///< or else any activation goes through a temporary
  bool has_vecs = false;      ///< whether gemv loads chunks
  std::int64_t workspace_bytes = 0;
  std::int64_t cycles = 0;

  [[nodiscard]] std::int64_t tiles() const {
    return problem.batches() * divide_up(problem.m, tile.rows) * divide_up(problem.n, tile.columns);
  }
  [[nodiscard]] std::int64_t stages() const { return divide_up(problem.k, depth); }
};

/// The narrow tile, which doubles always take, and the wide one. Their stages have half a K block and a whole one.
constexpr tile_shape narrow_matmul_tile(const gemm_element& element) { return {64, element.size == 8 ? 64 : 128}; }
inline constexpr tile_shape wide_matmul_tile{128, 128};

/// The sums later take the place of the stages.
inline int multistage_matmul_bytes(const matmul_plan& plan) {
  const gemm_element& element = plan.problem.element;
  return greater(pipeline_stages * (plan.tile.rows + plan.tile.columns) * plan.depth * element.size,
                 plan.tile.rows * padded_columns(plan.tile.columns) * element.sum_size());
}

class matmul_candidates {
 public:
  /// Those with `tf32x3`, or those without.
  matmul_candidates(const matmul_call& call, const gpu_caps& caps, bool tf32x3)
      : problem_(call.problem),
        element_(problem_.element.with_tf32x3(tf32x3)),
        caps_(caps),
        has_tma_(caps.has_tma() && call.vec_length == 4),
        math_(call.math) {}

  /// Gives nothing for one that cannot run the problem, or not within the size of its operands and result.
  [[nodiscard]] std::optional<matmul_plan> plan(const matmul_choice& choice) const {
    if (element_.tf32x3 &&
        (choice.kernel == matmul_kernel::gemv ||
         !allows_tf32x3(element_, caps_, problem_.k / choice.splits, choice.kernel == matmul_kernel::sm90_tma))) {
      return std::nullopt;
    }
    matmul_plan plan{choice, problem_};
    plan.tf32x3 = element_.tf32x3;
    plan.problem.element = element_;
    plan.has_partials = plan.splits > (choice.kernel == matmul_kernel::sm90_tma ? caps_.cluster_blocks : 1);
    const bool can_run = choice.kernel == matmul_kernel::gemv         ? fill_gemv(plan)
                         : choice.kernel == matmul_kernel::multistage ? fill_multistage(plan)
                                                                      : fill_tma(plan);
    if (!can_run || plan.splits > plan.stages() || plan.tiles() * plan.splits > max_kernel_steps) return std::nullopt;
    plan.activates = math_ != input_math::none && choice.kernel == matmul_kernel::multistage;
    if (math_ == input_math::required && !plan.activates) return std::nullopt;
    if (plan.has_partials) {
      if (outputs() > max_kernel_steps) return std::nullopt;
      const std::int64_t bytes = plan.splits * outputs() * element_.sum_size();
      plan.workspace_bytes += bytes;
      plan.cycles += copy_cycles(bytes, caps_);
    }
    const std::int64_t operand_bytes = bytes_of(problem_.a, problem_.m) + bytes_of(problem_.b, problem_.n);
    if (plan.workspace_bytes > operand_bytes + outputs() * element_.size) return std::nullopt;
    // Idle multiprocessors leave some bandwidth unused. Among those that memory holds back, the one with most to spare
    // wins.
    const std::int64_t blocks = plan.tiles() * plan.splits;
    const double idleness = static_cast<double>(divide_up(blocks, caps_.multiprocessors) * caps_.multiprocessors) /
                            static_cast<double>(blocks);
    const double reading =
        static_cast<double>(operand_bytes) / gpu_tuning::memory_bytes / caps_.multiprocessors * (1 + idleness) / 2;
    plan.cycles = greater(plan.cycles, static_cast<std::int64_t>(reading)) + plan.cycles / 16;
    if (math_ == input_math::optional) choose_activation(plan);
    return plan;
  }

  /// The K splits that fill the device, for a candidate that has none.
  [[nodiscard]] int filling_splits(const matmul_plan& whole) const {
    const int blocks = caps_.multiprocessors * (whole.kernel == matmul_kernel::sm90_tma ? 1 : 3);
    return static_cast<int>(lesser(blocks / whole.tiles(), whole.stages()));
  }

  /// At most so many. Large clusters cannot fill the device.
  [[nodiscard]] int usable_splits(const matmul_plan& whole, int most) const {
    const bool is_cluster = whole.kernel == matmul_kernel::sm90_tma && most <= caps_.cluster_blocks;
    return is_cluster ? lesser(most, work_of(whole).filling_splits(caps_, whole.tiles())) : most;
  }

 private:
  /// A kernel applies it again for each tile that reads the operand, and a temporary costs a pass.
  void choose_activation(matmul_plan& plan) const {
    const bool is_b = problem_.is_swapped;
    const std::int64_t apart =
        copy_cycles(is_b ? bytes_of(problem_.b, problem_.n) : bytes_of(problem_.a, problem_.m), caps_);
    const std::int64_t inside = divide_up(plan.tiles(), caps_.multiprocessors) *
                                (is_b ? plan.tile.columns : plan.tile.rows) * problem_.k /
                                gpu_tuning::activated_elements;
    plan.activates = plan.activates && inside < apart;
    plan.cycles += plan.activates ? inside : apart;
  }

  [[nodiscard]] std::int64_t outputs() const { return problem_.batches() * problem_.m * problem_.n; }

  /// An axis that repeats counts once.
  [[nodiscard]] std::int64_t bytes_of(const gemm_tensor<void>& x, std::int64_t lines, std::int64_t depth = 0) const {
    std::int64_t bytes = lines * (depth != 0 ? depth : problem_.k) * element_.size;
    for (int i = 0; i < matmul_batch_axes; ++i) bytes *= x.strides[batch_axis_of(i)] != 0 ? problem_.batch[i] : 1;
    return bytes;
  }

  [[nodiscard]] bool is_k_major(const gemm_tensor<void>& x) const {
    return x.strides[0] == 0 || (problem_.k > 1 && magnitude(x.strides[channel_axis]) < magnitude(x.strides[0]));
  }

  /// A block has one row. Its threads spread over the inner axis of B, and then over the other.
  bool fill_gemv(matmul_plan& plan) const {
    const bool k_major = plan.b.k_major = is_k_major(problem_.b);
    const auto is_whole = [&](const gemm_tensor<void>& x) {
      return chunks_along(x, k_major, k_major ? problem_.k : problem_.n, element_).piece_bytes == chunk_bytes;
    };
    plan.has_vecs = is_whole(problem_.b) && (!k_major || is_whole(problem_.a));
    const int length = plan.has_vecs ? element_.chunk_length() : 1;
    const int line_threads = gpu_tuning::gemv_line_bytes / (length * element_.size);
    const auto threads_for = [](std::int64_t items) {
      return 1 << log2_above(static_cast<int>(lesser<std::int64_t>(items, gpu_tuning::gemv_threads)));
    };
    const int column_length = k_major ? 1 : length;
    const int along_k = lesser(threads_for(divide_up(problem_.k, length * gpu_tuning::gemv_loads)), warp_size);
    int across =
        k_major ? gpu_tuning::gemv_threads / along_k : lesser(threads_for(divide_up(problem_.n, length)), warp_size);
    plan.tile = {1, across * column_length};
    while (across > (k_major ? 1 : line_threads) && plan.tiles() < caps_.multiprocessors * 18 / 10)
      plan.tile.columns = (across /= 2) * column_length;
    plan.depth =
        gpu_tuning::gemv_threads / across * (k_major ? length : 1) * gpu_tuning::gemv_loads * (plan.has_vecs ? 1 : 2);

    // Rows after the first find B in L2. Loads of single elements take as long as those of eight bytes.
    const std::int64_t blocks = plan.tiles() * plan.splits;
    const double read =
        static_cast<double>(outputs()) * static_cast<double>(problem_.k) * (plan.has_vecs ? element_.size : 8);
    plan.cycles = static_cast<std::int64_t>(read / gpu_tuning::cache_bytes /
                                            static_cast<double>(lesser<std::int64_t>(blocks, caps_.multiprocessors))) +
                  divide_up(blocks, caps_.multiprocessors) * gpu_tuning::gemv_block_cycles;
    return true;
  }

  bool fill_multistage(matmul_plan& plan) const {
    const bool wide = plan.tile == wide_matmul_tile && element_.size < 8;
    plan.depth = element_.k_block_length() / (wide ? 1 : 2);
    if ((!wide && plan.tile != narrow_matmul_tile(element_)) || multistage_matmul_bytes(plan) > caps_.shared_bytes)
      return false;
    const double rate = (element_.tf32x3                ? gpu_tuning::multistage_tf32x3_k_blocks
                         : element_.uses_tensor_cores() ? gpu_tuning::multistage_mma_k_blocks
                                                        : gpu_tuning::multistage_fma_k_blocks) *
                        (wide ? 1 : 2 * gpu_tuning::multistage_narrow_percent / 100.0);
    const int area = plan.tile.rows * plan.tile.columns;
    const auto is_whole = [&](const gemm_tensor<void>& x, std::int64_t lines) {
      return chunks_along(x, is_k_major(x), is_k_major(x) ? problem_.k : lines, element_).piece_bytes == chunk_bytes;
    };
    const bool gathers_halves =
        element_.size == 2 && !(is_whole(problem_.a, problem_.m) && is_whole(problem_.b, problem_.n));
    const int busy = static_cast<int>(area / rate) * (gathers_halves ? 3 : 1);
    const std::int64_t turns = divide_up(plan.tiles() * plan.splits, caps_.multiprocessors);
    const std::int64_t stage =
        greater(turns * busy, divide_up(turns, wide ? 2 : 3) * (busy + gpu_tuning::multistage_stage_cycles));
    plan.cycles = divide_up(plan.stages(), plan.splits) * stage +
                  turns * (area / gpu_tuning::tma_results + gpu_tuning::tma_tile_cycles);
    return true;
  }

  [[nodiscard]] tma_work work_of(const matmul_plan& plan) const {
    const int rows = element_.size == 4 && !plan.a.k_major ? plan.tile.rows : 0;
    const int planes = (rows + (element_.size == 4 && !plan.b.k_major ? plan.tile.columns : 0)) / plan.depth;
    return {element_, plan.tile, plan.tiles() * (plan.has_partials ? plan.splits : 1), plan.tiles() * plan.stages(),
            planes == 0 ? 0 : gpu_tuning::tma_transposing_cycles + planes * gpu_tuning::tma_plane_cycles};
  }

  bool fill_tma(matmul_plan& plan) const {
    if (!has_tma_ || !has_tma_tile(element_, plan.tile, caps_) || (plan.splits > 1 && !element_.uses_tensor_cores()))
      return false;
    plan.depth = element_.k_block_length();
    plan.a = read_by_tma(problem_.a, problem_.m, is_k_major(problem_.a));
    plan.b = read_by_tma(problem_.b, problem_.n, is_k_major(problem_.b));
    estimate_tma(plan);
    if (element_.size != 4 || plan.b.k_major) return true;
    // Transposing B once may beat doing so for each tile.
    matmul_plan other = plan;
    other.b = read_by_tma(problem_.b, problem_.n, true);
    estimate_tma(other);
    if (other.cycles < plan.cycles) plan = other;
    return true;
  }

  void estimate_tma(matmul_plan& plan) const {
    plan.workspace_bytes = plan.a.copy_bytes + plan.b.copy_bytes;
    plan.cycles = work_of(plan).cycles(caps_, plan.has_partials ? 1 : plan.splits);
    for (const operand_plan& own : {plan.a, plan.b})
      plan.cycles += own.copy_bytes != 0 ? copy_cycles(own.copy_bytes, caps_) : 0;
  }

  /// A copy pads its inner axis to whole chunks.
  [[nodiscard]] operand_plan read_by_tma(const gemm_tensor<void>& x, std::int64_t lines, bool k_major) const {
    if (chunks_along(x, k_major, 0, element_).suits_tma()) return {k_major};
    const auto padded = [&](std::int64_t count) {
      return divide_up(count, element_.chunk_length()) * element_.chunk_length();
    };
    return {k_major, k_major ? bytes_of(x, lines, padded(problem_.k)) : bytes_of(x, padded(lines))};
  }

  const matmul_problem& problem_;
  gemm_element element_;
  const gpu_caps& caps_;
  bool has_tma_;
  input_math math_;
};

}  // namespace tenweld::inline v1::detail
