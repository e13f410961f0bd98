// The few least keys of each row, on the GPU, by radix select.
#pragma once

#include "tenweld/backend/gpu/evaluator.hpp"
#include "tenweld/backend/gpu/memory.hpp"
#include "tenweld/backend/gpu/tuning.hpp"
#include "tenweld/backend/gpu/warp.hpp"
#include "tenweld/ops/sort/plan/sort.hpp"
#include "tenweld/ops/sort/sort_keys.hpp"

#if TENWELD_HAS_CUDA

#include <bit>
#include <cstddef>
#include <cstdint>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend {

/// Row-major elements, which become keys as they are read. Keys are their own keys.
template <element T>
struct keyed_rows {
  using key = typename sort_key_op<T>::key;

  const T* elements;
  std::int64_t count;
  std::int64_t length;
  int bits;
  sort_key_op<T> to_key{false};

  [[nodiscard]] TENWELD_DEVICE key key_at(std::int64_t i) const {
    return to_key(from_bits<T>(reinterpret_cast<const unsigned_of_size<sizeof(T)>*>(elements)[i])).value;
  }
};

/// The keys of each row that can be among its least: all of them, or those of some groups of consecutive keys.
template <sort_key Key>
struct candidates {
  const std::int64_t* groups;  ///< [row][kept], by rising minimum; or null
  keyed_rows<Key> minima;      ///< of all groups
  std::uint32_t group_shift;
  std::uint32_t count;
};

/// A key and its position, which makes it unique, as one number of which the leading digits are known.
template <sort_key Key>
struct ranked {
  Key key;
  std::uint32_t position;

  TENWELD_DEVICE bool operator<(const ranked& other) const {
    return key < other.key || (key == other.key && position < other.position);
  }
  TENWELD_DEVICE ranked operator&(const ranked& mask) const { return {key & mask.key, position & mask.position}; }
  TENWELD_DEVICE bool operator==(const ranked& other) const { return key == other.key && position == other.position; }

  /// The digit at `shift`, which counts from the position's lowest bit.
  [[nodiscard]] TENWELD_DEVICE std::uint32_t digit(int shift) const {
    return (shift >= 32 ? static_cast<std::uint32_t>(key >> (shift - 32)) : position >> shift) & 0xffU;
  }
  TENWELD_DEVICE void set_digit(int shift, std::uint32_t value) {
    if (shift >= 32) key |= Key{value} << (shift - 32);
    if (shift < 32) position |= value << shift;
  }
};

/// The block sorts items in shared memory. Every comparison puts the lesser first, so no padding is needed.
template <class Item>
TENWELD_DEVICE void bitonic_sort(Item* items, std::uint32_t count) {
  for (std::uint32_t half = 1; half < count; half *= 2) {
    for (std::uint32_t distance = half; distance > 0; distance /= 2) {
      for (std::uint32_t pair = threadIdx.x; pair + (pair & -distance) < count; pair += blockDim.x) {
        const std::uint32_t low = pair + (pair & -distance);
        const std::uint32_t high = low ^ (distance == half ? 2 * half - 1 : distance);
        if (high >= count) continue;
        const Item a = items[low];
        const Item b = items[high];
        if (b < a) {
          items[low] = b;
          items[high] = a;
        }
      }
      __syncthreads();
    }
  }
}

/// A block a row. It narrows the kept keys down a digit at a time until `room` holds them, and sorts those. `room` is a
/// power of two.
template <element T, sort_key Key>
__global__ void __launch_bounds__(1024) radix_select_kernel(const keyed_rows<T> rows, const candidates<Key> among,
                                                            const std::uint32_t room, const sorted_positions out) {
  constexpr int digits = 256;
  constexpr int per_lane = digits / warp_size;
  extern __shared__ uint4 select_memory[];
  __shared__ std::uint32_t tally[digits];
  __shared__ std::uint32_t chosen[3];  // the digit, the keys below it, and the keys that have it
  __shared__ std::uint32_t found;
  auto* const finalists = reinterpret_cast<ranked<Key>*>(select_memory);
  const std::int64_t start = blockIdx.x * rows.length;
  const auto kept = static_cast<std::uint32_t>(out.kept);

  const auto for_each_candidate = [&](const auto& visit) {
    constexpr int in_flight = 4;
    for (std::uint32_t first = threadIdx.x; first < among.count; first += in_flight * blockDim.x) {
      ranked<Key> own[in_flight];
#pragma unroll
      for (int j = 0; j < in_flight; ++j) {
        std::uint32_t i = first + j * blockDim.x;
        if (among.groups != nullptr) {
          const std::uint32_t group = i >> among.group_shift;
          i = group >= kept ? ~0U
                            : i + ((static_cast<std::uint32_t>(among.groups[blockIdx.x * out.kept + group]) - group)
                                   << among.group_shift);
        }
        own[j] = {rows.key_at(start + (i < rows.length ? i : 0)), i};
      }
#pragma unroll
      for (const ranked<Key>& each : own) {
        if (each.position < rows.length) visit(each);
      }
    }
  };

  // Collects the keys up to a bound, and says whether they fit.
  const auto collect = [&](const ranked<Key>& bound, const ranked<Key>& known) {
    __syncthreads();
    if (threadIdx.x == 0) found = 0;
    __syncthreads();
    for_each_candidate([&](const ranked<Key>& each) {
      if (bound < (each & known)) return;
      if (const std::uint32_t place = atomicAdd(&found, 1U); place < room) finalists[place] = each;
    });
    __syncthreads();
    return found <= room;
  };
  // Each of the groups has a key up to the last one's minimum, and seldom more than one.
  const bool is_done =
      among.groups != nullptr &&
      collect(
          {among.minima.key_at(blockIdx.x * among.minima.length + among.groups[(blockIdx.x + 1) * out.kept - 1]), 0},
          {~Key{0}, 0});

  ranked<Key> prefix{0, 0};
  ranked<Key> mask{0, 0};
  std::uint32_t below = 0;
  std::uint32_t tied = is_done ? 0 : among.count;
  for (int shift = 32 + (rows.bits - 1) / 8 * 8; below + tied > room; shift -= 8) {
    for (std::uint32_t i = threadIdx.x; i < digits; i += blockDim.x) tally[i] = 0;
    __syncthreads();
    for_each_candidate([&](const ranked<Key>& each) {
      if ((each & mask) == prefix) atomicAdd(&tally[each.digit(shift)], 1U);
    });
    __syncthreads();
    if (warp_index() == 0) {
      const std::uint32_t* const own = tally + lane_index() * per_lane;
      std::uint32_t sum = 0;
#pragma unroll
      for (int j = 0; j < per_lane; ++j) sum += own[j];
      std::uint32_t before = below + warp_running_sum(sum) - sum;
      if (before < kept && before + sum >= kept) {
        int j = 0;
        while (before + own[j] < kept) before += own[j++];
        chosen[0] = static_cast<std::uint32_t>(lane_index() * per_lane + j);
        chosen[1] = before;
        chosen[2] = own[j];
      }
    }
    __syncthreads();
    prefix.set_digit(shift, chosen[0]);
    mask.set_digit(shift, digits - 1);
    below = chosen[1];
    tied = chosen[2];
  }
  if (!is_done) collect(prefix, mask);
  std::int64_t* const results = out.row(blockIdx.x);
  const std::uint32_t count = found;
  if (count <= warp_size) {
    // So few are ranked faster by counting.
    if (threadIdx.x >= count) return;
    const ranked<Key> own = finalists[threadIdx.x];
    std::uint32_t rank = 0;
    for (std::uint32_t other = 0; other < count; ++other) rank += finalists[other] < own ? 1 : 0;
    if (rank < kept) results[rank * out.spacing] = own.position;
    return;
  }
  bitonic_sort(finalists, count);
  for (std::uint32_t rank = threadIdx.x; rank < kept; rank += blockDim.x)
    results[rank * out.spacing] = finalists[rank].position;
}

/// Eight lanes a group, so that each load fills a sector.
inline constexpr int lanes_per_group = 8;

template <element T, sort_key Key>
__global__ void __launch_bounds__(gpu_tuning::block_threads)
    group_minima_kernel(const keyed_rows<T> rows, const std::uint32_t group_shift, const std::int64_t groups,
                        Key* minima) {
  const std::int64_t group = (std::int64_t{blockIdx.x} * blockDim.x + threadIdx.x) / lanes_per_group;
  const std::int64_t row = group / groups;
  const std::int64_t first = (group - row * groups) << group_shift;
  const auto count =
      static_cast<int>(row < rows.count ? lesser(std::int64_t{1} << group_shift, rows.length - first) : 0);
  const std::int64_t start = row * rows.length + first;
  Key least = ~Key{0};
#pragma unroll 8
  for (int i = lane_index() % lanes_per_group; i < count; i += lanes_per_group)
    least = lesser(least, rows.key_at(start + i));
#pragma unroll
  for (unsigned distance = 1; distance < lanes_per_group; distance *= 2)
    least = lesser(least, exchange(least, distance));
  if (count > 0 && lane_index() % lanes_per_group == 0) minima[group] = least;
}

inline bool suits_selection(std::int64_t length, std::int64_t kept) {
  return length >= greater(gpu_tuning::shortest_selected_row, 4 * kept) && kept <= gpu_tuning::most_selected;
}

/// The least k keys of a long row lie in the k groups with the least minima, so it is read only once.
template <element T>
void select_rows(const char* op, const gpu& device, const keyed_rows<T>& rows, const sorted_positions& out) {
  using Key = typename keyed_rows<T>::key;
  candidates<Key> among{nullptr, {}, 0, static_cast<std::uint32_t>(rows.length)};
  storage_ptr<gpu> minima;
  storage_ptr<gpu> best_groups;
  if (rows.length > greater(gpu_tuning::longest_ungrouped_row, 4 * gpu_tuning::least_selected_group * out.kept)) {
    // The two selections that follow are then about equally long.
    const int shift = greater(bits_for(rows.length / out.kept) / 2, bits_for(gpu_tuning::least_selected_group - 1));
    const std::int64_t groups = divide_up(rows.length, std::int64_t{1} << shift);
    minima = allocate(device, static_cast<std::size_t>(rows.count * groups) * sizeof(Key));
    best_groups = allocate(device, static_cast<std::size_t>(rows.count * out.kept) * sizeof(std::int64_t));
    auto* const least = static_cast<Key*>(minima->data());
    auto* const best = static_cast<std::int64_t*>(best_groups->data());
    launch(op, device, &group_minima_kernel<T, Key>,
           {divide_up(rows.count * groups * lanes_per_group, gpu_tuning::block_threads), gpu_tuning::block_threads},
           rows, static_cast<std::uint32_t>(shift), groups, least);
    among = {best,
             {least, rows.count, groups, rows.bits},
             static_cast<std::uint32_t>(shift),
             static_cast<std::uint32_t>(out.kept << shift)};
    select_rows(op, device, among.minima, {best, out.kept, 1});
  }
  const std::uint32_t per_thread = rows.count >= gpu_tuning::warps_to_fill_device ? 16 : 4;
  const std::uint32_t threads =
      lesser(greater<std::uint32_t>(std::bit_ceil(among.count / per_thread), warp_size), 1024U);
  const std::uint32_t room = std::bit_ceil(static_cast<std::uint32_t>(out.kept + out.kept / 2) + 16);
  launch(op, device, &radix_select_kernel<T, Key>, {rows.count, static_cast<int>(threads), room * sizeof(ranked<Key>)},
         rows, among, room, out);
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend

#endif
