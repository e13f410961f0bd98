#include "tenweld/tensor_array.hpp"

#include <array>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "support/counting_allocator.hpp"
#include "support/tensors.hpp"

namespace {

using test::longs;
using test::make;

constexpr test::device device;
using vectors = tw::tensor_array<int, 1, test::device>;
using matrices = tw::tensor_array<int, 2, test::device>;

tw::view<int, 2, test::device> pairs(std::initializer_list<int> values) { return tw::reshape(make(values), {-1, 2}); }

}  // namespace

TEST_CASE("writes go straight into one slab, which stack and concat hand out", "[array]") {
  test::counting_allocator memory;
  vectors array(3, {}, {.allocator = &memory});
  const auto x = make({1, 2});
  array.write(2, x * 3);
  array.write(0, x);
  const auto stacked = array.stack();
  CHECK(test::shape_of(stacked) == longs{3, 2});
  CHECK_ELEMENTS(stacked, {1, 2, 0, 0, 3, 6});
  CHECK(test::shape_of(array.concat()) == longs{6});
  CHECK(array.concat().data() == stacked.data());
  CHECK(array.read(2).data() == stacked.data() + 4);
  CHECK(memory.most_held == 6 * sizeof(int));
}

TEST_CASE("a snapshot outlasts writes, growth and the array", "[array]") {
  std::optional<vectors> array(std::in_place, 2,
                               vectors::options{.dynamic_size = true, .on_rewrite = tw::rewrite::accumulate});
  array->write(0, make({1, 2}));
  const auto element = array->read(0);
  const auto gap = array->read(1);
  const auto stacked = array->stack();
  array->write(0, element);
  array->write(1, element * 3);
  for (int i = 0; i < 20; ++i) array->push_back(array->read(array->size() - 1) * 1);
  CHECK_ELEMENTS(array->gather({21, 0}), {3, 6, 2, 4});
  array.reset();
  const auto successor = tw::full<int>({4}, 9, device);
  CHECK_ELEMENTS(element, {1, 2});
  CHECK_ELEMENTS(gap, {0, 0});
  CHECK_ELEMENTS(stacked, {1, 2, 0, 0});
}

TEST_CASE("push_back takes memory in proportion", "[array]") {
  test::counting_allocator memory;
  tw::tensor_array<std::int64_t, 0, test::device> array(0, {.dynamic_size = true}, {.allocator = &memory});
  CHECK(test::shape_of(array.stack()) == longs{0});
  for (int i = 0; i < 3000; ++i) array.push_back(i);
  CHECK(tw::to_vector(array.stack()) == tw::to_vector(tw::arange<std::int64_t>(3000)));
  CHECK(memory.calls < 15);
  CHECK(memory.most_held <= 3 * 3000 * sizeof(std::int64_t));
}

TEST_CASE("scattered rewrites do not pile up memory", "[array]") {
  test::counting_allocator memory;
  vectors array(100, {.on_rewrite = tw::rewrite::accumulate}, {.allocator = &memory});
  const auto rows = tw::ones<int>({50, 2}, device);
  for (std::int64_t i = 0; i < 99; ++i) {
    longs slots(50, 99);
    slots[0] = i;
    array.scatter(slots, rows);
  }
  CHECK_ELEMENTS(array.gather({0, 98, 99}), {1, 1, 1, 1, 99 * 49, 99 * 49});
  CHECK(memory.most_held < 6 * 200 * sizeof(int));
}

TEST_CASE("an array of no slots stacks if its shape is known", "[array]") {
  CHECK(test::shape_of(matrices(0, {.element_shape = {4, 2}}).stack()) == longs{0, 4, 2});
  CHECK(test::shape_of(matrices(0, {.element_shape = tw::shape_t<2>{4, 2}}).concat()) == longs{0, 2});
  CHECK(test::shape_of(matrices(0, {.element_shape = std::array{4, 2}}).concat()) == longs{0, 2});
  CHECK(test::shape_of(vectors(0, {.ragged = true, .element_shape = {4}}).stack()) == longs{0, 4});
  CHECK_FAILS(tw::state_error, "set element_shape", matrices(0, {.element_shape = tw::none}).stack());
  CHECK_FAILS(tw::state_error, "set element_shape", matrices(3).gather({}));
}

TEST_CASE("ragged elements concat and split", "[array]") {
  matrices array(2, {.ragged = true});
  array.write(0, pairs({1, 2, 3, 4}));
  CHECK_FAILS(tw::state_error, "slot 1 is unwritten", array.concat());
  array.write(1, pairs({5, 6}));
  CHECK(test::shape_of(array.concat()) == longs{3, 2});
  CHECK_ELEMENTS(array.concat(), {1, 2, 3, 4, 5, 6});
  CHECK_FAILS(tw::shape_error, "slot 1 has shape [1, 2] and slot 0 has [2, 2]", array.stack());

  matrices pieces(3, {.ragged = true});
  pieces.split(array.concat(), {1, 0, 2});
  CHECK(test::shape_of(pieces.read(1)) == longs{0, 2});
  CHECK_ELEMENTS(pieces.read(2), {3, 4, 5, 6});

  matrices uneven(2, {.ragged = true});
  uneven.write(0, pairs({1, 2}));
  uneven.write(1, tw::transpose(pairs({1, 2})));
  CHECK_FAILS(tw::shape_error, "all but the first extent", uneven.concat());
}

TEST_CASE("a gradient array follows its array, and adds up", "[array]") {
  vectors array(1, {.dynamic_size = true, .clear_after_read = true, .ragged = true});
  vectors& grad = array.grad();
  CHECK(&grad == &array.grad());
  array.write(0, make({1, 2}));
  array.push_back(make({3}));
  CHECK_ELEMENTS(array.read(0), {1, 2});
  CHECK(grad.size() == 2);
  CHECK_ELEMENTS(grad.concat(), {0, 0, 0});
  grad.write(1, make({5}));
  grad.split(make({1, 1, 1}), {2, 1});
  CHECK_ELEMENTS(grad.read(1), {6});
  CHECK_ELEMENTS(grad.concat(), {1, 1, 6});
  CHECK_FAILS(tw::shape_error, "slot 0 is given shape [1], but it has [2]", grad.write(0, make({1})));
  CHECK_FAILS(tw::index_error, "index 2 is past the end", grad.push_back(make({1})));

  const vectors moved = std::move(array);
  CHECK(grad.size() == moved.size());
  CHECK_FAILS(tw::state_error, "moved from", array.size());  // NOLINT(bugprone-use-after-move)
}

TEST_CASE("a ragged gradient has no shapes but its array's", "[array]") {
  vectors array(2, {.ragged = true});
  array.write(0, make({1, 2}));
  CHECK_FAILS(tw::state_error, "slot 1 is unwritten, and its shape is unknown", array.grad().write(1, make({5})));
  CHECK_FAILS(tw::state_error, "slot 1 is unwritten", array.grad().split(make({1, 1, 1}), {2, 1}));
  array.write(1, make({3, 4, 5}));
  CHECK_ELEMENTS(array.grad().concat(), {0, 0, 0, 0, 0});

  vectors with_default(1, {.ragged = true, .element_shape = {2}});
  CHECK_FAILS(tw::shape_error, "given shape [1], but it has [2]", with_default.grad().write(0, make({5})));
  with_default.grad().write(0, make({5, 6}));
  CHECK_ELEMENTS(with_default.grad().read(0), {5, 6});
}

TEST_CASE("a misuse names the index and the cause", "[array]") {
  vectors array(3, {.clear_after_read = true});
  CHECK_FAILS(tw::state_error, "slot 1 is unwritten", array.read(1));
  array.write(0, make({1, 2}));
  CHECK_FAILS(tw::state_error, "slot 0 is already written", array.write(0, make({1, 2})));
  CHECK_FAILS(tw::shape_error, "slot 1 is given shape [1], but the elements have [2]", array.write(1, make({1})));
  CHECK_FAILS(tw::index_error, "index -1 is negative", array.read(-1));
  CHECK_FAILS(tw::index_error, "index 3 is past the end of 3", array.push_back(make({1, 2})));
  CHECK_FAILS(tw::state_error, "slot 1 is already written", array.scatter({1, 1}, pairs({1, 2, 3, 4})));
  CHECK_FAILS(tw::shape_error, "1 indices for shape [2, 2]", array.scatter({1}, pairs({1, 2, 3, 4})));
  CHECK_FAILS(tw::shape_error, "add up to 1", array.split(make({1, 2}), {1, 0, 0}));
  CHECK_FAILS(tw::shape_error, "length 0 is -1", array.split(make({1, 2}), {-1, 3, 0}));
  CHECK_FAILS(tw::shape_error, "1 lengths for 3 slots", array.split(make({1, 2}), {2}));
  CHECK_ELEMENTS(array.stack(), {1, 2, 0, 0, 0, 0});
  CHECK_ELEMENTS(array.read(0), {1, 2});
  CHECK_FAILS(tw::state_error, "slot 0 was cleared", array.read(0));
  CHECK_FAILS(tw::state_error, "slot 0 was cleared", array.stack());
  CHECK_FAILS(tw::shape_error, "the size is -1", vectors(-1));
  CHECK_FAILS(tw::shape_error, "negative extent", vectors(1, {.element_shape = {-2}}));

  vectors growing(0, {.dynamic_size = true});
  CHECK_FAILS(tw::shape_error, "too large", growing.write(std::int64_t{1} << 62, make({1, 2})));
  CHECK_FAILS(tw::out_of_memory, "keep track", growing.write(tw::detail::highest<std::int64_t> - 1, make<int>({})));
  CHECK(growing.size() == 0);
  growing.push_back(make({7}));
  CHECK_ELEMENTS(growing.stack(), {7});
}

TEMPLATE_TEST_CASE("arrays of each element size convert and accumulate", "[array]", bool, tw::float16, double) {
  tw::tensor_array<TestType, 1, test::device> array(2, {.on_rewrite = tw::rewrite::accumulate});
  array.write(1, make({0, 1, 1}));
  array.write(1, make({0, 0, 2}));
  const auto of = [](float value) { return static_cast<TestType>(value); };
  CHECK_ELEMENTS(array.stack(), {of(0), of(0), of(0), of(0), of(1), of(3)});
}

TEST_CASE("a mirrored value is copied once, and old views keep the old value", "[mirrored]") {
  test::counting_allocator memory;
  const test::device counted{.allocator = &memory};
  auto host = tw::arange<int>(3);
  tw::mirrored<int, 1> table(host);
  host = 0;
  const auto before = table.on(counted);
  CHECK(before.device() == counted);
  CHECK(table.on(device).data() == before.data());
  table.update(before * 3);
  CHECK_ELEMENTS(table.on(device), {0, 3, 6});
  table.update(make({4}));
  CHECK_ELEMENTS(table.on(tw::cpu{}), {4});
  CHECK_ELEMENTS(before, {0, 1, 2});
  CHECK(tw::mirrored(tw::empty<int>({0, 2})).on(device).size() == 0);
}
