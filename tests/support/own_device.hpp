// The device under test, with a stream of its own where it has streams.
#pragma once

#include "support/device.hpp"

#if defined(TENWELD_TEST_ON_GPU)
#include "gpu/support.hpp"
#endif

namespace test {

#if defined(TENWELD_TEST_ON_GPU)
using own_device = stream;
#else
class own_device {
 public:
  [[nodiscard]] tenweld::cpu device() const { return device_; }

 private:
  tenweld::cpu device_{};
};
#endif

}  // namespace test
