#include <cstdint>
#include <cstdlib>
#include <memory>

#include "support/counting_allocator.hpp"
#include "support/heap_calls.hpp"
#include "support/tensors.hpp"
#include "tenweld/where.hpp"

TEST_CASE("an assignment without overlap allocates nothing", "[memory]") {
  auto a = tw::ones<float>({1200, 1200});
  auto out = tw::zeros<float>({1200, 1200});
  const auto allocations = [](const auto& action) {
    const std::int64_t before = test::heap_calls();
    action();
    return test::heap_calls() - before;
  };
  using tw::range;
  CHECK(allocations([&] { out = a + tw::transpose(a); }) == 0);
  CHECK(allocations([&] { out += tw::slice(a, 0); }) == 0);
  CHECK(allocations([&] { tw::slice(a, range{}, range{0, 600}) += tw::slice(a, range{}, range{600, 1200}); }) == 0);
  CHECK(allocations([&] { tw::slice(a, range{}, range{0, 1200, 2}) += tw::slice(a, range{}, range{1, 1200, 2}); }) ==
        0);
  CHECK(allocations([&] { a += tw::transpose(a); }) > 0);
}

TEST_CASE("the caller's allocator serves results and scratch, which is about a bit an element", "[memory]") {
  test::counting_allocator memory;
  const tw::cpu device{.allocator = &memory};
  {
    const auto zero = tw::zeros<float>({}, device);
    CHECK(tw::flatnonzero(tw::broadcast_to(zero, {8'000'000})).size() == 0);
    CHECK(memory.most_held > 1'000'000);
    CHECK(memory.most_held < 1'050'000);
    const auto result = tw::eval(tw::ones<float>({10}) + zero);
    CHECK(memory.held == 44);
  }
  CHECK(memory.held == 0);
  memory.refusals = 1;
  CHECK_FAILS(tw::out_of_memory, "40 bytes, and tensors hold ", tw::empty<float>({10}, device));
}

TEST_CASE("where of over 2^31 bytes", "[memory][huge]") {
  constexpr std::int64_t size = (std::int64_t{1} << 31) + 8;
  const std::unique_ptr<void, decltype(&std::free)> zeros(std::calloc(size, 1), &std::free);  // no page is touched
  test::counting_allocator scratch;
  const auto x = tw::wrap(static_cast<std::uint8_t*>(zeros.get()), {size}, tw::cpu{.allocator = &scratch});
  CHECK(test::shape_of(tw::where(tw::slice(x, tw::range{0, size - 10}))) == test::longs{0, 1});
  CHECK(scratch.most_held < size / 7);
  x(0) = x(-1) = 1;
  CHECK_ELEMENTS(tw::where(x), {0, 2147483655});
}

TEST_CASE("a large block is used again", "[memory]") {
  tw::trim(tw::cpu{});
  const void* first = tw::empty<float>({2'000'000}).data();
  const auto second = tw::empty<float>({1'900'000});
  CHECK(second.data() == first);
  CHECK(tw::empty<float>({1'900'000}).data() != first);
}

TEST_CASE("elements are reached by checked indices", "[memory]") {
  auto x = tw::zeros<float>({2, 3});
  x(1, -1) = 5;
  CHECK(tw::transpose(x)(2, 1) == 5);
  CHECK_FAILS(tw::index_error, "index 3 is out of range for axis 1 of extent 3", x(0, 3));
}
