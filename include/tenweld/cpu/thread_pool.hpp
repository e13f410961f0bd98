// The process's worker threads. They start when first needed, and spin, yield, then sleep between jobs.
#pragma once

#include <pthread.h>
#include <sched.h>
#include <unistd.h>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <new>

#include "tenweld/core/device.hpp"
#include "tenweld/core/mutex.hpp"
#include "tenweld/core/shape.hpp"
#include "tenweld/cpu/tuning.hpp"

namespace tenweld::inline v1::detail {

/// A container's CPU quota, rounded up, or 0 if there is none.
[[gnu::cold]] inline int cpu_quota() {
  char text[64] = {};
  std::FILE* file = std::fopen("/sys/fs/cgroup/cpu.max", "re");
  if (file == nullptr) return 0;
  const bool read = std::fgets(text, sizeof(text), file) != nullptr;
  static_cast<void>(std::fclose(file));
  char* rest = nullptr;
  const long long quota = std::strtoll(text, &rest, 10);
  const long long period = std::strtoll(rest, nullptr, 10);
  return read && quota > 0 && period > 0 ? static_cast<int>(divide_up(quota, period)) : 0;
}

/// How many threads the process may run at once.
inline int usable_cpus() {
  static const int count = [] {
    auto cpus = static_cast<int>(sysconf(_SC_NPROCESSORS_ONLN));
#if defined(__linux__)
    cpu_set_t allowed;
    if (sched_getaffinity(getpid(), sizeof(allowed), &allowed) == 0) cpus = CPU_COUNT(&allowed);
#endif
    const int quota = cpu_quota();
    return greater(quota > 0 ? lesser(cpus, quota) : cpus, 1);
  }();
  return count;
}

/// Numbered tasks that threads take in turn. The first exception stops the rest.
class job {
 public:
  template <class Task>
  job(std::int64_t count, const Task& task)
      : count_(count),
        task_(&task),
        run_([](const void* erased, std::int64_t index) { (*static_cast<const Task*>(erased))(index); }) {}

  void work() noexcept {
    TENWELD_TRY {
      for (std::int64_t index = next_++; index < count_; index = next_++) run_(task_, index);
    }
    TENWELD_CATCH(...) {
      next_ = count_;
      if (!failed_.exchange(true)) failure_ = std::current_exception();
    }
  }

  void rethrow_failure() const {
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  std::int64_t count_;
  const void* task_;
  void (*run_)(const void*, std::int64_t);
  std::atomic<std::int64_t> next_ = 0;
  std::atomic<bool> failed_ = false;
  std::exception_ptr failure_;
};

class thread_pool {
 public:
  /// Never destroyed, so ops work in static destructors. A forked child, which has no workers, starts afresh.
  static thread_pool& instance() {
    alignas(thread_pool) static std::byte memory[sizeof(thread_pool)];
    static thread_pool* const pool = [] {
      pthread_atfork(nullptr, nullptr, [] { new (memory) thread_pool; });
      return new (memory) thread_pool;
    }();
    return *pool;
  }

  /// Runs the job on this thread and up to `helpers` others. While the pool is busy, as in a nested call, on this one.
  void run(job& work, int helpers) {
    if (busy_.exchange(true)) {
      work.work();
    } else {
      if (workers_ < helpers) hire(helpers);
      const int seats = lesser(workers_, helpers);
      job_ = &work;
      finished_ = 0;
      seats_ = seats;
      if (sleepers_ > 0) {
        const lock_guard lock(sleep_lock_);
        pthread_cond_broadcast(&wake_);
      }
      work.work();
      const int joined = seats - seats_.exchange(0);  // a worker that comes late is not waited for
      while (!wait_briefly([&] { return finished_ == joined; })) {
      }
      busy_ = false;
    }
    work.rethrow_failure();
  }

 private:
  thread_pool() = default;

  template <class Condition>
  static bool wait_briefly(const Condition& met) {
    for (int i = 0; i < cpu_tuning::spins_before_yield + cpu_tuning::yields_before_sleep; ++i) {
      if (met()) return true;
      if (i >= cpu_tuning::spins_before_yield) sched_yield();
#if defined(__x86_64__)
      asm volatile("pause");
#endif
    }
    return false;
  }

  /// The system may refuse threads, so there may be fewer afterwards.
  [[gnu::cold, gnu::noinline]] void hire(int wanted) {
    const auto start = [](void* pool) -> void* { static_cast<thread_pool*>(pool)->serve(); };
    for (pthread_t thread{}; workers_ < wanted && pthread_create(&thread, nullptr, start, this) == 0; ++workers_) {
      pthread_detach(thread);
    }
  }

  [[noreturn, gnu::cold]] void serve() {
    const auto seat_free = [this] { return seats_ > 0; };
    while (true) {
      if (!wait_briefly(seat_free)) {
        const lock_guard lock(sleep_lock_);
        ++sleepers_;
        while (!seat_free()) pthread_cond_wait(&wake_, sleep_lock_.native_handle());
        --sleepers_;
      }
      if (int seats = seats_; seats > 0 && seats_.compare_exchange_strong(seats, seats - 1)) {
        job_->work();
        ++finished_;
      }
    }
  }

  std::atomic<bool> busy_ = false;
  int workers_ = 0;
  job* job_ = nullptr;
  std::atomic<int> seats_ = 0;  // how many more workers may join the job
  std::atomic<int> finished_ = 0;
  std::atomic<int> sleepers_ = 0;
  mutex sleep_lock_;
  pthread_cond_t wake_ = PTHREAD_COND_INITIALIZER;  // <condition_variable> is slow to compile
};

/// How many threads `count` items repay, at about `picoseconds` each. Throws shape_error for a negative limit.
inline int threads_for(const cpu& device, std::int64_t count, std::int64_t picoseconds) {
  if (device.threads < 0) fail<shape_error>("cpu", "threads is ", device.threads, "; use 0 for all, or more");
  std::int64_t work = 0;
  if (__builtin_mul_overflow(count, picoseconds, &work)) work = highest<std::int64_t>;
  const std::int64_t repaid = lesser(work / cpu_tuning::picoseconds_per_thread, count);
  if (repaid < 2) return 1;
  return static_cast<int>(lesser<std::int64_t>(repaid, device.threads == 0 ? usable_cpus() : device.threads));
}

[[gnu::noinline]] inline void share_out(int threads, std::int64_t count, std::int64_t grain, const void* body,
                                        void (*run)(const void* body, std::int64_t begin, std::int64_t end)) {
  const std::int64_t length = divide_up(count, std::int64_t{threads} * cpu_tuning::tasks_per_thread * grain) * grain;
  const auto task = [&](std::int64_t index) { run(body, index * length, lesser((index + 1) * length, count)); };
  job work(divide_up(count, length), task);
  thread_pool::instance().run(work, threads - 1);
}

/// Never inlined: a body may keep a tile on the stack, which must not be there twice.
template <class Body>
[[gnu::noinline]] void run_range(const void* body, std::int64_t begin, std::int64_t end) {
  (*static_cast<const Body*>(body))(begin, end);
}

/// Calls `body(begin, end)` on ranges that cover [0, count), each but the last a multiple of `grain` long.
template <class Body>
void parallel_for(const cpu& device, std::int64_t count, std::int64_t picoseconds, std::int64_t grain,
                  const Body& body) {
  const int threads = threads_for(device, count, picoseconds);
  if (threads == 1) return run_range<Body>(&body, 0, count);
  share_out(threads, count, grain, &body, &run_range<Body>);
}

}  // namespace tenweld::inline v1::detail
