// A pending input, as a convolution's result is, that costs little to compile.
#pragma once

#include <memory>

#include "support/tensors.hpp"

namespace test {

struct counting_recipe : tw::detail::recipe_node {
  template <std::uint64_t Slots, class Program>
  static constexpr bool may_fuse = false;

  std::int64_t count;

  [[nodiscard]] tw::detail::storage_ptr<device> compute(const char* /*op*/, const device& place) const {
    return tw::arange<int>(count, place).owner();
  }
};

/// 0, 1, ..., count - 1, not yet computed.
inline auto pending_arange(std::int64_t count) {
  const auto recipe = std::make_shared<const counting_recipe>(counting_recipe{{}, count});
  return tw::impl::make_pending<int, 1>(recipe, {count}, device{});
}

}  // namespace test
