// Sorts rows of keys on the GPU, without waiting. CUB's headers are slow to compile: only axes.hpp may lead here.
#pragma once

#include "tenweld/backend/gpu/cub_gateway.hpp"
#include "tenweld/backend/gpu/memory.hpp"
#include "tenweld/backend/gpu/tuning.hpp"
#include "tenweld/ops/elementwise/gpu/for_each.hpp"
#include "tenweld/ops/sort/gpu/select.hpp"
#include "tenweld/ops/sort/plan/sort.hpp"

#if TENWELD_HAS_CUDA

#include <cstddef>
#include <cstdint>
#include <cub/block/block_radix_sort.cuh>
#include <cub/device/device_radix_sort.cuh>
#include <utility>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl {
namespace gpu_backend {

template <class F>
void for_each_cell(const char* op, const gpu& device, std::int64_t rows, std::int64_t columns, const F& f) {
  run_indexed(op, device, shape_t<2>{rows, columns}, static_cast<void*>(nullptr), f, indices_below<2>{});
}

/// For the shortest rows, a thread a key: its rank is how many go before it.
template <sort_key Key>
struct count_smaller {
  key_rows<Key> rows;
  sorted_positions out;

  __device__ void operator()(std::int64_t row, std::int64_t position) const {
    const Key* keys = rows.row(row);
    const Key own = keys[position];
    const auto length = static_cast<int>(rows.length);
    const auto earlier = static_cast<int>(position);
    int rank = 0;
    for (int i = 0; i < length; ++i) rank += (i < earlier ? keys[i] <= own : keys[i] < own) ? 1 : 0;
    if (rank < out.kept) out.row(row)[rank * out.spacing] = position;
  }
};

/// A block a row.
template <sort_key Key, int Threads>
__global__ void __launch_bounds__(Threads) block_sort_kernel(const key_rows<Key> rows, const sorted_positions out) {
  constexpr int items = gpu_tuning::sorted_keys_per_thread;
  using sorter = cub::BlockRadixSort<Key, Threads, items, int, gpu_tuning::sorted_digit_bits>;
  __shared__ typename sorter::TempStorage storage;

  const auto thread = static_cast<int>(threadIdx.x);
  const Key* row = rows.row(blockIdx.x);
  Key keys[items];
  int positions[items];
#pragma unroll
  for (int i = 0; i < items; ++i) {
    positions[i] = thread * items + i;
    keys[i] = positions[i] < rows.length ? row[positions[i]] : ~Key{0};  // the sort is stable: padding stays last
  }
  sorter(storage).SortBlockedToStriped(keys, positions, 0, rows.bits);
  std::int64_t* results = out.row(blockIdx.x);
#pragma unroll
  for (int i = 0; i < items; ++i) {
    const int rank = i * Threads + thread;
    if (rank < out.kept) results[rank * out.spacing] = positions[i];
  }
}

/// Returns false, and does nothing, if a row is too long for this many threads.
template <int Threads, sort_key Key>
bool sort_in_blocks(const char* op, const gpu& device, const key_rows<Key>& rows, const sorted_positions& out) {
  if (rows.length > Threads * gpu_tuning::sorted_keys_per_thread) return false;
  launch(op, device, &block_sort_kernel<Key, Threads>, {rows.count, Threads}, rows, out);
  return true;
}

// A cell is the place of a key within a batch of rows.

struct number_cells {
  std::uint32_t* cells;
  std::int64_t length;

  __device__ void operator()(std::int64_t row, std::int64_t position) const {
    cells[row * length + position] = static_cast<std::uint32_t>(row * length + position);
  }
};

template <sort_key Key>
struct find_rows {
  Key* rows;
  const std::uint32_t* cells;
  divider length;

  __device__ void operator()(std::int64_t /*row*/, std::int64_t i) const { rows[i] = length.quotient(cells[i]); }
};

struct store_positions {
  sorted_positions out;
  std::int64_t first_row;
  const std::uint32_t* cells;
  std::int64_t length;

  __device__ void operator()(std::int64_t row, std::int64_t rank) const {
    out.row(first_row + row)[rank * out.spacing] = cells[row * length + rank] - row * length;
  }
};

template <sort_key Key>
void sort_pairs(const char* op, const gpu& device, const key_rows<Key>& line, Key* sorted_keys,
                const std::uint32_t* words, std::uint32_t* sorted) {
  const auto call = [&](void* storage, std::size_t& bytes) {
    return cub::DeviceRadixSort::SortPairs(storage, bytes, line.keys, sorted_keys, words, sorted,
                                           static_cast<int>(line.length), 0, line.bits, stream_of(device));
  };
  run_two_phase(op, device, call);
}

/// Sorts a batch as if it were one row, and then by row. Unlike a segmented sort, this fills the device however few
/// the rows are.
template <sort_key Key>
void sort_batch(const char* op, const gpu& device, const key_rows<Key>& rows, std::int64_t first_row,
                std::int64_t count, const sorted_positions& out) {
  const std::int64_t size = count * rows.length;
  const auto room_for = [&](std::size_t bytes) { return allocate(device, static_cast<std::size_t>(size) * bytes); };
  const auto spent_keys = room_for(sizeof(Key));
  const auto cell_memory = room_for(2 * sizeof(std::uint32_t));
  auto* cells = static_cast<std::uint32_t*>(cell_memory->data());
  auto* spare_cells = cells + size;
  const auto sort_cells_by = [&](const Key* keys, int bits) {
    sort_pairs(op, device, key_rows<Key>{keys, 1, size, bits}, static_cast<Key*>(spent_keys->data()), cells,
               spare_cells);
    std::swap(cells, spare_cells);
  };

  for_each_cell(op, device, count, rows.length, number_cells{cells, rows.length});
  sort_cells_by(rows.row(first_row), rows.bits);
  if (count > 1) {
    const auto row_memory = room_for(sizeof(Key));
    auto* row_keys = static_cast<Key*>(row_memory->data());
    for_each_cell(op, device, 1, size, find_rows<Key>{row_keys, cells, divider(rows.length)});
    sort_cells_by(row_keys, bits_for(count - 1));
  }
  for_each_cell(op, device, count, out.kept, store_positions{out, first_row, cells, rows.length});
}

}  // namespace gpu_backend

/// `sort_rows` straight from row-major elements, where few are kept. Says whether they are. Does not wait.
template <element T>
bool select_in_place(const char* op, const gpu& device, const T* elements, std::int64_t count, std::int64_t length,
                     const sort_key_op<T>& to_key, const sorted_positions& out) {
  if (!gpu_backend::suits_selection(length, out.kept)) return false;
  footprint<gpu> used(op, device);
  used.reads(span_at(elements, static_cast<std::size_t>(count * length) * sizeof(T)));
  used.writes(span_at(out.data, static_cast<std::size_t>(count * out.kept) * sizeof(*out.data)), covers::whole);
  gpu_backend::select_rows(op, device,
                           gpu_backend::keyed_rows<T>{elements, count, length, sort_key_op<T>::bits, to_key}, out);
  return true;
}

/// Sorts one line of words by their keys. Does not wait.
template <sort_key Key>
void sort_words(const char* op, const gpu& device, const key_rows<Key>& line, const std::uint32_t* words,
                std::uint32_t* sorted) {
  const auto length = static_cast<std::size_t>(line.length);
  footprint<gpu> used(op, device);
  used.reads(span_at(line.keys, length * sizeof(Key)));
  used.reads(span_at(words, length * sizeof(*words)));
  used.writes(span_at(sorted, length * sizeof(*words)), covers::whole);
  const auto spent_keys = allocate(device, length * sizeof(Key));
  gpu_backend::sort_pairs(op, device, line, static_cast<Key*>(spent_keys->data()), words, sorted);
}

/// Sorts numbers among which no NaN is negative. Does not wait.
template <class T>
void sort_numbers(const char* op, const gpu& device, const T* numbers, T* sorted, std::int64_t length) {
  footprint<gpu> used(op, device);
  used.reads(span_at(numbers, static_cast<std::size_t>(length) * sizeof(T)));
  used.writes(span_at(sorted, static_cast<std::size_t>(length) * sizeof(T)), covers::whole);
  const auto call = [&](void* storage, std::size_t& bytes) {
    return cub::DeviceRadixSort::SortKeys(storage, bytes, numbers, sorted, static_cast<int>(length), 0,
                                          8 * int{sizeof(T)}, stream_of(device));
  };
  run_two_phase(op, device, call);
}

template <sort_key Key>
void sort_rows(const char* op, const gpu& device, const key_rows<Key>& rows, const sorted_positions& out) {
  footprint<gpu> used(op, device);
  used.reads(span_at(rows.keys, static_cast<std::size_t>(rows.count * rows.length) * sizeof(Key)));
  used.writes(span_at(out.data, static_cast<std::size_t>(rows.count * out.kept) * sizeof(*out.data)), covers::whole);
  if (gpu_backend::suits_selection(rows.length, out.kept)) {
    return gpu_backend::select_rows(op, device,
                                    gpu_backend::keyed_rows<Key>{rows.keys, rows.count, rows.length, rows.bits}, out);
  }
  if (rows.length <= gpu_tuning::longest_counted_row) {
    return gpu_backend::for_each_cell(op, device, rows.count, rows.length, gpu_backend::count_smaller<Key>{rows, out});
  }
  if (gpu_backend::sort_in_blocks<64>(op, device, rows, out) ||
      gpu_backend::sort_in_blocks<128>(op, device, rows, out) ||
      gpu_backend::sort_in_blocks<256>(op, device, rows, out) ||
      gpu_backend::sort_in_blocks<512>(op, device, rows, out)) {
    return;
  }
  const auto batch = greater<std::int64_t>(gpu_tuning::sorted_batch / rows.length, 1);
  for (std::int64_t first = 0; first < rows.count; first += batch) {
    gpu_backend::sort_batch(op, device, rows, first, lesser(batch, rows.count - first), out);
  }
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl

#endif
