// Which GPU memory may hold the result of a bad index, and so whom to tell.
//
// Each launch that checks indices gets a *record*, which its kernel fills if it meets a bad one. The bytes that the
// launch writes are then *suspect*, and so is all that later ops compute from them. A read looks at the records of its
// bytes once it has waited. Suspicion ends when the launch has finished cleanly, or the bytes are overwritten or freed.
#pragma once

#include "tenweld/backend/gpu/mailbox.hpp"
#include "tenweld/backend/gpu/pool.hpp"
#include "tenweld/backend/gpu/span_map.hpp"
#include "tenweld/backend/gpu/streams.hpp"
#include "tenweld/base/new_shared.hpp"
#include "tenweld/expr/index_check.hpp"

#if TENWELD_HAS_CUDA

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <new>
#include <utility>
#include <vector>

namespace tenweld::inline v1::detail {

class index_record {
 public:
  /// For work on a stream that is not null. `repeats` if it may run any number of times, as a graph may.
  index_record(const char* op, const gpu& device, const capture& current, bool repeats)
      : memory_(op),
        fault_(new(memory_.words()) index_fault{}),
        device_(device),
        stream_id_(current.under_way ? 0 : id_of(op, device.stream)),
        capture_id_(current.id),
        repeats_(repeats) {}

  /// One run of repeating work, whose fault has been thrown.
  index_record(const index_record& work, const index_fault& thrown)
      : index_record(thrown.op, work.device_, {.under_way = true}, false) {
    *fault_ = thrown;
    fault_->is_current = true;
  }

  /// Where the kernel reports.
  [[nodiscard]] index_fault* fault() const { return fault_; }
  [[nodiscard]] std::uint64_t stream_id() const { return stream_id_; }
  /// The work holds a share of this for as long as it may run.
  [[nodiscard]] const lifeline& work() const { return work_; }

 private:
  friend class index_ledger;

  [[nodiscard]] bool is_bad() const { return fault_->is_untold || fault_->is_current; }
  /// Whether its one run has been thrown.
  [[nodiscard]] bool is_reported() const { return !repeats_ && is_bad() && !fault_->is_untold; }
  [[nodiscard]] bool is_cleared() const { return work_.has_ended() && !is_bad(); }

  [[nodiscard]] bool is_on(const gpu& device, std::uint64_t stream_id, std::uint64_t thread) const {
    return device.ordinal == device_.ordinal && device.stream == device_.stream &&
           (stream_id_ == 0 || stream_id == 0 || stream_id == stream_id_) &&
           (device.stream != cudaStreamPerThread || thread == thread_);
  }

  mailbox memory_;
  index_fault* fault_;
  lifeline work_;
  gpu device_;
  std::uint64_t stream_id_;  // 0 if unknown
  std::uint64_t thread_ = thread_serial();
  std::uint64_t capture_id_;
  bool repeats_;
};

class index_ledger {
 public:
  using record = std::shared_ptr<index_record>;
  /// In the order of their addresses.
  using suspects = std::vector<record>;

  /// Never destroyed, since tensors may outlive any static.
  static index_ledger& instance() {
    static auto* const only = new index_ledger;
    return *only;
  }

  /// False in a program whose checked launches have all finished cleanly, which spares its ops the rest.
  static bool has_suspects() { return is_in_use.load(std::memory_order_relaxed); }

  static void merge(suspects& into, const suspects& more) {
    suspects both;
    both.reserve(into.size() + more.size());
    auto next = more.begin();
    for (record& own : into) {
      for (; next != more.end() && !is_before(own, *next); ++next) {
        if (!(*next == own)) both.push_back(*next);
      }
      both.push_back(std::move(own));
    }
    both.insert(both.end(), next, more.end());
    into = std::move(both);
  }

  /// The caller already holds a share of its `work()`.
  void open(const record& launch) {
    const std::lock_guard guard(lock_);
    if (open_.size() >= next_pruning_) prune();
    open_.push_back(launch);
  }

  /// Where work that the library does not launch reports, such as a Thrust algorithm over a gather.
  index_fault* standing_fault(const char* op, const gpu& device, const capture& current) {
    const std::uint64_t stream_id = current.under_way ? 0 : id_of(op, device.stream);
    const std::lock_guard guard(lock_);
    for (const record& known : standing_) {
      if (known->is_on(device, stream_id, thread_serial())) return known->fault();
      if (known->is_on(device, 0, thread_serial())) {  // its stream is gone
        known->stream_id_ = stream_id;
        return new (known->fault()) index_fault{};
      }
    }
    return standing_.emplace_back(new_shared<index_record>(op, device, current, true))->fault();
  }

  /// Adds the suspects of any of these bytes.
  void collect(byte_span read, suspects& found) {
    const std::lock_guard guard(lock_);
    bytes_.for_each(read, [&](const suspicion& own) {
      merge(found, own.now);
      merge(found, own.at_replay);
    });
  }

  /// An op whose inputs have `causes` writes some of these bytes, or with `whole` all of them.
  void note_write(byte_span written, bool whole, const suspects& causes, std::uint64_t capture_id) {
    const std::lock_guard guard(lock_);
    bytes_.update(written, [&](suspicion& own) {
      // What was written in part can be refilled only in part, and what has been thrown must not haunt it for ever.
      if (!own.is_whole) own.drop([](const record& old) { return old->is_reported(); });
      if (whole && capture_id == 0) {
        own.now.clear();
        own.drop([](const record& old) { return old->repeats_ && old->work_.has_ended(); });
      }
      if (whole && capture_id != 0) {
        own.drop([&](const record& old) { return !old->repeats_ || old->capture_id_ == capture_id; });
      }
      if (!causes.empty()) own.is_whole = whole || (own.is_whole && !own.empty());
      merge(capture_id == 0 ? own.now : own.at_replay, causes);
      own.forgive_replays();
    });
    is_in_use = !bytes_.empty();
  }

  void forget(byte_span freed) {
    const std::lock_guard guard(lock_);
    bytes_.update(freed, [](suspicion& own) { own = {}; });
    is_in_use = !bytes_.empty();
  }

  /// Throws index_error if any of the launches, which the caller has waited for, met a bad index.
  void throw_for(const suspects& causes) {
    report_first(causes, [](const index_record& /*any*/) { return true; });
  }

  /// Throws index_error if work on the stream, which the caller has waited for, met one that nobody has been told of.
  void throw_for(const char* op, const gpu& device) {
    suspects bad;
    {
      const std::lock_guard guard(lock_);
      for (const auto* list : {&open_, &standing_}) {
        for (const record& launch : *list) {
          if (launch->is_bad()) bad.push_back(launch);
        }
      }
    }
    if (bad.empty()) return;
    const std::uint64_t stream_id = id_of(op, device.stream);
    report_first(bad, [&](const index_record& launch) {
      return launch.fault_->is_untold && launch.is_on(device, stream_id, thread_serial());
    });
  }

  /// Drops what has finished cleanly.
  void tidy() {
    const std::lock_guard guard(lock_);
    if (!open_.empty()) prune();
  }

 private:
  /// Of one stretch of bytes.
  struct suspicion {
    suspects now;
    suspects at_replay;     ///< a graph writes these bytes again, so no other write clears them
    bool is_whole = false;  ///< a suspect op wrote every byte

    [[nodiscard]] bool empty() const { return now.empty() && at_replay.empty(); }

    template <class Predicate>
    void drop(const Predicate& is_dropped) {
      std::erase_if(now, is_dropped);
      std::erase_if(at_replay, is_dropped);
    }

    /// A graph's input that was bad at the capture may have been mended by the next replay.
    void forgive_replays() {
      std::erase_if(at_replay, [](const record& launch) { return launch->is_reported(); });
    }
  };

  static bool is_before(const record& a, const record& b) {
    return reinterpret_cast<std::uintptr_t>(a.get()) < reinterpret_cast<std::uintptr_t>(b.get());
  }

  template <class Concerns>
  void report_first(const suspects& launches, const Concerns& concerns) {
    index_fault first{};
    {
      const std::lock_guard guard(lock_);
      for (const record& launch : launches) {
        if (!launch->is_bad() || !concerns(*launch)) continue;
        if (first.op == nullptr) first = *launch->fault_;
        launch->fault_->is_untold = false;
        if (launch->repeats_) pin_fault(launch);
      }
      if (first.op == nullptr) return;
      // The caller's own memory may be freed and reused unseen, so it throws only once.
      bytes_.update_all([](const void* address, suspicion& own) {
        if (!device_pool::owns(address)) own.drop([](const record& launch) { return launch->is_reported(); });
        own.forgive_replays();
      });
      is_in_use = !bytes_.empty();
    }
    throw_index_fault(first);
  }

  /// What was computed from a graph's bad result stays bad, whatever the next replay meets.
  void pin_fault(const record& replayed) {
    const record pinned = new_shared<index_record>(*replayed, *replayed->fault_);
    bytes_.update_all([&](const void* /*address*/, suspicion& own) {
      if (std::erase(own.now, replayed) != 0) merge(own.now, {pinned});
    });
  }

  void prune() {
    bytes_.update_all([](const void* /*address*/, suspicion& own) {
      own.drop([](const record& launch) { return launch->is_cleared(); });
    });
    is_in_use = !bytes_.empty();
    // Of the bad launches whose results are gone, a stream's first is all that `synchronize` will tell.
    suspects unread;
    std::erase_if(open_, [&](const record& launch) {
      if (!launch->work_.has_ended()) return false;
      if (!launch->fault_->is_untold) return launch.use_count() == 1 || launch->is_bad();
      if (launch.use_count() > 1) return false;
      for (const record& earlier : unread) {
        if (earlier->is_on(launch->device_, launch->stream_id_, launch->thread_)) return true;
      }
      unread.push_back(launch);
      return false;
    });
    next_pruning_ = 2 * open_.size() + bytes_.size() + 16;
  }

  static inline std::atomic<bool> is_in_use = false;

  std::mutex lock_;
  span_map<suspicion> bytes_;
  suspects open_;  // oldest first
  suspects standing_;
  std::size_t next_pruning_ = 0;
};

}  // namespace tenweld::inline v1::detail

#endif
