// Work that a map_fn has put off, so as to run all its rows at once.
#pragma once

#include <concepts>
#include <utility>
#include <vector>

#include "tenweld/core/config.hpp"
#include "tenweld/core/shared.hpp"

namespace tenweld::inline v1::detail {

/// A result that is computed when it is first needed.
class deferred {
 public:
  virtual ~deferred() = default;

  /// Computes it, unless that has been done, and returns its address.
  virtual void* settle() = 0;
};

/// Lives on the stack of a map_fn. Those of nested maps form a chain.
class backlog {
 public:
  backlog(const backlog&) = delete;
  backlog& operator=(const backlog&) = delete;

  /// Null unless this thread is inside a map_fn's functor.
  static backlog* current() { return innermost; }

  /// Runs all that this thread has put off. Whatever may change elements that already exist calls this first.
  static void catch_up() {
    for (backlog* each = innermost; each != nullptr; each = each->outer_) each->run();
  }

  /// Whether the caller's own memory at `address` is known to last until the rows are run.
  [[nodiscard]] bool can_count_on(const void* address) const {
    return is_mapped(address) || (outer_ != nullptr && outer_->can_count_on(address));
  }

  template <std::derived_from<deferred> Result>
  void remember(const shared_pointer<Result>& result) {
    results_.emplace_back(result);
  }

 protected:
  backlog() : outer_(std::exchange(innermost, this)) {}

  /// Results are left only if the functor threw. One that fails here is tried again when it is used.
  virtual ~backlog() {
    innermost = outer_;
    const pause ops_run_at_once;
    TENWELD_TRY { settle_results(); }
    TENWELD_CATCH(...) {}  // NOLINT(bugprone-empty-catch)
  }

  /// Runs the rows, and then each other result that someone still holds. If that throws, they stay put off.
  [[gnu::cold, gnu::noinline]] void run() {
    const pause ops_run_at_once;
    run_rows();
    settle_results();
  }

 private:
  struct pause {
    backlog* paused = std::exchange(innermost, nullptr);
    ~pause() { innermost = paused; }
  };

  virtual void run_rows() = 0;

  /// Whether it is within a tensor whose rows are being mapped.
  [[nodiscard]] virtual bool is_mapped(const void* address) const = 0;

  void settle_results() {
    for (const weak_pointer<deferred>& result : results_) {
      if (const auto held = result.lock()) held->settle();
    }
    results_.clear();
  }

  static inline thread_local backlog* innermost = nullptr;
  backlog* outer_;
  std::vector<weak_pointer<deferred>> results_;
};

}  // namespace tenweld::inline v1::detail
