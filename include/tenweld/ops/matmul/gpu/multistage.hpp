// Matrix products on the multistage mainloop, which takes any strides. Four warps lie two by two.
#pragma once

#include "tenweld/gemm/gpu/activation.hpp"
#include "tenweld/gemm/gpu/multistage.hpp"
#include "tenweld/gemm/gpu/warp_mma_mn.hpp"
#include "tenweld/ops/matmul/gpu/scheduler.hpp"

#if TENWELD_HAS_CUDA

#include <cstddef>
#include <cstdint>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend {

inline constexpr int matmul_threads = 4 * warp_size;

struct multistage_operand {
  chunk_source k_major;
  chunk_source mn_major;
};

struct multistage_matmul {
  matmul_grid grid;
  multistage_operand operands[2];
  activation step;
  int activated_side;
};

/// A chunk of each of a grid's pixels, of which so many exist.
struct strided_chunk {
  const std::byte* first;
  int channels;
  int pixels;
  std::int64_t stride;

  [[nodiscard]] TENWELD_DEVICE std::int64_t offset_of(int pixel) const {
    return pixel < pixels ? pixel * stride : no_pixel;
  }
};

template <class Mma>
class matmul_stages {
 public:
  using T = typename Mma::element;
  static constexpr int rows = 2 * Mma::warp_rows;
  static constexpr int columns = 2 * Mma::warp_columns;
  static constexpr int depth = swizzle_bytes / sizeof(T) / (Mma::wide ? 1 : 2);

  TENWELD_DEVICE matmul_stages(const multistage_matmul& job, const matmul_tile& tile, std::byte* memory)
      : job_(job), tile_(tile), memory_(memory) {}

  /// All threads of the block call it, for one stage after another.
  TENWELD_DEVICE void load(int slot) {
    const int k = (tile_.first_stage + loaded_++) * depth;
#pragma unroll
    for (int side = 0; side < 2; ++side)
      is_k_major(side) ? load<may_be_k_major>(slot, side, k) : load<false>(slot, side, k);
  }

  TENWELD_DEVICE void multiply(int slot, mn_major_mma<Mma>& mma) const {
    activate_chunks<T>(job_.step, grid_of(slot, job_.activated_side, false).first,
                       (job_.activated_side == 0 ? rows : columns) * depth / chunk_length<T>);
    if constexpr (may_be_k_major) {
      if (is_k_major(0)) return is_k_major(1) ? multiply<true, true>(slot, mma) : multiply<true, false>(slot, mma);
      is_k_major(1) ? multiply<false, true>(slot, mma) : multiply<false, false>(slot, mma);
    } else {
      mma.add_stage(grid_of(slot, 0, false).first, depth, first_row() / chunk_length<T>,
                    (rows + first_column()) / chunk_length<T>, 0, depth);
    }
  }

  // Of this warp.
  TENWELD_DEVICE static int first_row() { return warp_index() / 2 * Mma::warp_rows; }
  TENWELD_DEVICE static int first_column() { return warp_index() % 2 * Mma::warp_columns; }

 private:
  /// Any other operand that lies along K is transposed on its way, through registers.
  static constexpr bool may_be_k_major = sizeof(T) == 2 && has_tensor_cores<T, false>;

  [[nodiscard]] TENWELD_DEVICE bool is_k_major(int side) const {
    return may_be_k_major && job_.operands[side].k_major.piece_bytes == chunk_bytes;
  }

  template <bool KMajor>
  TENWELD_DEVICE void load(int slot, int side, int k) const {
    const multistage_operand& both = job_.operands[side];
    const chunk_source& x = KMajor ? both.k_major : both.mn_major;
    const int line = side == 0 ? tile_.at[0] : tile_.at[channel_axis];
    const int pixel = KMajor ? line : k;
    const int pixels = (KMajor ? both.mn_major.channels : job_.grid.k) - pixel;
    const std::byte* const first = x.data + tile_.batch_offset(x.strides) + pixel * x.strides[0];
    const auto chunk_at = [&](int chunk) {
      const int own = (KMajor ? k : line) + chunk * chunk_length<T>;
      return strided_chunk{first + x.offset_of(own), greater(lesser(x.channels - own, chunk_length<T>), 0), pixels,
                           x.strides[0]};
    };
    if constexpr (KMajor) {
      copy_chunks<chunk_bytes, 4>(grid_of(slot, side, true), sizeof(T), chunk_at);
    } else {
      stage_chunks<T, 4, Mma::wide>(x, grid_of(slot, side, false), chunk_at);
    }
  }

  template <bool AIsKMajor, bool BIsKMajor>
  TENWELD_DEVICE void multiply(int slot, mn_major_mma<Mma>& mma) const {
    mma.template add_mixed_stage<depth, AIsKMajor, BIsKMajor>(grid_of(slot, 0, AIsKMajor), first_row(),
                                                              grid_of(slot, 1, BIsKMajor), first_column());
  }

  [[nodiscard]] TENWELD_DEVICE chunk_grid grid_of(int slot, int side, bool k_major) const {
    std::byte* const first = memory_ + (slot * (rows + columns) + side * rows) * depth * int{sizeof(T)};
    const int lines = side == 0 ? rows : columns;
    if (k_major) return {first, Mma::wide ? 3 : 2, lines, depth / chunk_length<T>};
    return {first, plane_chunk_bits, depth, lines / chunk_length<T>};
  }

  const multistage_matmul& job_;
  const matmul_tile& tile_;
  std::byte* memory_;
  int loaded_ = 0;
};

/// Threads go along the rows of the sums in shared memory.
template <int Length, int Rows, int Columns, class Sum, class Epilogue>
TENWELD_DEVICE void write_tile(const matmul_tile& tile, const Sum* all, const Epilogue& epilogue) {
  constexpr int batch = 4;
  constexpr int row_threads = Columns / Length;
  constexpr int row_step = matmul_threads / row_threads;
  const int column = static_cast<int>(threadIdx.x) % row_threads * Length;
#pragma unroll 1
  for (int row = static_cast<int>(threadIdx.x) / row_threads; row < Rows && tile.has_row(row);
       row += batch * row_step) {
    vec<sizeof(Sum), Length> sums[batch];
#pragma unroll
    for (int i = 0; i < batch; ++i)
      sums[i] = *reinterpret_cast<const vec<sizeof(Sum), Length>*>(
          all + (row + i * row_step) * padded_columns(Columns) + column);
    tile.write(epilogue, sums, row, row_step, column);
  }
}

template <class Mma, class Epilogue>
__global__ void __launch_bounds__(matmul_threads, Mma::wide ? 2 : 3)
    multistage_matmul_kernel(const __grid_constant__ multistage_matmul job, const __grid_constant__ Epilogue epilogue) {
  extern __shared__ __align__(1024) std::byte matmul_memory[];
  using stages_type = matmul_stages<Mma>;
  constexpr int rows = stages_type::rows;
  constexpr int columns = stages_type::columns;
  __builtin_assume(blockDim.x == matmul_threads);
  const matmul_tile tile(job.grid, blockIdx.x);
  stages_type stages(job, tile, matmul_memory);
  mn_major_mma<Mma> mma;
  mma.columns = Mma::warp_columns;
  mma.tf32x3 = job.grid.tf32x3;
  multistage_mainloop(
      tile.stage_count, [&](int slot) { stages.load(slot); }, [] {}, [&](int slot) { stages.multiply(slot, mma); });

  auto* const sums = reinterpret_cast<typename Mma::sum*>(matmul_memory);
  __syncthreads();
  mma.put(sums + stages_type::first_row() * padded_columns(columns) + stages_type::first_column(),
          padded_columns(columns));
  __syncthreads();
  job.grid.has_vecs ? write_tile<Epilogue::length, rows, columns>(tile, sums, epilogue)
                    : write_tile<1, rows, columns>(tile, sums, epilogue);
}

template <class T, class Epilogue>
void launch_multistage(const char* op, const gpu& device, const matmul_plan& plan, const matmul_grid& grid,
                       const activation& on_input, const Epilogue& epilogue) {
  const matmul_problem& problem = plan.problem;
  const auto operand_of = [&](const gemm_tensor<void>& x, std::int64_t lines) {
    return multistage_operand{chunks_along(x, true, problem.k, problem.element),
                              chunks_along(x, false, lines, problem.element)};
  };
  const auto of_policy = []<class Mma>(Mma /*policy*/) { return &multistage_matmul_kernel<Mma, Epilogue>; };
  const bool tf32 = problem.element.uses_tensor_cores();
  launch(op, device,
         plan.tile == wide_matmul_tile ? with_mma_policy<T, true>(tf32, of_policy)
                                       : with_mma_policy<T, false>(tf32, of_policy),
         {grid.tiles, matmul_threads, static_cast<std::size_t>(multistage_matmul_bytes(plan))},
         {grid,
          {operand_of(problem.a, problem.m), operand_of(problem.b, problem.n)},
          on_input,
          problem.is_swapped ? 1 : 0},
         epilogue);
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend

#endif
