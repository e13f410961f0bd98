// How an op gets its plan. A planner is a `Choice` type that names a candidate, and three plain functions:
//   plan_for(call, caps)            the best plan
//   plan_for(call, caps, choice)    that candidate's, or nothing if it cannot run the call
//   describe(plan)                  one line of text
#pragma once

#include <cstdint>
#include <string>
#include <utility>

#include "tenweld/base/verbose.hpp"
#include "tenweld/gemm/config.hpp"

namespace tenweld::inline v1::detail {

/// While one lives, this thread's ops take its candidate wherever that can run.
template <class Choice>
class forced_choice {
 public:
  explicit forced_choice(const Choice& choice) : choice_(choice), outer_(std::exchange(current, this)) {}
  forced_choice(const forced_choice&) = delete;
  forced_choice& operator=(const forced_choice&) = delete;
  ~forced_choice() { current = outer_; }

  /// Whether the latest op took it.
  [[nodiscard]] bool was_taken() const { return was_taken_; }

  template <class Call, class Caps = gpu_caps>
  static auto plan(const Call& call, const Caps& caps) {
    if (current != nullptr) {
      auto forced = plan_for(call, caps, current->choice_);
      current->was_taken_ = forced.has_value();
      if (forced) return std::move(*forced);
    }
    return plan_for(call, caps);
  }

 private:
  static inline thread_local forced_choice* current = nullptr;

  Choice choice_;
  forced_choice* outer_;
  bool was_taken_ = false;
};

/// The plan for a call, which TENWELD_VERBOSE=1 prints to stderr.
template <class Choice, class Call, class Caps = gpu_caps>
auto planned(const char* op, const Call& call, const Caps& caps) {
  auto plan = forced_choice<Choice>::plan(call, caps);
  if (is_verbose()) explain(op, describe(plan));
  return plan;
}

inline std::string describe(const gemm_element& element) {
  return element.tf32 ? "tf32" : element.tf32x3 ? "3xtf32" : std::to_string(8 * element.size) + "-bit";
}

/// What every plan says after its kernel's name.
inline std::string describe(const tile_shape& tile, std::int64_t splits) {
  std::string text = tile.rows == 0 ? "" : " " + std::to_string(tile.rows) + "x" + std::to_string(tile.columns);
  return splits > 1 ? text + " split_k=" + std::to_string(splits) : text;
}

}  // namespace tenweld::inline v1::detail
