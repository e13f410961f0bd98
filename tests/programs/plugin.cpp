// A library that starts workers and frees large blocks, also while it is being unloaded.
#include <cstdint>
#include <cstdlib>

#include "tenweld/tensor.hpp"

namespace {

constexpr std::int64_t large = 2'000'000;

bool fills() { return tenweld::ones<float>({large}, tenweld::cpu{.threads = 3})(-1) == 1; }

const struct last_user {
  ~last_user() {  // NOLINT(bugprone-exception-escape): that would fail the test, as it should
    if (!fills()) std::abort();
  }
  tenweld::tensor<float, 1> held = tenweld::empty<float>({large});
} at_the_end;

}  // namespace

extern "C" [[gnu::visibility("default")]] bool plugin_work() { return fills(); }
