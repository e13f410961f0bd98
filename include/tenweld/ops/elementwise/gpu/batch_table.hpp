// How the rows of a batch reach a kernel, and how its threads read them.
#pragma once

#include "tenweld/backend/gpu/evaluator.hpp"
#include "tenweld/backend/gpu/memory.hpp"
#include "tenweld/backend/gpu/tuning.hpp"
#include "tenweld/base/new_shared.hpp"
#include "tenweld/expr/batch.hpp"

#if TENWELD_HAS_CUDA

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <utility>
#include <vector>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend {

/// A kernel's parameter. A small table is inside it, and a large one in device memory.
struct batch_table {
  const void* uploaded = nullptr;
  std::int64_t rows = 0;
  std::int64_t tasks = 0;
  std::int64_t tasks_per_row = 0;  ///< 0 where the rows differ
  alignas(16) std::byte enclosed[gpu_tuning::batch_parameter_bytes];

  /// Numbers the tasks, of which a row has `tasks_of(row)`. It may take the rows. Keep what it returns until the kernel
  /// is queued.
  template <class Row, class TasksOf>
  [[nodiscard]] storage_ptr<gpu> fill(const char* op, const gpu& device, std::vector<Row>& all,
                                      const TasksOf& tasks_of) {
    rows = std::ssize(all);
    tasks_per_row = tasks_of(all[0]);
    for (Row& row : all) {
      const std::int64_t own = tasks_of(row);
      if (own != tasks_per_row) tasks_per_row = 0;
      row.first_task = std::exchange(tasks, tasks + own);
    }
    const std::size_t bytes = all.size() * sizeof(Row);
    if (bytes <= sizeof(enclosed)) {
      std::memcpy(enclosed, all.data(), bytes);
      return nullptr;
    }
    auto memory = allocate(device, bytes);
    uploaded = memory->data();
    const auto kept = detail::new_shared<const std::vector<Row>>(std::move(all));
    queue_upload(op, device, memory->data(), kept->data(), bytes, kept);
    return memory;
  }

  template <class Row>
  [[nodiscard]] TENWELD_DEVICE const Row& row_of(std::int64_t task) const {
    const auto* first = static_cast<const Row*>(uploaded != nullptr ? uploaded : enclosed);
    return tasks_per_row != 0 ? first[task / tasks_per_row] : *row_with_task(first, rows, task);
  }
};

/// Binds each row's gathers, and declares its reads and the `bytes_written(row)` at its output.
template <class Program, int Rank, class BytesWritten>
void declare_rows(footprint<gpu>& used, batch<Program, Rank>& rows, const BytesWritten& bytes_written) {
  for (auto& row : rows) {
    used.bind_in_place(row.code);
    if (!used.matters() && !row.is_indirect) return;
    used.forget_reads();
    for (int slot = 0; slot < Program::inputs::size; ++slot) used.reads(row.bytes_read(slot));
    used.writes(span_at(row.output, static_cast<std::size_t>(bytes_written(row))), covers::whole);
  }
}

/// The bits that a program is given for an input of type T at `address`.
template <class T>
TENWELD_DEVICE unsigned_of_size<sizeof(T)> fetch(const std::byte* address) {
  if constexpr (std::same_as<T, address_input>) {
    return reinterpret_cast<std::uintptr_t>(address);
  } else {
    return global<unsigned_of_size<sizeof(T)>>(const_cast<std::byte*>(address));
  }
}

/// One step of a row, as a program's Source.
template <class Program, int Rank>
struct row_step {
  template <class T>
  using value = lane<T>;

  const batch_row<Program, Rank>& row;
  std::int64_t index[Rank] = {};

  /// Sets the indices of axes [Begin, End) to those of their `step` in row-major order.
  template <int Begin = 0, int End = Rank>
  TENWELD_DEVICE void move_to([[maybe_unused]] std::int64_t step) {
#pragma unroll
    for (int axis = End - 1; axis > Begin; --axis) {
      const std::int64_t outer = step < row.extents[axis] ? 0 : step / row.extents[axis];
      index[axis] = step - outer * row.extents[axis];
      step = outer;
    }
    if constexpr (Begin < End) index[Begin] = step;
  }

  [[nodiscard]] TENWELD_DEVICE const std::byte* address(int slot) const {
    const std::byte* result = row.inputs[slot].data;
#pragma unroll
    for (int axis = 0; axis < Rank; ++axis) result += index[axis] * row.inputs[slot].strides[axis];
    return result;
  }

  template <int Slot, class T>
  TENWELD_NODISCARD TENWELD_DEVICE auto read() const {
    return from_bits<T>(fetch<T>(address(Slot)));
  }
};

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend

#endif
