// A warp's share of a tile's sums, on tensor cores where the type allows and by fused multiply-adds elsewhere.
#pragma once

#include "tenweld/backend/gpu/evaluator.hpp"
#include "tenweld/backend/gpu/ptx/mma.hpp"
#include "tenweld/backend/gpu/warp.hpp"
#include "tenweld/gemm/gpu/staging.hpp"
#include "tenweld/gemm/gpu/tf32x3.hpp"

#if TENWELD_HAS_CUDA

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <type_traits>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend {

/// What a kernel multiplies, and how large a warp's share is. A wide one always computes all of its columns.
template <class T, bool Tf32, bool Wide>
struct mma_policy {
  using element = T;
  using sum = compute_t<T>;
  static constexpr bool tf32 = Tf32;
  static constexpr bool wide = Wide;
  static constexpr int warp_rows = Wide ? 64 : 32;
  static constexpr int warp_columns = sizeof(T) == 8 ? 32 : 64;
  static constexpr int tile_columns = (Wide ? 2 : 1) * warp_columns;
  static constexpr int lane_rows = warp_rows / 8;
  static constexpr int lane_columns = warp_columns / 4;
};

template <class Mma>
inline constexpr bool uses_wgmma = Mma::tf32 || short_floating<typename Mma::element>;

template <class T>
constexpr gemm_element element_of(bool tf32) {
  return {sizeof(T), tf32 && std::same_as<T, float>};
}

/// Returns `use(mma_policy)`. Doubles have no wide policy, and get the narrow one.
template <class T, bool Wide, class Use>
auto with_mma_policy([[maybe_unused]] bool tf32, const Use& use) {
  if constexpr (std::same_as<T, float>) {
    if (tf32) return use(mma_policy<T, true, Wide>{});
  }
  return use(mma_policy < T, false, Wide && sizeof(T) < 8 > {});
}

/// Length elements from shared memory, in one access.
template <class T, int Length>
struct staged_values {
  compute_t<T> values[Length];

  staged_values() = default;
  TENWELD_DEVICE explicit staged_values(const std::byte* address) {
    const auto bits = *reinterpret_cast<const vec<sizeof(T), Length>*>(address);
#pragma unroll
    for (int i = 0; i < Length; ++i) values[i] = from_bits<T>(bits.get(i)).value;
  }
};

template <class Mma>
struct warp_mma {
  using T = typename Mma::element;
  static constexpr bool on_tensor_cores = has_tensor_cores<T, Mma::tf32>;
  static constexpr int row_blocks = Mma::warp_rows / 16;
  static constexpr int column_blocks = Mma::warp_columns / 16;

  struct step_fragments {
    operand_fragment a[row_blocks];
    operand_fragment b[column_blocks];
  };

  typename Mma::sum sums[Mma::lane_rows][Mma::lane_columns] = {};
  int columns = 0;      ///< those from here on need not be computed
  bool tf32x3 = false;  ///< for a tf32 policy: the operands are exact, and go to `multiply_tf32x3`

  [[nodiscard]] TENWELD_DEVICE bool needs(int column) const { return Mma::wide || column < columns; }

  /// Calls `visit(count)` with a constant number of blocks of 16 columns that has all those needed.
  template <class Visit>
  TENWELD_DEVICE void with_column_blocks(const Visit& visit) const {
    if constexpr (on_tensor_cores && !Mma::wide) {
      if (!needs(16)) return visit(std::integral_constant<int, 1>{});
      if (!needs(32)) return visit(std::integral_constant<int, 2>{});
    }
    visit(std::integral_constant<int, column_blocks>{});
  }

  /// `load_b(block)` gives the fragments of 16 columns.
  template <int Blocks, class LoadB>
  TENWELD_DEVICE void multiply(const operand_fragment (&a)[row_blocks], const LoadB& load_b) {
    operand_fragment b[Blocks];
#pragma unroll
    for (int j = 0; j < Blocks; ++j) b[j] = load_b(j);
#pragma unroll
    for (int j = 0; j < 2 * Blocks; ++j) {
#pragma unroll
      for (int i = 0; i < row_blocks; ++i) {
        mma_sync<T>(sums[2 * i] + 2 * j, sums[2 * i + 1] + 2 * j, a[i], b[j / 2].words + j % 2 * 2);
      }
    }
  }

  /// Likewise for floats that are not rounded.
  template <class LoadB>
  TENWELD_DEVICE void multiply_tf32x3(operand_fragment (&a)[row_blocks], const LoadB& load_b)
    requires Mma::tf32
  {
    operand_fragment b[column_blocks] = {};
    wild_finder in_a;
    wild_finder in_b;
#pragma unroll
    for (const operand_fragment& own : a) in_a.see(own);
#pragma unroll
    for (int j = 0; j < column_blocks; ++j) {
      if (16 * j < columns) in_b.see(b[j] = load_b(j));
    }
    if (__any_sync(all_lanes, in_a.has_found() || in_b.has_found() ? 1 : 0) != 0) {
      add_wild_products(a, b);
#pragma unroll
      for (int k = 0; k < 4 * row_blocks; ++k) a[k / 4].words[k % 4] = tamed(a[k / 4].words[k % 4]);
#pragma unroll
      for (int k = 0; k < 4 * column_blocks; ++k) b[k / 4].words[k % 4] = tamed(b[k / 4].words[k % 4]);
    }
    multiply_tame(a, [&](int block) { return b[block]; });
  }

  /// Likewise, where none is wild.
  template <class LoadB>
  TENWELD_DEVICE void multiply_tame(const operand_fragment (&a)[row_blocks], const LoadB& load_b)
    requires Mma::tf32
  {
    split_fragment rows[row_blocks];
#pragma unroll
    for (int i = 0; i < row_blocks; ++i) rows[i] = split_fragment(a[i]);
#pragma unroll
    for (int j = 0; j < column_blocks; ++j) {
      if (16 * j < columns) add_split_block(rows, split_fragment(load_b(j)), j);
    }
  }

  /// Those with a wild operand, by FMA. Lane 4g + t has K = t and t + 4 of rows and columns g and g + 8.
  TENWELD_DEVICE void add_wild_products(const operand_fragment (&a)[row_blocks],
                                        const operand_fragment (&b)[column_blocks]) {
#pragma unroll 1
    for (int k = 0; k < 8; ++k) {
      const auto fetch = [k](std::uint32_t low_k, std::uint32_t high_k, int g) {
        return __uint_as_float(__shfl_sync(all_lanes, k < 4 ? low_k : high_k, 4 * g + k % 4));
      };
      float rows[Mma::lane_rows];
#pragma unroll
      for (int i = 0; i < Mma::lane_rows; ++i)
        rows[i] = fetch(a[i / 2].words[i % 2], a[i / 2].words[i % 2 + 2], lane_index() / 4);
#pragma unroll
      for (int j = 0; j < Mma::lane_columns; ++j) {
        const float column = fetch(b[j / 4].words[j & 2], b[j / 4].words[(j & 2) + 1], lane_index() % 4 * 2 + j % 2);
#pragma unroll
        for (int i = 0; i < Mma::lane_rows; ++i) add_if_wild(sums[i][j], rows[i], column);
      }
    }
  }

  TENWELD_DEVICE static operand_fragment rounded(operand_fragment f) {
#pragma unroll
    for (std::uint32_t& word : f.words) word = Mma::tf32 ? rounded_for_tf32(word) : word;
    return f;
  }

 private:
  TENWELD_DEVICE void add_split_block(const split_fragment (&rows)[row_blocks], const split_fragment& b, int block) {
    float parts[Mma::lane_rows][4] = {};
    const auto add = [&](operand_fragment split_fragment::* of_a, const operand_fragment& of_b) {
#pragma unroll
      for (int k = 0; k < 2 * row_blocks; ++k) {
        const int half = k % 2 * 2;
        mma_sync<T>(parts[k - k % 2] + half, parts[k - k % 2 + 1] + half, rows[k / 2].*of_a, of_b.words + half);
      }
    };
    add(&split_fragment::rest, b.big);
    add(&split_fragment::big, b.rest);
    add(&split_fragment::big, b.big);
#pragma unroll
    for (int k = 0; k < 4 * Mma::lane_rows; ++k) sums[k / 4][4 * block + k % 4] += parts[k / 4][k % 4];
  }
};

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend

#endif
