// The process's worker threads. They start when first needed, and spin, yield, then sleep between jobs.
#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <mutex>
#include <new>
#include <utility>

#include "tenweld/backend/cpu/float_mode.hpp"
#include "tenweld/backend/cpu/tuning.hpp"
#include "tenweld/backend/cpu/unloading.hpp"
#include "tenweld/base/device.hpp"
#include "tenweld/base/os/threads.hpp"
#include "tenweld/layout/shape.hpp"

namespace tenweld::inline v1::detail {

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

/// Each library has a pool of its own, whose workers run its own code and are joined before that is unloaded: hence the
/// hidden members. Libraries that share their symbols share the first one's pool.
class thread_pool {
 public:
  /// Never destroyed, so ops work in static destructors. A forked child, which has no workers, starts afresh.
  [[gnu::noinline]] static thread_pool& instance() { return own(); }

  /// Runs the job on this thread and up to `helpers` others. While the pool is busy, as in a nested call, on this one.
  /// The others take this thread's floating-point mode.
  void run(job& work, int helpers) {
    if (busy_.exchange(true)) {
      work.work();
    } else {
      if (workers_ < helpers) hire_(helpers);
      const int seats = lesser(workers_, helpers);
      job_ = &work;
      mode_ = float_mode::of_this_thread();
      finished_ = 0;
      seats_ = seats;
      if (sleepers_ > 0) {
        const std::lock_guard lock(sleep_);
        sleep_.wake_all();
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
  constexpr explicit thread_pool(void (*hire_own)(int)) : hire_(hire_own) {}

  TENWELD_HIDDEN static thread_pool& own() {
    static constinit thread_pool pool(&hire);
    return pool;
  }

  template <class Condition>
  static bool wait_briefly(const Condition& met) {
    for (int i = 0; i < cpu_tuning::spins_before_yield + cpu_tuning::yields_before_sleep; ++i) {
      if (met()) return true;
      if (i >= cpu_tuning::spins_before_yield) os::yield();
#if defined(__x86_64__) && !defined(__CUDA_ARCH__)
      asm volatile("pause");
#endif
    }
    return false;
  }

  /// The system may refuse threads, so there may be fewer afterwards.
  [[gnu::cold]] TENWELD_HIDDEN static void hire(int wanted) {
    static bool is_prepared = false;
    if (!std::exchange(is_prepared, true)) {
      os::call_in_forked_children(&start_afresh);
      if (os::prepare_to_join_at_unload(&retire)) static const at_unload retirement(&retire);
    }
    while (own().workers_ < wanted && os::start_worker(&serve, &own(), cpu_tuning::worker_stack_bytes))
      ++own().workers_;
  }

  [[gnu::cold]] TENWELD_HIDDEN static void start_afresh() { new (&own()) thread_pool(&hire); }

  /// Joins the workers, and leaves the pool busy for good. A job can be under way only if the process is exiting, and
  /// perhaps from within that job, so it is not waited for.
  [[gnu::cold]] TENWELD_HIDDEN static void retire() {
    thread_pool& pool = own();
    if (pool.busy_.exchange(true) || pool.workers_ == 0) return;
    {
      const std::lock_guard lock(pool.sleep_);
      pool.job_ = nullptr;
      pool.seats_ = pool.workers_;
      pool.sleep_.wake_all();
      while (pool.departed_ != pool.workers_) pool.sleep_.wait();
    }
    os::join(pool.last_to_depart_);
  }

  [[gnu::cold]] TENWELD_HIDDEN static void* serve(void* erased) {
    thread_pool& pool = *static_cast<thread_pool*>(erased);
    for (pool.take_seat(); pool.job_ != nullptr; pool.take_seat()) {
      pool.mode_.adopt();
      pool.job_->work();
      ++pool.finished_;
    }
    pool.depart();
    return nullptr;
  }

  void take_seat() {
    const auto seat_free = [this] { return seats_ > 0; };
    while (true) {
      if (!wait_briefly(seat_free)) {
        const std::lock_guard lock(sleep_);
        ++sleepers_;
        while (!seat_free()) sleep_.wait();
        --sleepers_;
      }
      if (int seats = seats_; seats > 0 && seats_.compare_exchange_strong(seats, seats - 1)) return;
    }
  }

  /// Each worker joins the one that left before it, so no list of them is kept.
  void depart() {
    os::thread_id previous{};
    {
      const std::lock_guard lock(sleep_);
      previous = last_to_depart_;
      last_to_depart_ = os::this_thread();
      sleep_.wake_all();
      if (departed_++ == 0) return;
    }
    os::join(previous);
  }

  std::atomic<bool> busy_ = false;
  int workers_ = 0;
  job* job_ = nullptr;  // null tells the workers to leave
  float_mode mode_;
  std::atomic<int> seats_ = 0;  // how many more workers may join the job
  std::atomic<int> finished_ = 0;
  std::atomic<int> sleepers_ = 0;
  os::monitor sleep_;
  void (*hire_)(int);
  int departed_ = 0;
  os::thread_id last_to_depart_{};
};

/// How many threads `count` items repay, at about `picoseconds` each. Throws shape_error for a negative limit.
inline int threads_for(const cpu& device, std::int64_t count, std::int64_t picoseconds) {
  if (device.threads < 0) fail<shape_error>("cpu", "threads is ", device.threads, "; use 0 for all, or more");
  std::int64_t work = 0;
  if (__builtin_mul_overflow(count, picoseconds, &work)) work = highest<std::int64_t>;
  const std::int64_t repaid = lesser(work / cpu_tuning::picoseconds_per_thread, count);
  if (repaid < 2) return 1;
  return static_cast<int>(lesser<std::int64_t>(repaid, device.threads == 0 ? os::usable_cpus() : device.threads));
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
