// Scratch memory for a GEMM, and the threads that share it out.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <utility>

#include "tenweld/backend/cpu/memory.hpp"
#include "tenweld/backend/cpu/thread_pool.hpp"
#include "tenweld/backend/cpu/tuning.hpp"
#include "tenweld/gemm/cpu/box.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::host::gemm {

/// The first cache line that starts at `memory` or after it.
inline std::byte* first_line(const void* memory) {
  auto* bytes = static_cast<std::byte*>(const_cast<void*>(memory));
  return bytes + (-reinterpret_cast<std::uintptr_t>(memory) & std::uintptr_t{line_bytes - 1});
}

/// Unfilled memory that starts on a cache line. A small one is on the stack.
class workspace {
 public:
  workspace(const cpu& device, std::int64_t bytes)
      : heap_(bytes > cpu_tuning::stack_workspace_bytes ? allocate(device, static_cast<std::size_t>(bytes + line_bytes))
                                                        : nullptr) {}

  [[nodiscard]] std::byte* data() { return heap_ ? first_line(heap_->data()) : own_; }

 private:
  storage_ptr<cpu> heap_;
  alignas(line_bytes) std::byte own_[cpu_tuning::stack_workspace_bytes];
};

/// Lays out arrays one after another, each from the start of a cache line.
class buffer_list {
 public:
  template <class T>
  struct entry {
    std::int64_t offset;

    [[nodiscard]] T* in(std::byte* memory) const { return reinterpret_cast<T*>(memory + offset); }
  };

  template <class T>
  entry<T> add(std::int64_t count) {
    return {std::exchange(bytes_, bytes_ + divide_up(count * std::int64_t{sizeof(T)}, line_bytes) * line_bytes)};
  }

  [[nodiscard]] std::int64_t bytes() const { return bytes_; }

 private:
  std::int64_t bytes_ = 0;
};

/// Whether equal tasks keep the threads busy until nearly the end, and leave a fast thread some to take from a slow
/// one.
inline bool is_balanced(std::int64_t tasks, std::int64_t threads) {
  const auto turns = static_cast<double>(divide_up(tasks, threads) * threads);
  return threads == 1 || (tasks > threads && static_cast<double>(tasks) >= cpu_tuning::least_busy_share * turns);
}

/// How tasks are handed out: each thread takes the next range when it is free.
struct task_sharing {
  std::int64_t threads;  ///< fewer than may run, if their scratch would pass the budget
  std::int64_t range;

  task_sharing(int most_threads, std::int64_t count, std::int64_t bytes, std::int64_t budget)
      : threads(lesser(lesser<std::int64_t>(most_threads, count), greater<std::int64_t>(budget / bytes, 1))),
        range(threads == 1 ? count : greater<std::int64_t>(count / (threads * cpu_tuning::gemm_ranges_per_thread), 1)) {
  }
};

/// Calls `body(scratch, begin, end)` on ranges that cover [0, count). Each thread has `bytes` of scratch, which start
/// as zeros so that a register's spare lanes hold no slow denormals.
template <class Body>
void share_tasks(const cpu& device, int most_threads, std::int64_t count, std::int64_t bytes, std::int64_t budget,
                 const Body& body) {
  const task_sharing sharing(most_threads, count, bytes, budget);
  const std::int64_t threads = sharing.threads;
  const std::int64_t length = sharing.range;
  workspace memory(device, threads * bytes);
  std::atomic<std::int64_t> next = 0;
  const auto serve = [&](std::int64_t thread) {
    std::byte* scratch = memory.data() + thread * bytes;
    if (next < count) std::memset(scratch, 0, static_cast<std::size_t>(bytes));
    for (std::int64_t begin = next.fetch_add(length); begin < count; begin = next.fetch_add(length)) {
      body(scratch, begin, lesser(begin + length, count));
    }
  };
  if (threads == 1) return serve(0);
  job work(threads, serve);
  thread_pool::instance().run(work, static_cast<int>(threads) - 1);
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::host::gemm
