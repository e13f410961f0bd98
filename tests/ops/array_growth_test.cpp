// What a tensor array holds and copies in a long loop.
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <list>
#include <vector>

#include "support/counting_allocator.hpp"
#include "support/own_device.hpp"
#include "support/tensors.hpp"
#include "tenweld/tensor_array.hpp"

namespace {

using test::longs;
using vectors = tw::tensor_array<int, 1, test::device>;

constexpr test::device device;
constexpr std::int64_t steps = 200;
constexpr std::size_t row_bytes = 4 * sizeof(int);

tw::tensor<int, 1, test::device> row(std::int64_t value) { return tw::full<int>({4}, value, device); }

/// Row k is `row(first + k)`.
tw::tensor<int, 2, test::device> rows(std::int64_t first, std::int64_t count) {
  std::vector<int> values;
  for (std::int64_t k = 0; k < count; ++k) values.insert(values.end(), 4, static_cast<int>(first + k));
  return tw::reshape(test::upload(values), {count, 4});
}

bool holds(const vectors::element_view& element, std::int64_t value) {
  return tw::to_vector(element) == std::vector<int>(4, static_cast<int>(value));
}

/// Also counts all the bytes that it has ever given.
struct summing_allocator : test::counting_allocator {
  std::size_t total = 0;

  void* allocate(std::size_t bytes, tw::stream_t stream) override {
    total += bytes;
    return counting_allocator::allocate(bytes, stream);
  }
};

}  // namespace

TEST_CASE("a queue holds only what is in it", "[array]") {
  const bool sized = GENERATE(false, true);
  const bool ragged = GENERATE(false, true);
  const std::int64_t live = GENERATE(1, 5);
  test::counting_allocator memory;
  vectors queue(sized ? steps : 0, {.dynamic_size = !sized, .clear_after_read = true, .ragged = ragged},
                {.allocator = &memory});
  for (std::int64_t i = 0; i < steps + live - 1; ++i) {
    if (i < steps) queue.write(i, row(i));
    if (i >= live - 1) REQUIRE(holds(queue.read(i - live + 1), i - live + 1));
  }
  CHECK(memory.most_held == static_cast<std::size_t>(live) * row_bytes);
  CHECK(memory.held == 0);
  CHECK_FAILS(tw::state_error, "slot 3 was cleared", queue.read(3));
}

TEST_CASE("a few elements do not keep all that came with them", "[array]") {
  const bool stacked = GENERATE(false, true);
  summing_allocator memory;
  vectors queue(steps, {.clear_after_read = true, .on_rewrite = tw::rewrite::overwrite}, {.allocator = &memory});
  queue.unstack(rows(0, steps));
  if (stacked) CHECK(tw::to_vector(queue.stack()) == tw::to_vector(rows(0, steps)));
  for (std::int64_t left = steps - 1; left >= 0; --left) {
    const std::int64_t slot = left * 7 % steps;
    REQUIRE(holds(queue.read(slot), slot));
    REQUIRE(memory.held <= 4 * static_cast<std::size_t>(left) * row_bytes);
  }
  CHECK(memory.total < 3 * steps * row_bytes);
  queue.unstack(rows(7, steps));
  CHECK(tw::to_vector(queue.stack()) == tw::to_vector(rows(7, steps)));
}

TEST_CASE("a read succeeds although there is no memory to move the rest to", "[array]") {
  test::counting_allocator memory;
  vectors queue(8, {.clear_after_read = true}, {.allocator = &memory});
  queue.unstack(rows(0, 8));
  memory.refusals = 100;
  for (std::int64_t i = 0; i < 8; ++i) CHECK(holds(queue.read(i), i));
  CHECK(memory.refusals < 100);
  CHECK(memory.held == 0);
}

TEST_CASE("the gradient of a queue holds only what was written to it", "[array]") {
  test::counting_allocator memory;
  vectors queue(steps, {.clear_after_read = true}, {.allocator = &memory});
  queue.grad().write(steps - 1, row(1));
  queue.grad().write(steps - 1, row(2));
  CHECK(memory.held == row_bytes);
  CHECK(holds(queue.grad().read(steps - 1), 3));
}

TEST_CASE("rewrites of a ragged array do not pile up memory", "[array]") {
  test::counting_allocator memory;
  vectors array(steps, {.ragged = true, .on_rewrite = tw::rewrite::overwrite}, {.allocator = &memory});
  for (std::int64_t count = steps; count > 0; count -= 2) array.unstack(rows(0, count));
  CHECK(memory.held <= 4 * steps * row_bytes);
  CHECK(tw::to_vector(array.stack()) == tw::to_vector(rows(0, steps)));
}

TEST_CASE("a write and a stack each step take memory in proportion", "[array]") {
  enum class keeps : std::uint8_t { nothing, stack_during_write, last_stack, every_element };
  const keeps kept = GENERATE(keeps::nothing, keeps::stack_during_write, keeps::last_stack, keeps::every_element);
  const bool rewrites = GENERATE(false, true);
  const bool clears = GENERATE(false, true) && kept != keeps::every_element;  // a cleared slot does not stack
  summing_allocator memory;
  vectors array(steps, {.clear_after_read = clears, .on_rewrite = tw::rewrite::accumulate, .element_shape = {4}},
                {.allocator = &memory});
  if (rewrites) array.unstack(tw::zeros<int>({steps, 4}, device));
  std::vector<int> expected(4 * steps);
  vectors::stacked_view stack = array.stack();
  std::list<vectors::element_view> elements;
  for (std::int64_t i = 0; i < steps; ++i) {
    if (kept == keeps::nothing) stack.rebind({});
    array.write(i, row(i + 1));
    if (kept != keeps::last_stack) stack.rebind({});
    const auto next = array.stack();
    if (kept == keeps::last_stack) REQUIRE(tw::to_vector(stack) == expected);
    std::fill_n(expected.begin() + 4 * i, 4, static_cast<int>(i + 1));
    REQUIRE(tw::to_vector(next) == expected);
    stack.rebind(next);
    if (kept == keeps::every_element) elements.push_back(array.read(i));
  }
  CHECK(memory.total <= 5 * steps * row_bytes);
  for (std::int64_t i = 0; const auto& element : elements) REQUIRE(holds(element, ++i));
}

TEST_CASE("two slabs that take turns miss no write", "[array]") {
  test::random_engine random(3);
  vectors array(9, {.dynamic_size = true, .on_rewrite = tw::rewrite::overwrite, .element_shape = {4}});
  std::vector<int> expected(4 * 9);
  std::vector<int> shown = expected;
  vectors::stacked_view last = array.stack();
  for (int step = 0; step < test::rounds(600); ++step) {
    for (std::int64_t writes = test::random_below(random, 3); writes > 0; --writes) {
      const std::int64_t slot = test::random_below(random, array.size() + (step % 4 == 0 ? 3 : 0));
      array.write(slot, row(step));
      expected.resize(static_cast<std::size_t>(4 * array.size()));
      std::fill_n(expected.begin() + 4 * slot, 4, step);
    }
    const bool is_held = random() % 4 != 0;
    if (!is_held) last.rebind({});
    const auto next = array.stack();
    if (is_held) REQUIRE(tw::to_vector(last) == shown);
    REQUIRE(tw::to_vector(next) == expected);
    last.rebind(next);
    shown = expected;
  }
}

TEST_CASE("memory that another stream may still read is not written again", "[array]") {
  const test::own_device other;
  vectors array(2, {.element_shape = {4}});
  const int* const before = tw::on(array.stack(), other.device()).data();
  array.write(1, row(1));
  CHECK((array.stack().data() == before) == (other.device() == device));
}
