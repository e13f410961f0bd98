#include <cstddef>
#include <cstdint>
#include <set>
#include <vector>

#include "support/tensors.hpp"
#include "tenweld/backend/gpu/span_map.hpp"

TEST_CASE("a span map agrees with a list for each address", "[faults]") {
  constexpr std::int64_t addresses = 40;
  test::random_engine random(1);
  tw::detail::span_map<std::set<int>> map;
  std::vector<std::set<int>> model(addresses);
  for (int step = 0; step < test::rounds(3000); ++step) {
    const tw::detail::byte_span span{test::random_below(random, addresses), test::random_below(random, addresses + 1)};
    const bool clears = random() % 3 == 0;
    const auto change = [&](std::set<int>& list) { clears ? list.clear() : static_cast<void>(list.insert(step)); };
    std::set<int> found;
    std::set<int> expected;
    map.for_each(span, [&](const std::set<int>& list) { found.insert(list.begin(), list.end()); });
    map.update(span, change);
    for (std::intptr_t at = span.begin; at < span.end; ++at) {
      std::set<int>& list = model[static_cast<std::size_t>(at)];
      expected.insert(list.begin(), list.end());
      change(list);
    }
    REQUIRE(found == expected);
  }
  map.update_all([](const void* /*first*/, std::set<int>& list) { list.clear(); });
  CHECK(map.empty());
}
