// A row is one workload and its implementations: ours, the peers', and the floor.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace bench {

/// The elements that a call made, in the device's memory.
struct output {
  const void* data = nullptr;
  std::int64_t size = 0;
  /// A call that does not wait leaves a count on the device, and made `*count * size` elements.
  const std::int64_t* count = nullptr;
};

class implementation {
 public:
  /// `call` does the work once and returns its output. The loop is built here so that a short call pays for no
  /// indirection.
  template <class Call>
  implementation(std::string name, const Call& call)
      : name_(std::move(name)), repeat_([call](std::int64_t times) {
          output last;
          for (std::int64_t i = 0; i < times; ++i) {
            last = call();
            asm volatile("" ::: "memory");  // Every call must read its input and write its output.
          }
          return last;
        }) {}

  [[nodiscard]] const std::string& name() const { return name_; }
  output run(std::int64_t times = 1) const { return repeat_(times); }  // NOLINT(modernize-use-nodiscard)

 private:
  std::string name_;
  std::function<output(std::int64_t)> repeat_;
};

/// `prepare` returns the call. It runs at the first use, so a row that a filter leaves out pays nothing.
template <class Prepare>
implementation prepared_when_used(std::string name, const Prepare& prepare) {
  return {std::move(name), [prepare, call = std::make_shared<std::optional<decltype(prepare())>>()] {
            if (!*call) call->emplace(prepare());
            return (**call)();
          }};
}

/// Gives the seconds that `times` calls take.
using timer = double (*)(const implementation&, std::int64_t times);

struct row {
  std::string name;  ///< device/family/case
  std::vector<implementation> implementations;
  timer time;
  /// Throws unless the implementations agree.
  std::function<void(const row&)> verify;
  /// The first thing that went wrong, if any did.
  std::string failure{};
};

inline std::vector<row>& rows() {
  static std::vector<row> all;
  return all;
}

/// A global of this type adds a family, by naming the function that adds its rows.
struct family {
  explicit family(void (*add_rows)()) { all().push_back(add_rows); }

  static std::vector<void (*)()>& all() {
    static std::vector<void (*)()> families;
    return families;
  }
};

}  // namespace bench
